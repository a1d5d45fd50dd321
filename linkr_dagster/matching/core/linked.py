"""Wrappers for any model whose records are linked to a reference table.

A record that is not considered generates no candidates. If it is already linked, it matches its reference record.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.linking import LinkConfig
from linkr_dagster.config.schemas import KEY, PREFIX, SOURCE
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import (
    MATCH,
    BlockingKey,
    EffectiveThresholds,
    Model,
    ModelSummary,
    Scorer,
    ScorerWrapper,
)
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues

_LINK = f"{PREFIX}link"
_CONSIDERED = f"{PREFIX}considered"


def select_existing_links(link: LinkConfig) -> pl.Expr:
    return pl.col(link.column).str.strip_chars().replace("", None) if link.column else pl.lit(None, pl.String)


def is_considered(link: LinkConfig) -> pl.Expr:
    is_linked = select_existing_links(link).is_not_null()
    is_selected = {"all": pl.lit(True), "linked": is_linked, "unlinked": ~is_linked}[link.consider]
    return (pl.col(SOURCE) == link.reference) | is_selected


def build_link_columns(records: pl.DataFrame, link: LinkConfig) -> pl.DataFrame:
    """Return the system columns that linking adds to the standardized table."""
    reference_key = pl.when(pl.col(SOURCE) == link.reference).then(pl.col(KEY).str.strip_chars())
    return records.select(
        reference_key.when(~is_considered(link)).then(select_existing_links(link)).alias(_LINK),
        is_considered(link).alias(_CONSIDERED),
    )


class _StoredLinkedModel(StoredValues):
    kind: Annotated[Literal["linked"], stored_as("kind")] = "linked"
    inner: Annotated[dict[str, Any], stored_as("inner")]


@dataclass(frozen=True)
class LinkedModel:
    inner: Model

    @property
    def thresholds(self) -> EffectiveThresholds:
        return self.inner.thresholds

    @property
    def summary(self) -> ModelSummary:
        return self.inner.summary

    @property
    def is_local(self) -> bool:
        return self.inner.is_local

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> Scorer:
        return LinkedScorer(self.inner.bind_records(standardized, executor), standardized)

    def retain_values(self, standardized: pl.DataFrame) -> Model:
        return LinkedModel(self.inner.retain_values(standardized))

    def to_stored(self) -> SerializedModel:
        values, tables = self.inner.to_stored()
        return _StoredLinkedModel(inner=values).to_json_values(), tables


@dataclass(frozen=True)
class LinkedScorer(ScorerWrapper):
    standardized: pl.DataFrame

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        return [
            *(partial(self._compute_considered_key, key_factory) for key_factory in self.inner.get_key_factories()),
            self._compute_link_key,
        ]

    def find_neighbours(self, executor: Executor) -> Pairs:
        pairs, considered = self.inner.find_neighbours(executor), self.standardized[_CONSIDERED].to_numpy()
        return pairs[considered[pairs.left] & considered[pairs.right]]

    def has_same_content(self, pairs: Pairs) -> Bools:
        return self.inner.has_same_content(pairs) | self._is_linked(pairs)

    def score_pairs(self, pairs: Pairs) -> Floats:
        return np.where(self._is_linked(pairs), 1, self.inner.score_pairs(pairs))

    def compute_linkage(self, pairs: Pairs) -> Floats:
        return np.where(self._is_linked(pairs), 1, self.inner.compute_linkage(pairs))

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        (scores, match_statuses), is_linked = self.inner.classify_pairs(pairs), self._is_linked(pairs)
        return np.where(is_linked, 1, scores), np.where(is_linked, MATCH, match_statuses)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        field_evidence, linked_indexes = self.inner.compute_evidence(pairs), np.flatnonzero(self._is_linked(pairs))
        values = self.standardized[_LINK].gather(pairs.left[linked_indexes])
        links = pl.DataFrame({"pair": linked_indexes, "left": values, "right": values}).with_columns(
            field=pl.lit("existing link"), comparison=pl.lit("decides alone"), contribution=pl.lit(1.0)
        )
        return pl.concat([field_evidence, links], how="diagonal_relaxed").sort("pair", maintain_order=True)

    def _compute_considered_key(self, key_factory: Callable[[], BlockingKey]) -> BlockingKey:
        key = key_factory()
        is_retained = self.standardized[_CONSIDERED].to_numpy()[key.positions]
        ranks = None if key.ranks is None else np.unique(key.ranks[is_retained], return_inverse=True)[1]
        return replace(key.select_blocks(is_retained), ranks=ranks, max_rank_distance=key.max_rank_distance)

    def _compute_link_key(self) -> BlockingKey:
        positions = np.flatnonzero(self._link_codes > 0)
        values = (_LINK + self.standardized[_LINK].gather(positions)).hash().to_numpy()
        return BlockingKey("existing link", positions, values, max_block_size=None)

    @cached_property
    def _link_codes(self) -> Ints:
        return self.standardized[_LINK].rank("dense").fill_null(0).to_numpy()

    def _is_linked(self, pairs: Pairs) -> Bools:
        return (self._link_codes[pairs.left] == self._link_codes[pairs.right]) & (self._link_codes[pairs.left] > 0)
