"""Clustering of scored pairs into entities."""
