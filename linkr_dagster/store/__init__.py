"""What a workspace keeps: bulk tables in files, and a small SQL catalog."""
