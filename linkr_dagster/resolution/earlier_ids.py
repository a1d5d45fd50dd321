"""Giving entities the ids that they had before an action that is taken back."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.clustering.ids import IS_FALLBACK
from linkr_dagster.config.schemas import ENTITY, ROW
from linkr_dagster.store.versions import Version

_COLUMNS = (ROW, "entity", "is_master")


@dataclass(frozen=True)
class EarlierIds:
    """Rows of earlier `clusters` tables: row number, `entity` and `is_master`."""

    # The entities before the action that is taken back.
    restored: pl.DataFrame
    # The entities before later actions. Those of them that were merged redirect to wherever their records go.
    later: pl.DataFrame

    def build_claims(self, head: Version, head_clusters: pl.DataFrame) -> pl.DataFrame:
        """Return the rows through which each id is inherited, for `assign_ids`, in place of `head_clusters`."""
        head_clusters = head_clusters.select(_COLUMNS)
        restored = _select_traceable_rows(head, head_clusters, self.restored)
        current = head_clusters.join(restored, on="entity", how="anti")
        # An id that came from a third entity stays with that one's records. One that the action created ends.
        is_covered = pl.col(ROW).is_in(self.restored[ROW].implode())
        current = current.with_columns(is_covered.all().over("entity").alias(IS_FALLBACK))
        current = current.filter(pl.col(IS_FALLBACK) | ~is_covered)
        merged = self.later.join(pl.concat([head_clusters, restored]), on="entity", how="anti")
        return pl.concat(
            [
                restored.with_columns(pl.lit(False).alias(IS_FALLBACK)),
                current,
                _select_traceable_rows(head, head_clusters, merged).with_columns(pl.lit(True).alias(IS_FALLBACK)),
            ]
        )


def select_regrouped_rows(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the clusters table `before` whose entity lost or gained a record in `after`.

    Both tables have the same records, in the same order.
    """
    entities, successors = before["entity"].to_numpy(), after["entity"].to_numpy()
    is_moved = entities != successors
    is_regrouped = np.isin(entities, np.concatenate([entities[is_moved], successors[is_moved]]))
    return before[np.flatnonzero(is_regrouped), list(_COLUMNS)]


def _select_traceable_rows(head: Version, head_clusters: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `earlier` whose id leads to their current entity, so that no id passes to unrelated rows."""
    pending, resolved = earlier.with_columns(holder=pl.col("entity")), []
    while True:
        is_live = pl.col("holder").is_in(
            head["golden_records"].fetch_rows(pending["holder"].to_numpy())[ENTITY].implode()
        )
        resolved.append(pending.filter(is_live))
        if (pending := pending.filter(~is_live)).is_empty():
            break
        redirects = head["redirects"].fetch_rows(pending["holder"].to_numpy()).drop_nulls("successor")
        pending = pending.join(redirects, left_on="holder", right_on="entity").select(*_COLUMNS, holder="successor")
    current = head_clusters.select(ROW, holder="entity")
    return pl.concat(resolved).join(current, on=[ROW, "holder"], how="semi").select(_COLUMNS)
