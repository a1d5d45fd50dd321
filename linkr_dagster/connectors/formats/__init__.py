"""The readers and writers of single file formats."""
