"""Loading, checking and editing a workspace's YAML files."""
