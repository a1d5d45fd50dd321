"""A run: checkpoints, incremental candidates, reclustering and publication."""
