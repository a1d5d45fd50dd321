"""Read-only queries: lookups, explanations, previews and evaluation."""
