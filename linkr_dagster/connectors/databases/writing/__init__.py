"""Writing to a database table."""
