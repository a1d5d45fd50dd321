"""The entity ids that the records of an action had before earlier actions."""

from collections.abc import Collection, Sequence

import polars as pl

from linkr_dagster.clustering.ids import parse_id
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.decisions import Decision, Identity
from linkr_dagster.resolution.earlier_ids import EarlierIds
from linkr_dagster.stewardship.editing import Edit, Outcome
from linkr_dagster.stewardship.references import format_reference
from linkr_dagster.store.ledger import EARLIER_IDS


def compute_outcome_restoring_ids(edit: Edit) -> Outcome:
    """Compute the outcome of `edit`. Records that it separates regain the ids from before an action united them."""
    outcome = edit.compute_outcome()
    separated_rows = outcome.before.select(ROW, partition="entity", successor=outcome.after["entity"]).filter(
        pl.col("successor").n_unique().over("partition") > 1
    )
    if separated_rows.is_empty():
        return outcome
    history = IdHistory(edit)
    action_ids = history.find_uniting_actions(separated_rows, {decision.origin for decision in edit.proposal.revoked})
    return edit.compute_outcome(history.select_before_actions(action_ids)) if action_ids else outcome


class IdHistory:
    """Covers the records that the proposal of `edit` affects."""

    def __init__(self, edit: Edit) -> None:
        rows = edit.find_rows()
        self._ledger = edit.results.ledger
        self._entries = self._ledger.read_earlier_ids(rows.tolist())
        records = edit.head["records"].fetch_rows(rows)[[ROW, *IDENTITY]]
        self._row_by_identity = {(source, key): row for row, source, key in records.iter_rows()}

    def get_entities_before(self, action_id: int) -> dict[Identity, int]:
        """Return the entity before `action_id` of each record whose entity it regrouped."""
        entity_by_row = dict(self._read_entries([action_id])[[ROW, "entity"]].iter_rows())
        return {record: entity_by_row[row] for record, row in self._row_by_identity.items() if row in entity_by_row}

    def select_before_actions(self, action_ids: Collection[int]) -> EarlierIds:
        restored = self._read_entries(action_ids).filter(pl.col("action") == pl.col("action").min().over("entity"))
        later = self._entries.filter(pl.col("action") > min(action_ids))
        later = later.filter(pl.col("action") == pl.col("action").max().over("entity"))
        return EarlierIds(restored.drop("action"), later.drop("action"))

    def select_before_joins(self, joins: Sequence[Decision]) -> EarlierIds:
        """Return the ids from when each pair was last in two entities. The pair may have been decided twice since."""
        entities_by_row: dict[int | None, dict[int, int]] = {}
        for action_id, row, entity, _ in self._entries.iter_rows():
            entities_by_row.setdefault(row, {})[action_id] = entity
        action_ids = set()
        for join in joins:
            left, right = (entities_by_row.get(self._row_by_identity.get(record), {}) for record in join.records)
            separate_actions = (action for action in left.keys() & right.keys() if left[action] != right[action])
            action_ids.add(max(separate_actions, default=join.origin))
        return self.select_before_actions(action_ids)

    def find_uniting_actions(self, separated_rows: pl.DataFrame, origins: Collection[int]) -> list[int]:
        """Return, for each two rows of one `partition` with different `successor`, the last action that united them.

        `origins` are further candidates, which may precede store format 3.
        """
        entries = self._read_entries({*self._entries["action"], *origins}).join(separated_rows, on=ROW, how="semi")
        action_ids = []
        for (action_id,), action_entries in sorted(entries.partition_by("action", as_dict=True).items(), reverse=True):
            rows = separated_rows.join(action_entries[[ROW, "entity"]], on=ROW, how="left")
            counts = rows.drop_nulls("entity").group_by("partition").agg(pl.col("entity", "successor").n_unique())
            if ((counts["entity"] > 1) & (counts["successor"] > 1)).any():
                action_ids.append(action_id)
                # Earlier actions matter only for the rows that shared an entity before this one.
                separated_rows = rows.select(ROW, "successor", partition=pl.col(ROW).min().over("partition", "entity"))
        return action_ids

    def _read_entries(self, action_ids: Collection[int]) -> pl.DataFrame:
        """An action that precedes store format 3 has no entries, but its audit entry lists its first records."""
        entries = self._entries.filter(pl.col("action").is_in(list(action_ids)))
        audited_entries = []
        for action_id in set(action_ids) - set(entries["action"]):
            details = self._ledger.get_action(action_id).details
            if (before := details.get("before", {})) != details.get("after", {}):
                audited_entries += [
                    (action_id, row, parse_id(before[reference]), False)
                    for record, row in self._row_by_identity.items()
                    if (reference := format_reference(record)) in before
                ]
        return pl.concat([entries, pl.DataFrame(audited_entries, EARLIER_IDS, orient="row")])
