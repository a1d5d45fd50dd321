"""Resolution of user-supplied schema, table and column names."""

from collections.abc import Collection

from linkr_dagster.connectors.databases.dialects import SQLITE
from linkr_dagster.connectors.databases.driver import Driver, Table
from linkr_dagster.errors import LinkrError, describe_unknown_name


def match_name(name: str, known_names: Collection[str]) -> str | None:
    """Return `name`, or its only case-insensitive match in `known_names`. H2 stores names in uppercase."""
    casefold_matches = [known_name for known_name in known_names if known_name.casefold() == name.casefold()]
    return name if name in known_names else casefold_matches[0] if len(casefold_matches) == 1 else None


def require_name(kind: str, name: str, known_names: Collection[str]) -> str:
    if (resolved_name := match_name(name, known_names)) is None:
        raise LinkrError(describe_unknown_name(kind, name, known_names))
    return resolved_name


def resolve_namespace(driver: Driver, namespace: str | None) -> str | None:
    resolved_name = (
        driver.get_default_namespace()
        if namespace is None
        else require_name("schema", namespace, driver.list_namespaces())
    )
    # SQLite has one schema, and CREATE INDEX ... ON accepts no schema name.
    return None if driver.dialect is SQLITE else resolved_name


def find_table(driver: Driver, namespace: str | None, name: str) -> Table | None:
    tables = {table.name: table for table in driver.list_tables(namespace)}
    return tables.get(match_name(name, tables) or "")
