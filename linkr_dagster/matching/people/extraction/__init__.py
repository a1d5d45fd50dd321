"""From a table's columns to the attributes of the person profile."""
