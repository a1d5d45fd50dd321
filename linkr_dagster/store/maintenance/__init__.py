"""Operations that span the whole store: backup, renaming, deletion, erasure and garbage collection."""
