"""An open database. Every failure is raised as a `LinkrError` that contains no password and no row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import polars as pl

from linkr_dagster.config.connections import ConnectionConfig, Destination, Selection
from linkr_dagster.config.workspace import DEFAULT_DATABASE, Workspace
from linkr_dagster.connectors.databases import errors, reading
from linkr_dagster.connectors.databases.driver import Column, Driver, Table
from linkr_dagster.connectors.databases.names import require_name, resolve_namespace
from linkr_dagster.connectors.databases.opening import connect_driver, get_database_file
from linkr_dagster.connectors.databases.passwords import create_gitignored_directory, find_password
from linkr_dagster.connectors.databases.registry import REGISTRY_TABLE, DeliveryRegistry
from linkr_dagster.connectors.databases.writing.refusals import locate_refused_value
from linkr_dagster.connectors.databases.writing.staging import drop_temporary_tables
from linkr_dagster.connectors.databases.writing.tables import MergedCounts, MergedRows, TableWriter
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError, Message


def open_database(workspace: Workspace, name: str) -> AbstractContextManager[Database]:
    config = workspace.get_connection(name)
    return open_database_from_config(workspace.root, name, config, find_password(workspace.root, name, config))


@contextmanager
def open_database_from_config(
    root: Path, name: str, config: ConnectionConfig, password: str | None
) -> Iterator[Database]:
    database = Database(root, name, config, password)
    try:
        yield database
    finally:
        database.close()


class Database:
    """Connects lazily. Each call runs in a separate transaction."""

    def __init__(self, root: Path, name: str, config: ConnectionConfig, password: str | None) -> None:
        self._root, self._name, self._config, self._password = root, name, config, password
        self._driver: Driver | None = None

    def check_connection(self) -> str:
        return self._run_read(lambda driver: driver.describe_server())

    def list_namespaces(self) -> list[str]:
        return self._run_read(lambda driver: sorted(driver.list_namespaces()))

    def list_tables(self, namespace: str | None = None) -> list[Table]:
        tables = self._run_read(lambda driver: driver.list_tables(resolve_namespace(driver, namespace)))
        return sorted(table for table in tables if table.name != REGISTRY_TABLE)

    def list_columns(self, namespace: str | None, table: str) -> list[Column]:
        def find_columns(driver: Driver) -> list[Column]:
            resolved_namespace = resolve_namespace(driver, namespace)
            return driver.list_columns(
                resolved_namespace,
                require_name("table", table, [candidate.name for candidate in driver.list_tables(resolved_namespace)]),
            )

        return self._run_read(find_columns)

    def read_rows(self, selection: Selection, limit: int = 0) -> Rows:
        return self._run_read(lambda driver: reading.read_selection(driver, selection, limit))

    def read_since(self, selection: Selection, column: str, since: datetime) -> Rows | None:
        """Read the rows whose `column` is null or at least `since` (UTC). Return None unless `column` is temporal."""
        return self._run_read(lambda driver: reading.read_since(driver, selection, column, since))

    def get_delivery_marker(self, destination: Destination, owner: str) -> str | None:
        """Return the marker of the last delivery by `owner`, or None if there is none or the table was dropped."""
        return self.inspect_table(destination, owner, lambda writer: writer.marker)

    def inspect_table[T](self, destination: Destination, owner: str, query: Callable[[TableWriter], T]) -> T | None:
        """Apply `query` in a read transaction. Return None if the database's file does not exist yet."""
        if self._find_missing_file():
            return None
        return self._run_read(lambda driver: query(TableWriter(driver, destination, owner, [])))

    def list_created_tables(self, namespace: str | None, owner: str) -> list[str]:
        if self._find_missing_file():
            return []
        return self._run_read(
            lambda driver: DeliveryRegistry(
                driver, resolve_namespace(driver, namespace), "", owner
            ).list_created_tables()
        )

    def replace_table(
        self, destination: Destination, frame: pl.DataFrame, owner: str, marker: str, key_columns: Sequence[str] = ()
    ) -> None:
        """Create the table, or replace one that `owner` created."""
        self._run_write(destination, owner, lambda writer: writer.replace_table(frame, marker, key_columns))

    def apply_changes(
        self,
        destination: Destination,
        rows: pl.DataFrame,
        deleted_keys: pl.DataFrame,
        key_columns: Sequence[str],
        owner: str,
        marker: str,
    ) -> bool:
        """Delete `deleted_keys` from a table that `owner` created, and then upsert `rows`.

        Return False, and change nothing, if the table is not as the last delivery left it.
        """
        return self._run_write(
            destination,
            owner,
            lambda writer: writer.apply_changes(rows, deleted_keys, key_columns, marker),
            lambda driver: locate_refused_value(driver, destination, rows, key_columns, is_upsert=True),
        )

    def append_rows(
        self, destination: Destination, frame: pl.DataFrame, owner: str, marker: str, key_columns: Sequence[str] = ()
    ) -> None:
        self._run_write(
            destination,
            owner,
            lambda writer: writer.append_rows(frame, key_columns, marker),
            lambda driver: locate_refused_value(driver, destination, frame, key_columns, is_upsert=False),
        )

    def upsert_rows(
        self,
        destination: Destination,
        frame: pl.DataFrame,
        key_columns: Sequence[str],
        owner: str,
        marker: str,
        merged_rows: MergedRows | None = None,
    ) -> MergedCounts:
        """Upsert `frame`. Then delete `merged_rows` if `owner` created the table, and otherwise mark or count them."""
        return self._run_write(
            destination,
            owner,
            lambda writer: writer.upsert_rows(frame, key_columns, marker, merged_rows),
            lambda driver: locate_refused_value(driver, destination, frame, key_columns, is_upsert=True),
        )

    def delete_rows(
        self, destination: Destination, owner: str, locator_columns: Sequence[str], digests: pl.Series
    ) -> int:
        return self._run_write(destination, owner, lambda writer: writer.delete_rows(locator_columns, digests))

    def close(self) -> None:
        if self._driver:
            with suppress(Exception):
                self._driver.connection.close()
        self._driver = None

    def _run_read[T](self, operation: Callable[[Driver], T]) -> T:
        def run_transaction(driver: Driver) -> T:
            with driver.open_read_transaction():
                return operation(driver)

        return self._run_with_error_translation(run_transaction, "cannot read", create=False)

    def _run_write[T](
        self,
        destination: Destination,
        owner: str,
        operation: Callable[[TableWriter], T],
        locate_value: Callable[[Driver], Message | None] = lambda _: None,
    ) -> T:
        """`locate_value` names the row and the column of a value that the database refuses."""

        def run_transaction(driver: Driver) -> T:
            temporary_tables: list[str] = []
            try:
                with driver.open_write_transaction():
                    return operation(TableWriter(driver, destination, owner, temporary_tables))
            except Exception as error:
                if driver.is_value_error(error) and (location := locate_value(driver)):
                    description = self._describe_error(driver, error)
                    raise LinkrError(t"{error_prefix}: {location}: {description}.") from None
                raise
            finally:
                drop_temporary_tables(driver, temporary_tables)

        error_prefix = Message.from_template(t"cannot write {destination.table!r}")
        return self._run_with_error_translation(run_transaction, error_prefix, create=True)

    def _describe_error(self, driver: Driver, error: Exception) -> str:
        sqlstate, driver_message = driver.parse_error(error)
        return errors.describe_error(sqlstate, errors.mask_password(self._password, driver_message), error)

    def _run_with_error_translation[T](self, operation: Callable[[Driver], T], error_prefix: str, create: bool) -> T:
        try:
            self._driver = self._driver or self._create_driver(create)
            return operation(self._driver)
        except LinkrError as error:
            message = t"{error}"
        except Exception as error:
            if self._driver is None:
                message = t"cannot connect: {errors.get_first_line(errors.mask_password(self._password, str(error)))}."
            elif isinstance(error, OSError):
                message = t"{error_prefix}: {error.strerror}."
            else:
                message = t"{error_prefix}: {self._describe_error(self._driver, error)}."
                self.close()
        # Raise outside the handlers to leave `__context__` unset. Dagster logs even a suppressed context, which
        # contains the driver's message.
        raise LinkrError(t"connection {self._name!r}: " + message)

    def _find_missing_file(self) -> Path | None:
        file = get_database_file(self._root, self._config)
        return file if file and not file.exists() else None

    def _create_driver(self, create: bool) -> Driver:
        if file := self._find_missing_file():
            if file == self._root / DEFAULT_DATABASE:
                create_gitignored_directory(file.parent)
            elif not create:
                raise LinkrError(t"there is no database at {file}.")
        return connect_driver(self._root, self._config, self._password)
