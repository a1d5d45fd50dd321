"""Similarity functions for pairs of values, with scores from 0 to 1."""
