"""Which pairs of records to compare, and how alike they are."""
