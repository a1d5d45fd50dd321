"""Column statistics, value patterns and expectation suites."""
