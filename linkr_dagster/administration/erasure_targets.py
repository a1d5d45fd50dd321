"""Erasing records from unstaged reads and from targets."""

from collections.abc import Collection, Sequence

from linkr_dagster.administration.erasure_files import MIN_DISTINCTIVE_LENGTH
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.engine.decisions import Identity
from linkr_dagster.store.deliveries import list_delivery_repositories
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.delivery import deliver_downstream_targets
from linkr_dagster.transfers.delivery_erasure import erase_from_target


def drop_unstaged_reads(store: Store, sources: Collection[str]) -> None:
    """Discard unstaged extractions of `sources`. They may hold an erased record, and the next one restores the rest."""
    for batch in store.batches.list_batches(*sources):
        if batch.load is None and store.workspace.get_source(batch.source).is_pulled:
            store.batches.discard_batch(batch)


def deliver_after_erasure(store: Store, records: Sequence[Identity], exclusive_values: Sequence[str]) -> list[str]:
    """Delete `records` from all that targets wrote, and deliver the active ones. Return where they may remain."""
    sources = list_source_references(records)
    keys_by_source = {name: [key for source, key in records if source == name] for _, name in sources}

    distinctive_values = [value for value in exclusive_values if len(value) >= MIN_DISTINCTIVE_LENGTH]

    def erase_from_targets() -> list[str]:
        return [
            message
            for deliveries in list_delivery_repositories(store)
            for message in erase_from_target(store, deliveries.target, keys_by_source, distinctive_values)
        ]

    messages = erase_from_targets()
    delivery_errors = deliver_downstream_targets(store, *sources)
    # A delivery may have replaced a file or a table that could not be edited.
    messages = (erase_from_targets() if messages else []) + delivery_errors
    messages += [
        f"The source {name} reads it from elsewhere, and erases nothing there."
        for _, name in sources
        if _is_external_source(store, name)
    ]
    return messages


def _is_external_source(store: Store, name: str) -> bool:
    source = store.workspace.get_source(name)
    return bool(source.database or source.asset)


def list_source_references(records: Sequence[Identity]) -> list[ConfigReference]:
    return sorted({ConfigReference("source", source) for source, _ in records})
