"""The YAML files as typed models, and the schemas of the tables."""
