"""The state of each configuration, as the web app summarizes it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from linkr_dagster.config.files.dependencies import ConfigReference, iter_dependencies
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.summary import Summary
from linkr_dagster.formatting import format_count
from linkr_dagster.ingestion.profiles import get_stale_profile_fingerprint
from linkr_dagster.ingestion.standardized_tables import get_table_inputs, is_table_current
from linkr_dagster.planning.status import get_target_state
from linkr_dagster.resolution.inputs import gather_inputs
from linkr_dagster.store.bulk.segments import Segment
from linkr_dagster.store.bulk.tables import BulkTable
from linkr_dagster.store.hold_reasons import HoldCode
from linkr_dagster.store.profiles import read_profile_fingerprint
from linkr_dagster.store.standardized import StandardizedTables
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version
from linkr_dagster.survivorship.summary import summarize_clusters
from linkr_dagster.transfers.suspensions import describe_suspension, find_suspensions


@dataclass(frozen=True)
class ConfigState:
    label: str
    tone: Literal["good", "caution", "bad", ""] = ""
    detail: str = ""
    # If true, the configuration failed to load, and `detail` is its error.
    is_invalid: bool = False


def get_config_state(store: Store, kind: str, name: str, can_view: Callable[[str, str], bool]) -> ConfigState:
    workspace = store.workspace
    if message := workspace.problems.get(workspace.find_config_path(KINDS[kind].directory, name)):
        return ConfigState("Has an error", "bad", message, is_invalid=True)
    reference = ConfigReference(kind, name)
    if suspension := find_suspensions(store).get(reference):
        return ConfigState("Stopped", "bad", describe_suspension(reference, suspension))
    match kind:
        case "matcher":
            return _get_matcher_state(store, name)
        case "source":
            return _get_source_state(store, name)
        case "standardization":
            if (stored := StandardizedTables(store).read_metadata(name)) is None:
                return ConfigState("Not run yet")
            return _get_freshness_state(
                is_table_current(stored, get_table_inputs(store, name)),
                format_count(stored.statistics.rows, "row"),
            )
        case "profile":
            return (
                _get_freshness_state(not get_stale_profile_fingerprint(store, name))
                if read_profile_fingerprint(store, name)
                else ConfigState("Not run yet")
            )
        case "target":
            state = ConfigState(*get_target_state(store, name))
            # A stored delivery error may name the target's connection or input.
            inputs = (dependency for dependency, _ in iter_dependencies(workspace.get_target(name)))
            if state.tone == "bad" and not all(can_view(*dependency) for dependency in inputs):
                return replace(state, detail="An administrator can see the cause on this target's page.")
            return state
    return ConfigState("")


@dataclass(frozen=True)
class _TableCacheKey:
    """Segments are immutable and have unique names, so they identify the content of `table`."""

    segments: tuple[Segment, ...]
    table: BulkTable = field(compare=False)


def summarize_version(version: Version) -> Summary:
    clusters = version["clusters"]
    return _summarize_clusters(_TableCacheKey(clusters.segments, clusters))


@lru_cache(maxsize=16)
def _summarize_clusters(cache_key: _TableCacheKey) -> Summary:
    return summarize_clusters(cache_key.table.scan_rows())


def _get_matcher_state(store: Store, name: str) -> ConfigState:
    inputs = gather_inputs(store, name)
    if inputs.base is None:
        return ConfigState("Not run yet")
    detail = format_count(inputs.base.manifest.record_count, "record")
    if not store.workspace.get_matcher(name).active:
        return ConfigState("Not active", "", detail)
    return (
        ConfigState("Something is held", "caution", detail)
        if inputs.hold_reasons or inputs.settings_are_held
        else _get_freshness_state(inputs.is_published, detail)
    )


def _get_source_state(store: Store, name: str) -> ConfigState:
    batches, holds = (
        [batch for batch in store.batches.list_batches(name) if not batch.is_removed],
        store.batches.get_holds(""),
    )
    detail = format_count(len(batches), "batch", "batches")
    if any(batch.status == "failed" for batch in batches):
        return ConfigState("A batch failed", "bad", detail)
    if any(HoldCode.PENDING_UPLOAD in holds[batch.id].codes for batch in batches if batch.id in holds):
        return ConfigState("An upload is waiting", "caution", detail)
    if any(batch.id in holds and holds[batch.id].needs_decision for batch in batches):
        return ConfigState("A batch is held", "caution", detail)
    return _get_freshness_state(all(batch.load for batch in batches), detail) if batches else ConfigState("Empty")


def _get_freshness_state(is_fresh: bool, detail: str = "") -> ConfigState:
    return ConfigState("Up to date", "good", detail) if is_fresh else ConfigState("Out of date", "caution", detail)
