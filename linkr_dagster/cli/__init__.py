"""The `linkr` command."""
