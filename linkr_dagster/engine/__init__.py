"""The stages from records to golden records, as pure functions with no store and no files."""
