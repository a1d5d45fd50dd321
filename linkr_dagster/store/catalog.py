"""Opening the catalog database: SQLite beside the files, or PostgreSQL."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from linkr_dagster.errors import LinkrError
from linkr_dagster.store import schema
from linkr_dagster.store.atomic_files import generate_file_id, write_atomically
from linkr_dagster.store.layout import StorePath

# The newest Alembic revision. Hard-coded, because importing Alembic would slow down every command.
FORMAT = 4
_FORMAT_TABLE = sa.Table("linkr_format", sa.MetaData(), sa.Column("version_num", sa.String(32)))


def open_catalog(directory: Path, url: str | None) -> sa.Engine:
    """Open the catalog of the store in `directory`, creating or migrating it as needed."""
    sqlite_path = directory / StorePath.CATALOG
    engine = _create_engine(url or sqlite_path)
    with FileLock(directory / StorePath.CATALOG_LOCK):
        if not (id_path := directory / StorePath.STORE_ID).exists():
            with write_atomically(id_path) as file:
                file.write(generate_file_id().encode())
        store_id = id_path.read_text()
        with engine.begin() as connection:
            is_new = _migrate_catalog(connection, directory)
            if is_new and url and sqlite_path.exists():
                _import_sqlite_catalog(sqlite_path, connection, directory)
            elif url and sqlite_path.exists() and (directory / StorePath.BACKUP_MARKER).exists():
                # Under the live catalog, this copy would lack newer files, and both would write to it.
                raise LinkrError(
                    t"{directory.parent} is a backup. To use it, give `catalog` in resources/store.yaml an empty "
                    t"database, or remove that setting."
                )
            elif is_new and not (directory / StorePath.STAGED).exists():
                connection.execute(schema.identity.insert().values(id=store_id))
            # Under another store's catalog, or an empty one, cleaning up would delete every file here.
            if connection.scalar(schema.identity.select()) != store_id:
                raise LinkrError(
                    t"the catalog at {_format_address(engine)} is not that of {directory}. Each workspace "
                    t"needs a database of its own; check `catalog` in resources/store.yaml, or restore the catalog "
                    t"from a backup."
                )
        (directory / StorePath.BACKUP_MARKER).unlink(missing_ok=True)
        if url:
            for path in directory.glob(f"{StorePath.CATALOG}*"):
                path.unlink()
    return engine


def purge_free_pages(engine: sa.Engine) -> None:
    """Rewrite the database's files, which otherwise keep deleted values in their free pages."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("vacuum")
            connection.exec_driver_sql("pragma wal_checkpoint(truncate)")
        else:
            connection.exec_driver_sql(f"vacuum full {', '.join(schema.metadata.tables)}")


def _migrate_catalog(connection: sa.Connection, directory: Path) -> bool:
    """Migrate to the current format, and return whether the catalog was empty."""
    stored_format = (
        connection.scalar(_FORMAT_TABLE.select()) if sa.inspect(connection).has_table(_FORMAT_TABLE.name) else None
    )
    if stored_format is not None and not (stored_format.isdecimal() and int(stored_format) <= FORMAT):
        raise LinkrError(
            t"{directory} has format {stored_format}, and this LinkR reads up to {FORMAT}. Upgrade to a newer LinkR."
        )
    if stored_format != str(FORMAT):
        from alembic import command
        from alembic.config import Config

        if connection.dialect.name == "sqlite":
            # Python's driver opens no transaction for DDL, and half a migration could never be finished.
            connection.exec_driver_sql("begin")
        config = Config(attributes={"connection": connection, "version_table": _FORMAT_TABLE.name})
        config.set_main_option("script_location", f"{__package__}:migrations")
        command.upgrade(config, "head")
    return stored_format is None


def copy_catalog(engine: sa.Engine, directory: Path) -> None:
    """Write a consistent snapshot of the catalog to a SQLite file in `directory`, and mark it as a backup."""
    backup_engine = _create_engine(directory / StorePath.CATALOG)
    with engine.connect() as source, backup_engine.begin() as target:
        if engine.name == "sqlite":
            source.exec_driver_sql("begin")
        else:
            source.execution_options(isolation_level="REPEATABLE READ")
        _migrate_catalog(target, directory)
        _copy_rows(source, target)
    backup_engine.dispose()
    (directory / StorePath.BACKUP_MARKER).touch()


def _import_sqlite_catalog(sqlite_path: Path, target: sa.Connection, directory: Path) -> None:
    """Copy the SQLite catalog at `sqlite_path` to `target`, when a workspace or a backup moves to PostgreSQL."""
    engine = _create_engine(sqlite_path)
    with engine.begin() as connection:
        _migrate_catalog(connection, directory)
        _copy_rows(connection, target)
    engine.dispose()


def _copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    for table in schema.metadata.sorted_tables:
        if rows := source.execute(table.select().order_by(*table.primary_key)).mappings().all():
            target.execute(table.insert(), [dict(row) for row in rows])
            if (serial := table.autoincrement_column) is not None and target.dialect.name == "postgresql":
                sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
                target.execute(sa.select(sa.func.setval(sequence, rows[-1][serial.name])))


def _create_engine(location: str | Path) -> sa.Engine:
    if isinstance(location, Path):
        url = sa.URL.create("sqlite", database=str(location))
        engine = sa.create_engine(url, connect_args={"timeout": 60}, hide_parameters=True)
        sa.event.listen(engine, "connect", _configure_sqlite)
    else:
        engine = sa.create_engine(
            location, connect_args={"connect_timeout": 10}, hide_parameters=True, pool_pre_ping=True
        )

    @sa.event.listens_for(engine, "handle_error")
    def translate_error(context: sa.engine.ExceptionContext) -> None:
        # A failed ping is how the pool finds a stale connection, which it then replaces.
        if isinstance(context.sqlalchemy_exception, sa.exc.OperationalError) and not context.is_pre_ping:
            cause = " ".join(str(context.original_exception).split())
            raise OSError(f"the catalog at {_format_address(engine)} failed: {cause}") from None

    return engine


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.execute("pragma journal_mode = wal")


def _format_address(engine: sa.Engine) -> str:
    return engine.url.set(query={}).render_as_string(hide_password=True)
