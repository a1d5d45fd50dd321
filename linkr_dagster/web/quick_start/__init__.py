"""The pages of *Find duplicates*, which `routes.home` includes."""
