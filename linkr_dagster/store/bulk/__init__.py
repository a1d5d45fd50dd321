"""Bulk tables: immutable Parquet segments and their indexes."""
