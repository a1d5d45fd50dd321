"""Reading a table, a view or a query as text."""

import re
from datetime import datetime

import polars as pl

from linkr_dagster.config.connections import Selection
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.databases import dialects
from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.literals import DATETIME_KINDS, ValueKind, normalize_literals
from linkr_dagster.connectors.databases.names import require_name, resolve_namespace
from linkr_dagster.connectors.formats.headers import make_column_names
from linkr_dagster.connectors.rows import Rows, make_line_numbers
from linkr_dagster.errors import LinkrError

_COMMENT_OR_QUOTED = re.compile(
    r"""(--[^\n]*|/\*.*?\*/)|\b[Ee]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|`[^`]*`|\[[^]']*\]|(\$\w*\$).*?\2""", re.DOTALL
)
# SQLite stores these as numbers and text, so only the declared column type identifies them.
_KINDS_BY_DECLARED_TYPE: dict[str, ValueKind] = {
    "BOOLEAN": "boolean",
    "TIMESTAMP": "timestamp",
    "DATETIME": "timestamp",
}


def read_selection(driver: Driver, selection: Selection, limit: int) -> Rows:
    sql, kinds = _build_query(driver, selection)
    # Read one extra row to detect that `limit` was reached.
    fetch_limit = limit + 1 if limit else 0
    if fetch_limit and driver.dialect is dialects.POSTGRESQL:
        sql = f"SELECT * FROM ({sql}\n) q LIMIT {fetch_limit}"
    return _build_rows(*driver.fetch_columns(sql, fetch_limit), kinds).apply_limit(limit)


def read_since(driver: Driver, selection: Selection, column: str, since: datetime) -> Rows | None:
    dialect, (sql, kinds) = driver.dialect, _build_query(driver, selection)
    # SQL Server rejects many valid queries as subqueries.
    if dialect.timestamp_literal is None or (dialect is dialects.SQLSERVER and selection.query):
        return None
    if not (result_columns := driver.describe_columns(sql)):
        return None
    labels = [label for label, _ in result_columns]
    names = make_column_names(labels)
    label, kind = result_columns[names.index(require_name("column", column, names))]
    if kind not in DATETIME_KINDS or labels.count(label) > 1:
        return None
    quoted_column, since_literal = (
        dialect.quote_identifier(label),
        dialect.timestamp_literal.format(since.isoformat(" ")),
    )
    return _build_rows(
        *driver.fetch_columns(
            f"SELECT * FROM ({sql}\n) q WHERE {quoted_column} >= {since_literal} OR {quoted_column} IS NULL", 0
        ),
        kinds,
    )


def validate_select(query: str) -> str:
    """Return `query` without its trailing semicolon. Reject a second statement, which could commit irreversibly."""
    masked_query = _COMMENT_OR_QUOTED.sub(lambda match: (" " if match[1] else "_") * len(match[0]), query).rstrip(
        "; \t\r\n"
    )
    if ";" in masked_query or not re.match(r"[\s(]*(select|with|values|table)\b", masked_query, re.IGNORECASE):
        raise LinkrError("a query must be one SELECT statement.")
    return query[: len(masked_query)]


def _build_query(driver: Driver, selection: Selection) -> tuple[str, dict[str, ValueKind]]:
    if selection.table is None:
        return validate_select(selection.query or ""), {}
    namespace = resolve_namespace(driver, selection.namespace)
    table = require_name("table", selection.table, [candidate.name for candidate in driver.list_tables(namespace)])
    declared_columns = driver.list_columns(namespace, table) if driver.dialect is dialects.SQLITE else []
    kinds = {name: _KINDS_BY_DECLARED_TYPE.get(type_name.upper(), "text") for name, type_name in declared_columns}
    return f"SELECT * FROM {driver.dialect.quote_identifier(namespace, table)}", kinds


def _build_rows(labels: list[str], columns: list[pl.Series], kinds: dict[str, ValueKind]) -> Rows:
    limits.check_column_count(len(labels))
    # SQLite's ODBC driver corrupts non-ASCII result labels, but not the names in its catalog.
    labels = list(kinds) if len(kinds) == len(labels) else labels
    texts = [
        normalize_literals(column, kinds.get(label, "text")) for label, column in zip(labels, columns, strict=True)
    ]
    data = pl.DataFrame(dict(zip(make_column_names(labels), texts, strict=True)))
    return Rows(data.select(pl.when(pl.all() != "").then(pl.all())), make_line_numbers(1, data.height))
