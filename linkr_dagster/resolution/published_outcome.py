"""A published result, read back from the store."""

from functools import partial
from pathlib import Path

from linkr_dagster.arrays import find_indices
from linkr_dagster.config.schemas import ENTITY, ROW
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.resolution.incremental_candidates import generate_all_pairs
from linkr_dagster.resolution.outcome import Outcome
from linkr_dagster.resolution.reports import FileSummary
from linkr_dagster.store.maintenance.exports import register_exports
from linkr_dagster.store.store import Store


def read_published_outcome(store: Store, name: str) -> Outcome:
    results = store.get_results(name)
    version, decisions = results.require_head(), results.ledger.find_decisions(None)
    records, clusters = version.read_sorted("records"), version["clusters"].scan_rows()
    clusters = clusters[find_indices(records[ROW].to_numpy(), clusters[ROW].to_numpy())]
    batch_ids = version.manifest.batch_ids
    file_summaries = [
        FileSummary(batch.source, batch.file, load.staged_count, store.batches.read_table(load, "rejected"), load.notes)
        for batch in store.batches.list_batches()
        if batch.id in batch_ids and (load := batch.load)
    ]
    golden = version["golden_records"].scan_rows()
    golden = golden[find_indices(clusters.filter("is_master")["entity"].to_numpy(), golden[ENTITY].to_numpy())]
    matches = Matches.from_table(version["scored_matches"].scan_rows(), records[ROW].to_numpy())
    return Outcome(
        name,
        version.fitted,
        records,
        clusters,
        golden,
        matches,
        None if version.has_outdated_model else partial(generate_all_pairs, version),
        file_summaries,
        decisions=decisions,
    )


def export_outcome(store: Store, name: str, directory: Path) -> tuple[Outcome, list[str]]:
    """Write the output files of `dedupe` to `directory`, and return the result and the file names."""
    store.workspace.check_output_path(directory)
    outcome = read_published_outcome(store, name)
    file_names = outcome.write_files(directory)
    register_exports(store, (directory / file_name for file_name in file_names))
    return outcome, file_names
