"""Steward actions, undo, the review queue, and reading entities."""
