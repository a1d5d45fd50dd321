"""Reading from and writing to databases."""

from linkr_dagster.connectors.databases.database import Database, open_database, open_database_from_config
from linkr_dagster.connectors.databases.driver import Column, Table

__all__ = ["Column", "Database", "Table", "open_database", "open_database_from_config"]
