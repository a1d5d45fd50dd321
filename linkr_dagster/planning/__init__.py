"""What is stale, and the order in which to refresh it."""
