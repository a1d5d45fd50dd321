"""A source's dynamic partitions, one for each batch."""

from collections.abc import Sequence
from itertools import groupby

import dagster as dg

from linkr_dagster.defs.names import get_job_name
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.store import Store

# A partition's events and profile cost far more than staging a small file, so a run selects only this many.
MAX_REPORTED_BATCHES = 10


def build_partitions_definition(source: str) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=get_job_name("source", source))


def parse_batch_id(partition: str) -> int:
    return int(partition.partition("-")[0])


def sync_partitions(instance: dg.DagsterInstance, store: Store, source: str) -> list[str]:
    """Synchronize the source's partitions with its batches in the catalog, and return their keys in Dagster's order."""
    name = get_job_name("source", source)
    expected_keys = dict.fromkeys(
        batch.partition for batch in store.batches.list_batches(source) if not batch.is_removed
    )
    existing_keys = dict.fromkeys(instance.get_dynamic_partitions(name))
    for key in existing_keys.keys() - expected_keys.keys():
        instance.delete_dynamic_partition(name, key)
    if new_keys := [key for key in expected_keys if key not in existing_keys]:
        instance.add_dynamic_partitions(name, new_keys)
    return [*(key for key in existing_keys if key in expected_keys), *new_keys]


def build_range_tags(partitions: Sequence[str], batches: Sequence[Batch]) -> list[dict[str, str]]:
    """Return the partition range tags of the minimal set of runs that stages `batches`.

    A run covers one contiguous range. It also stages the pending batches before that range, except failed ones.
    """
    selected_keys = {
        batch.partition for batch in batches if batch.status == "failed" or batch in batches[-MAX_REPORTED_BATCHES:]
    }
    ranges = [list(keys) for is_selected, keys in groupby(partitions, selected_keys.__contains__) if is_selected]
    return [
        {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
        for keys in ranges
    ]


def assign_matchers(
    ranges: Sequence[dict[str, str]], matcher_names: Sequence[str]
) -> list[tuple[dict[str, str], Sequence[str]]]:
    """Pair the tags of each range with the matchers of its run. Only the last run has any, so that they run once."""
    return [(tags, matcher_names if index == len(ranges) - 1 else ()) for index, tags in enumerate(ranges)]
