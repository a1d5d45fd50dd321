"""The interface between any kind of matcher and the rest of LinkR."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Protocol

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Hashes, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.matchers import Thresholds
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.serialization import SerializedModel

DROP, REVIEW, MATCH = 0, 1, 2


@dataclass(frozen=True)
class BlockingKey:
    """Each record's value for one blocking key. Records with equal values form a block.

    A value depends only on the model and that record, and the values of different keys differ, so one stored index can
    serve all keys and all runs. Values may use Polars' hashes, because indexes are rebuilt rather than retained.
    """

    name: str
    positions: Ints
    values: Hashes
    # A block of up to this many records is paired completely, and a larger one by a window. None: every block is.
    max_block_size: int | None = 0
    max_pairs: int | None = None
    # The key's value at a position, as text for a message.
    format_value: Callable[[int], str] = str
    # For a sorted neighbourhood: each value's dense rank, and the maximum rank difference within a pair.
    ranks: Ints | None = None
    max_rank_distance: int = 0
    # Such a key replaces `Blocker.find_neighbours` when a single record is looked up. Runs skip it.
    is_for_lookup: bool = False

    def select_blocks(self, mask: Bools) -> BlockingKey:
        """Return the complete blocks that `mask` selects.

        Ranks are invalid in a subset, so a sorted neighbourhood becomes an exact key.
        """
        return replace(self, positions=self.positions[mask], values=self.values[mask], ranks=None, max_rank_distance=0)


class Blocker(ABC):
    """What candidate generation needs from one frame of records."""

    @abstractmethod
    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        """Return a factory for each blocking key, so that only the keys being paired take memory."""

    @abstractmethod
    def sort_by_content(self, positions: Ints) -> Ints:
        """Return the permutation that sorts the records at `positions` by content, and then by position."""

    @abstractmethod
    def has_same_content(self, pairs: Pairs) -> Bools:
        """Return whether each pair's records have equal values in every compared field."""

    def find_neighbours(self, executor: Executor) -> Pairs:
        """Return additional candidates from a search of the entire frame. Only a non-local model may have any."""
        return Pairs.create_empty()


class Scorer(Blocker):
    """A model bound to one frame of standardized records."""

    @abstractmethod
    def score_pairs(self, pairs: Pairs) -> Floats:
        """Return rounded scores from 0 to 1. A pair's score is independent of the rest of the frame and the batch."""

    @abstractmethod
    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        """Return the scores and the match statuses: `DROP`, `REVIEW` or `MATCH`. Each rule has its own thresholds.

        A dropped pair may have been pruned before it was fully compared, and then scores 0. `score_pairs` never prunes.
        """

    @abstractmethod
    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """Return each field's contribution to each pair's score, in the `EVIDENCE` schema."""

    def explain_non_matches(self, pairs: Pairs) -> pl.DataFrame:
        """Return the evidence to show for pairs that did not match. With rules, it covers every rule."""
        return self.compute_evidence(pairs)

    def compute_linkage(self, pairs: Pairs) -> Floats:
        """Return each pair's term in the mean between two clusters: its score, or down to -1 if it opposes a merge."""
        return self.score_pairs(pairs)

    def with_competing_pairs(self, pairs: Pairs, executor: Executor) -> Scorer:
        """Return a scorer for only the candidates `pairs`, which weighs each against the pairs that compete with it.

        Only a non-local model may override this, and only stored matches use it.
        """
        return self


@dataclass(frozen=True)
class ScorerWrapper(Scorer):
    """Delegates to `inner`. A subclass overrides the methods whose results it changes."""

    inner: Scorer

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        return self.inner.get_key_factories()

    def sort_by_content(self, positions: Ints) -> Ints:
        return self.inner.sort_by_content(positions)

    def has_same_content(self, pairs: Pairs) -> Bools:
        return self.inner.has_same_content(pairs)

    def find_neighbours(self, executor: Executor) -> Pairs:
        return self.inner.find_neighbours(executor)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        return self.inner.compute_evidence(pairs)

    def explain_non_matches(self, pairs: Pairs) -> pl.DataFrame:
        return self.inner.explain_non_matches(pairs)

    def with_competing_pairs(self, pairs: Pairs, executor: Executor) -> Scorer:
        inner = self.inner.with_competing_pairs(pairs, executor)
        return self if inner is self.inner else replace(self, inner=inner)

    @abstractmethod
    def compute_linkage(self, pairs: Pairs) -> Floats:
        """Abstract again, because the default would discard the negative linkage of `inner`."""


@dataclass(frozen=True)
class EffectiveThresholds:
    """The configured thresholds where there are any, and otherwise the model's defaults."""

    match: Annotated[float, stored_as("match")]
    review: Annotated[float, stored_as("review")]
    cut: Annotated[float, stored_as("cut")]

    def apply_overrides(self, configured: Thresholds) -> EffectiveThresholds:
        match = configured.match or max(self.match, configured.review or 0)
        return EffectiveThresholds(
            match, configured.review or min(self.review, match), configured.cut or min(self.cut, match)
        )

    def classify_scores(self, scores: Floats) -> Ints:
        rounded = np.round(scores.astype(np.float64), 6)
        return np.where(rounded >= self.match, MATCH, np.where(rounded >= self.review, REVIEW, DROP)).astype(np.int8)


@dataclass(frozen=True)
class ModelSummary:
    """The human-readable description of a fitted model."""

    blocking_keys: Annotated[Sequence[Sequence[str]], stored_as("keys")]
    # For each field, the match weights in bits of a typical agreement and of a disagreement.
    weights: Annotated[Mapping[str, tuple[float, float]], stored_as("weights")]
    # For each field, the values that are treated as null, and the record count of each.
    placeholders: Annotated[Mapping[str, Mapping[str, int]], stored_as("placeholders")]
    notes: Annotated[Sequence[str], stored_as("notes")]
    # A description of each rule. With rules, a field's weights are its largest share of a rule's score, and 0.
    rules: Annotated[Sequence[str], stored_as("rules")] = field(default_factory=list)

    def retain_placeholders(self, retained_values: Container[str]) -> ModelSummary:
        """Return the summary without the placeholders that are not in `retained_values`."""
        placeholders = {
            field_name: {value: count for value, count in counts.items() if value in retained_values}
            for field_name, counts in self.placeholders.items()
        }
        return replace(self, placeholders=placeholders)


class Model(Protocol):
    """The immutable result of training."""

    @property
    def thresholds(self) -> EffectiveThresholds: ...

    @property
    def summary(self) -> ModelSummary: ...

    @property
    def is_local(self) -> bool:
        """Whether a block's pairs depend only on that block. If not, any change requires regenerating all pairs."""

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> Scorer:
        """Encode `standardized` for scoring. The cost depends on its size, not on that of the training table."""

    def retain_values(self, standardized: pl.DataFrame) -> Model:
        """Return the model without the values that are absent from `standardized`, whose scores are unchanged."""

    def to_stored(self) -> SerializedModel:
        """The model as JSON values and named tables, for `matching.registry.dump_model`."""
