"""Semantic type inference and value standardization."""
