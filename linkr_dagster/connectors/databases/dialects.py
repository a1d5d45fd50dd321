"""The SQL differences between databases, independent of the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from linkr_dagster.errors import LinkrError

_TYPES = {
    "text": "TEXT",
    "key": "VARCHAR(255)",
    "integer": "BIGINT",
    "float": "DOUBLE PRECISION",
    "decimal": "DECIMAL({precision}, {scale})",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "zoned": "TIMESTAMP WITH TIME ZONE",
    "boolean": "BOOLEAN",
}
_UPDATE_FROM = "UPDATE {table} AS t SET {assignments} FROM {staging_table} s WHERE {join_condition}"
_MERGE = "MERGE INTO {table} t USING {staging_table} s ON {join_condition} WHEN MATCHED THEN UPDATE SET {assignments};"
_DELETE_JOIN = "DELETE t FROM {table} t JOIN {staging_table} s ON {join_condition}"
_EMPTY_TABLE_COPY = "TABLE {staging_table} AS SELECT {columns} FROM {table} WHERE 1 = 0"


@dataclass(frozen=True)
class Dialect:
    """The defaults apply to an unrecognized database."""

    quotes: str = '""'
    types: Mapping[str, str] = field(default_factory=dict)
    max_name_bytes: int | None = None
    transactional_ddl: bool = False
    on_connect: tuple[str, ...] = ()
    before_read: tuple[str, ...] = ()
    after_read: tuple[str, ...] = ()
    current_namespace_query: str | None = None
    # None if timestamps cannot be compared reliably.
    timestamp_literal: str | None = None
    staging_prefix: str = ""
    create_staging_table: str = f"CREATE {_EMPTY_TABLE_COPY}"
    analyze: str | None = None
    update: str = "UPDATE {table} t SET {lookups} WHERE EXISTS (SELECT 1 FROM {staging_table} s WHERE {join_condition})"
    delete: str = "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {staging_table})"
    delete_with_nulls: str = (
        "DELETE FROM {table} AS t WHERE EXISTS (SELECT 1 FROM {staging_table} s WHERE {join_condition})"
    )
    indexes_staging_tables: bool = True
    # An expression of a key column that is compared as well, where the collation may equate different texts.
    exact_value: str | None = None
    # Blocks writers but not readers until the end of the transaction.
    lock_table: str | None = None
    # An integer hash of a row, given its comma-separated `hashed_cell`s. If None, the rows are fetched and hashed.
    row_hash: str | None = None
    hashed_cell: str = "{}"
    stores_nul: bool = True
    max_key_length: int | None = None
    # Whether a new table gets its primary key after its rows, which is faster.
    defers_primary_key: bool = False
    # Whether an existing table can gain and lose a primary key. If not, it gains a unique index.
    alters_primary_key: bool = False
    has_replica_identity: bool = False
    # Clauses of ALTER TABLE, where a key migration needs them.
    alter_column_type: str | None = None
    set_not_null: str | None = None
    # Whether RENAME TO would move a table with an unqualified name to the default schema.
    qualifies_new_name: bool = False

    def quote_identifier(self, *names: str | None) -> str:
        """Quote a name, or a schema and a name."""
        left, right = self.quotes[0], self.quotes[1]
        return ".".join(f"{left}{name.replace(right, right * 2)}{right}" for name in names if name is not None)

    def check_name(self, name: str) -> None:
        if not name or "\0" in name:
            raise LinkrError(t"{name!r} cannot name a table or a column.")
        if self.max_name_bytes and len(name.encode()) > self.max_name_bytes:
            raise LinkrError(t"the name {name!r} is longer than this database's limit of {self.max_name_bytes} bytes.")

    def get_sql_type(self, name: str, dtype: pl.DataType, indexed: bool = False) -> str:
        types = {**_TYPES, **self.types}
        if isinstance(dtype, pl.Decimal):
            return types["decimal"].format(precision=dtype.precision, scale=dtype.scale)
        if isinstance(dtype, pl.Datetime):
            return types["zoned" if dtype.time_zone else "timestamp"]
        if dtype.is_numeric():
            return types["integer" if dtype.is_integer() else "float"]
        if dtype in (pl.Date, pl.Boolean):
            return types["date" if dtype == pl.Date else "boolean"]
        if dtype in (pl.String, pl.Null, pl.Categorical, pl.Enum):
            return types["key" if indexed else "text"]
        raise LinkrError(t"column {name!r} is of type {dtype}, which cannot be written to a database.")


POSTGRESQL = Dialect(
    types={"key": "TEXT"},
    max_name_bytes=63,
    transactional_ddl=True,
    on_connect=("SET TIME ZONE 'UTC'", "SET DateStyle = 'ISO'", "SET extra_float_digits = 3"),
    before_read=("SET TRANSACTION READ ONLY",),
    current_namespace_query="SELECT current_schema()",
    timestamp_literal="TIMESTAMP '{}'",
    create_staging_table=f"CREATE TEMPORARY {_EMPTY_TABLE_COPY}",
    analyze="ANALYZE {staging_table}",
    update=_UPDATE_FROM,
    lock_table="LOCK TABLE {table} IN EXCLUSIVE MODE",
    row_hash="hashtextextended(ROW({})::text, 0)",
    stores_nul=False,
    defers_primary_key=True,
    alters_primary_key=True,
    has_replica_identity=True,
)
SQLITE = Dialect(
    # A DECIMAL column would round its values to floats.
    types={"key": "TEXT", "decimal": "TEXT", "zoned": "TIMESTAMP"},
    transactional_ddl=True,
    before_read=("PRAGMA query_only = 1",),
    after_read=("PRAGMA query_only = 0",),
    create_staging_table=f"CREATE TEMPORARY {_EMPTY_TABLE_COPY}",
    analyze="ANALYZE {staging_table}",
    update=_UPDATE_FROM,
)
H2 = Dialect(
    types={"text": "VARCHAR", "key": "VARCHAR"},
    on_connect=("SET TIME ZONE 'UTC'",),
    current_namespace_query="SELECT CURRENT_SCHEMA",
    timestamp_literal="TIMESTAMP '{}'",
    # Without TRANSACTIONAL, the statement commits.
    create_staging_table="CREATE LOCAL TEMPORARY " + _EMPTY_TABLE_COPY.replace(" AS ", " TRANSACTIONAL AS "),
    update=_MERGE,
    alters_primary_key=True,
    set_not_null="ALTER COLUMN {column} SET NOT NULL",
)
SQLSERVER = Dialect(
    quotes="[]",
    types={
        "text": "NVARCHAR(MAX)",
        # The default collations are case-insensitive, and would equate distinct keys.
        "key": "NVARCHAR(450) COLLATE Latin1_General_100_BIN2",
        "timestamp": "DATETIME2(6)",
        "zoned": "DATETIMEOFFSET(6)",
        "boolean": "BIT",
    },
    transactional_ddl=True,
    on_connect=("SET XACT_ABORT ON",),
    current_namespace_query="SELECT SCHEMA_NAME()",
    timestamp_literal="CAST('{}' AS DATETIME2)",
    staging_prefix="#",
    # The UNION stops the copy from inheriting an identity column.
    create_staging_table="SELECT {columns} INTO {staging_table} FROM {table} WHERE 1 = 0 "
    "UNION ALL SELECT {columns} FROM {table} WHERE 1 = 0",
    update=_MERGE,
    delete=_DELETE_JOIN,
    delete_with_nulls=_DELETE_JOIN,
    # SQL Server cannot index long text, and uses a hash join instead.
    indexes_staging_tables=False,
    max_key_length=450,
)
MYSQL = Dialect(
    quotes="``",
    types={
        "text": "LONGTEXT CHARACTER SET utf8mb4",
        # The default collations ignore letter case and accents, and `utf8mb4_bin` ignores trailing spaces.
        "key": "VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin",
        # TIMESTAMP covers only the years from 1970, and has whole seconds by default.
        "timestamp": "DATETIME(6)",
        "zoned": "DATETIME(6)",
    },
    on_connect=(
        "SET time_zone = '+00:00'",
        # Outside strict mode, a value that does not fit its column is silently truncated.
        "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')",
    ),
    before_read=("START TRANSACTION READ ONLY",),
    current_namespace_query="SELECT DATABASE()",
    create_staging_table=f"CREATE TEMPORARY {_EMPTY_TABLE_COPY}",
    update="UPDATE {table} t JOIN {staging_table} s ON {join_condition} SET {qualified_assignments}",
    delete=_DELETE_JOIN,
    delete_with_nulls=_DELETE_JOIN,
    # CREATE INDEX commits, and a TEXT column cannot be indexed whole. Joins use the destination's index.
    indexes_staging_tables=False,
    exact_value="CAST({} AS BINARY)",
    row_hash="CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {}), 256), 15), 16, 10) AS UNSIGNED)",
    hashed_cell="QUOTE(CAST({} AS BINARY))",
    max_key_length=255,
    alters_primary_key=True,
    alter_column_type="MODIFY {column} {type}",
    qualifies_new_name=True,
)
MARIADB = replace(MYSQL, types={**MYSQL.types, "key": "VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin"})


def get_dialect(product: str, quote: str) -> Dialect:
    """Look up the dialect by the `product` name that ODBC or SQLAlchemy reports."""
    dialects_by_product = {
        "postgresql": POSTGRESQL,
        "sqlite": SQLITE,
        "microsoft sql server": SQLSERVER,
        "mssql": SQLSERVER,
        "mysql": MYSQL,
        "mariadb": MARIADB,
    }
    return dialects_by_product.get(product.lower()) or Dialect(quotes=(quote.strip() or '"') * 2)
