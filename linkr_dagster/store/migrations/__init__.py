"""Alembic migrations of the catalog. A change to the layout of the files gets a revision too."""
