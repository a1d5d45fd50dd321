"""Accuracy, speed and memory, measured against ground truth and against other tools."""
