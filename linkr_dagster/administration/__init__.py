"""Workspace operations: scaffolding, config drafts, renaming, deletion, rollback, erasure and permissions."""
