"""Transfer of a delivered table's ownership."""

from linkr_dagster.config.connections import Destination
from linkr_dagster.connectors.databases.database import Database
from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.names import find_table, resolve_namespace
from linkr_dagster.connectors.databases.registry import DeliveryRegistry
from linkr_dagster.errors import Message


def transfer_ownership(database: Database, destination: Destination, owner: str, new_owner: str) -> None:
    """Transfer the table from `owner` to `new_owner`. This is idempotent."""

    def update_registry(driver: Driver) -> None:
        with driver.open_write_transaction():
            namespace = resolve_namespace(driver, destination.namespace)
            if table := find_table(driver, namespace, destination.table):
                registry = DeliveryRegistry(driver, namespace, table.name, owner)
                if (entry := registry.get_entry()) and any(entry):
                    DeliveryRegistry(driver, namespace, table.name, new_owner).save_entry(*entry)
                    registry.save_entry(None, None)

    if database.get_delivery_marker(destination, owner):
        error_prefix = Message.from_template(t"cannot write {destination.table!r}")
        database._run_with_error_translation(update_registry, error_prefix, create=False)
