"""Delivers published content to file and database targets."""

import time
from dataclasses import replace
from pathlib import Path

from linkr_dagster.config.files.dependencies import ConfigReference, list_dependents
from linkr_dagster.config.targets import SUCCESSOR_COLUMN, TargetConfig
from linkr_dagster.connectors.databases import open_database
from linkr_dagster.connectors.inbox import compute_digest, get_stat_signature
from linkr_dagster.connectors.writers import write_table
from linkr_dagster.errors import LinkrError, Message
from linkr_dagster.ingestion.standardized_tables import check_export_path
from linkr_dagster.resolution.published_tables import get_content_state
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.deliveries import DeliveryRepository, DeliveryState
from linkr_dagster.store.results import Counts
from linkr_dagster.store.state_digests import compute_state_digest
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery_content import read_target_content
from linkr_dagster.transfers.delivery_outputs import record_output, record_untracked_outputs
from linkr_dagster.transfers.delivery_tables import TableDelivery
from linkr_dagster.transfers.suspensions import find_suspensions


def get_pending_delivery_state(store: Store, name: str) -> str | None:
    """Return the state that the target has yet to receive, or None. This queries no target database."""
    target = store.workspace.get_target(name)
    state = _compute_target_state(store, target)
    last_delivery = DeliveryRepository(store, name).read_state()
    is_current = state == last_delivery.fingerprint and (
        target.file is None or _is_file_intact(store.workspace.root / target.file, last_delivery)
    )
    return None if is_current else state


def deliver_target(store: Store, name: str) -> Counts:
    """Write the target's current content. A failure leaves the target unchanged, and the next delivery retries."""
    target, deliveries = store.workspace.get_target(name), DeliveryRepository(store, name)
    with deliveries.lock_target():
        if (state := _compute_target_state(store, target)) is None:
            raise LinkrError(t"the target {name} has nothing to deliver yet.")
        try:
            record_untracked_outputs(store, name)
            if target.database:
                with open_database(store.workspace, target.database.connection) as database:
                    counts = TableDelivery(store, name, database, target.database).deliver_state(state)
            else:
                counts = _deliver_to_file(store, name, target)
        except (LinkrError, OSError) as error:
            # The stored message omits record values, because an erasure could not find them there.
            stored_message = Message.from_template(t"{error}").without_record_values
            deliveries.write_state(replace(deliveries.read_state(), error=stored_message))
            raise LinkrError(t"the target {name} is not up to date: {error}") from None
        deliveries.write_state(
            replace(
                deliveries.read_state(),
                fingerprint=state,
                delivered_at=time.time(),
                row_count=counts["rows"],
                error="",
                merged_remaining_count=counts.get("merged_remaining", 0),
            )
        )
        return counts


def deliver_downstream_targets(store: Store, *changed: ConfigReference) -> list[str]:
    """Deliver the active targets downstream of `changed`, and return the errors of those that failed."""
    failures: list[str] = []
    suspensions = find_suspensions(store)
    for kind, name in list_dependents(store.workspace, *changed):
        if (kind, name) in suspensions:
            continue
        if kind == "target" and store.workspace.targets[name].active and get_pending_delivery_state(store, name):
            try:
                deliver_target(store, name)
            except LinkrError as error:
                failures.append(error.message)
    return failures


def _compute_target_state(store: Store, target: TargetConfig) -> str | None:
    content = get_content_state(store, target)
    connection = target.database and store.workspace.get_connection(target.database.connection)
    return content and compute_state_digest(content, target, connection)


def describe_delivery(name: str, counts: Counts) -> str:
    summary = "Target {}: {rows:,} rows; {written:,} written, {deleted:,} deleted.".format(name, **counts)
    return (
        f"{summary} {describe_merged_remaining(counts['merged_remaining'])}."
        if "merged_remaining" in counts
        else summary
    )


def describe_merged_remaining(entity_count: int) -> str:
    subject = "entity remains" if entity_count == 1 else "entities remain"
    return f"{entity_count:,} merged-away {subject} in the table. Map `{SUCCESSOR_COLUMN}` under columns to mark them"


def _is_file_intact(path: Path, last_delivery: DeliveryState) -> bool:
    """The content is read only if the file's metadata has changed."""
    try:
        return (
            get_stat_signature(path) == last_delivery.file_signature
            or compute_digest(path) == last_delivery.file_digest
        )
    except OSError:
        return False


def check_target_file(store: Store, name: str) -> None:
    """Raise if the target `name` may not write its `file`."""
    relative_path = str(store.workspace.get_target(name).file)
    check_export_path(store, path := store.workspace.root / relative_path)
    if path.exists() and relative_path not in DeliveryRepository(store, name).read_state().files:
        raise LinkrError(t"{path} exists, and this target did not make it. Remove it, or choose another file.")


def _deliver_to_file(store: Store, name: str, target: TargetConfig) -> Counts:
    deliveries, relative_path = DeliveryRepository(store, name), str(target.file)
    last_delivery, path = deliveries.read_state(), store.workspace.root / relative_path
    if not get_pending_delivery_state(store, name):
        return {"rows": last_delivery.row_count, "written": 0, "deleted": 0}
    check_target_file(store, name)
    content = read_target_content(store, name)
    if relative_path not in last_delivery.files:
        deliveries.write_state(replace(last_delivery, files=(*last_delivery.files, relative_path)))
    with record_output(store, name, content), write_atomically(path) as file:
        write_table(file, path.suffix.lower(), content.table)
    signature = get_stat_signature(path)
    deliveries.write_state(replace(deliveries.read_state(), file_signature=signature, file_digest=compute_digest(path)))
    return {"rows": len(content.table), "written": len(content.table), "deleted": 0}
