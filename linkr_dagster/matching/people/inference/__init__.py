"""Which role each column of a table of people has."""
