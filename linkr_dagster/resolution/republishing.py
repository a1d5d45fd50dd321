"""Rescoring and publishing a version whose records were changed outside a run."""

from dataclasses import replace

import numpy as np

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.schemas import ROW
from linkr_dagster.engine.scoring import Matches
from linkr_dagster.engine.stages import generate_candidates, score_candidates
from linkr_dagster.executors import map_in_threads
from linkr_dagster.resolution.reclustering import read_matches_among, recompute_entities
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version


def rescore_version(version: Version) -> Version:
    """Recompute `scored_matches`. An outdated model cannot score, so its matches among the remaining rows stay."""
    standardized = version.read_sorted("standardized")
    rows = standardized[ROW].to_numpy()
    if version.has_outdated_model:
        stored = Matches.from_table(read_matches_among(version, np.sort(rows)), rows)
        # Renaming a source can reverse the order of a pair's two records.
        matches = replace(stored, pairs=Pairs.from_unordered(stored.pairs.left, stored.pairs.right))
    else:
        matches = score_candidates(
            version.resolved_config, generate_candidates(version.fitted, standardized, map_in_threads), map_in_threads
        )
    return version.with_changes({"scored_matches": version["scored_matches"].replace_rows(matches.to_table(rows))})


def recluster_and_publish(results: Results, head: Version, version: Version, kind: str) -> None:
    """Recompute all entities of `version`, and publish it after `head`. The caller holds the matcher's head lock."""
    version, changes = recompute_entities(head, version, None, results.ledger)
    results.publish_version(head, version, kind, changes)
