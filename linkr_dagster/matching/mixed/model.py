"""A model for each kind of row, behind the interface of one. Rows of different kinds never match."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.schemas import EVIDENCE, STANDARDIZED
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import DROP, BlockingKey, EffectiveThresholds, Model, ModelSummary, Scorer
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.mixed.routing import IS_ORGANISATION, ORGANISATION_PREFIX

_KIND_LABELS = ("person", "organisation")
# The nominal match weight, in bits, of a difference in kind. It decides alone.
_KIND_MATCH_WEIGHT = -20.0


def split_by_kind(standardized: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the people and the organisations, each with the columns that its scorer reads."""
    organisation_columns = [name for name in standardized.columns if name.startswith(ORGANISATION_PREFIX)]
    organisations = standardized.filter(pl.col(IS_ORGANISATION)).select(
        *(name for name in STANDARDIZED if name in standardized.columns),
        *(pl.selectors.by_name(name).alias(name.removeprefix(ORGANISATION_PREFIX)) for name in organisation_columns),
    )
    return standardized.filter(~pl.col(IS_ORGANISATION)).drop(IS_ORGANISATION, *organisation_columns), organisations


class _StoredMixedModel(StoredValues):
    kind: Annotated[Literal["mixed"], stored_as("kind")] = "mixed"
    people: Annotated[dict[str, Any], stored_as("people")]
    organisations: Annotated[dict[str, Any], stored_as("organisations")]
    # Only `OutdatedModel` reads these.
    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class MixedModel:
    """Each model classifies its pairs by its own thresholds. Clustering and reports use the people's."""

    people: Model
    organisations: Model

    @property
    def thresholds(self) -> EffectiveThresholds:
        return self.people.thresholds

    @property
    def summary(self) -> ModelSummary:
        """A field that both kinds use has the people's weights."""
        people, organisations = self.people.summary, self.organisations.summary
        return replace(
            people,
            blocking_keys=[*people.blocking_keys, *organisations.blocking_keys],
            weights={**organisations.weights, **people.weights},
            notes=[*people.notes, *organisations.notes],
        )

    @property
    def is_local(self) -> bool:
        return self.people.is_local and self.organisations.is_local

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> MixedScorer:
        people, organisations = split_by_kind(standardized)
        scorers = self.people.bind_records(people, executor), self.organisations.bind_records(organisations, executor)
        return MixedScorer.from_scorers(self, scorers, standardized)

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        people, organisations = split_by_kind(standardized)
        return replace(
            self,
            people=self.people.retain_values(people),
            organisations=self.organisations.retain_values(organisations),
        )

    def to_stored(self) -> SerializedModel:
        people_values, people_tables = self.people.to_stored()
        organisation_values, organisation_tables = self.organisations.to_stored()
        stored = _StoredMixedModel(
            people=people_values, organisations=organisation_values, thresholds=self.thresholds, summary=self.summary
        )
        prefixed_tables = {ORGANISATION_PREFIX + name: table for name, table in organisation_tables.items()}
        return stored.to_json_values(), people_tables | prefixed_tables

    @classmethod
    def from_stored(
        cls,
        values: Mapping[str, Any],
        tables: Mapping[str, pl.DataFrame],
        load_model: Callable[[Mapping[str, Any], Mapping[str, pl.DataFrame]], Model],
    ) -> Self:
        stored = _StoredMixedModel.model_validate(values)
        organisation_tables = {
            name.removeprefix(ORGANISATION_PREFIX): table
            for name, table in tables.items()
            if name.startswith(ORGANISATION_PREFIX)
        }
        people_tables = {name: table for name, table in tables.items() if not name.startswith(ORGANISATION_PREFIX)}
        return cls(load_model(stored.people, people_tables), load_model(stored.organisations, organisation_tables))


@dataclass(frozen=True)
class MixedScorer(Scorer):
    """Each of `scorers` is bound to the rows of one kind, in their order."""

    scorers: Sequence[Scorer]
    # For each position: its index into `scorers`, and its position in that scorer's frame.
    kinds: Ints
    inner_positions: Ints
    # Multiplies the distance of an organisation's linkage from 1, which maps its model's `cut` to the people's.
    linkage_scale: float

    @classmethod
    def from_scorers(cls, model: MixedModel, scorers: Sequence[Scorer], standardized: pl.DataFrame) -> Self:
        kinds = standardized[IS_ORGANISATION].cast(pl.Int8).to_numpy()
        inner_positions = np.where(kinds, np.cumsum(kinds), np.cumsum(1 - kinds)) - 1
        people_cut, organisation_cut = model.people.thresholds.cut, model.organisations.thresholds.cut
        linkage_scale = (1 - people_cut) / (1 - organisation_cut) if organisation_cut < 1 else 1
        return cls(scorers, kinds, inner_positions.astype(np.int32), linkage_scale)

    def _split_pairs(self, pairs: Pairs) -> Iterator[tuple[Scorer, Ints, Pairs]]:
        """Yield each scorer that has pairs, with their indexes in `pairs` and their positions in its frame."""
        for kind, scorer in enumerate(self.scorers):
            indexes = np.flatnonzero((self.kinds[pairs.left] == kind) & (self.kinds[pairs.right] == kind))
            if len(indexes):
                yield (
                    scorer,
                    indexes,
                    Pairs(self.inner_positions[pairs.left[indexes]], self.inner_positions[pairs.right[indexes]]),
                )

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        return [
            partial(self._compute_key, kind, key_factory)
            for kind, scorer in enumerate(self.scorers)
            for key_factory in scorer.get_key_factories()
        ]

    def _compute_key(self, kind: int, key_factory: Callable[[], BlockingKey]) -> BlockingKey:
        key = key_factory()
        # The two scorers can hash a value alike, and must not share its block.
        values = ~key.values if kind else key.values
        return replace(key, positions=np.flatnonzero(self.kinds == kind)[key.positions], values=values)

    def sort_by_content(self, positions: Ints) -> Ints:
        permutations = [
            indexes[scorer.sort_by_content(self.inner_positions[positions[indexes]])]
            for kind, scorer in enumerate(self.scorers)
            if len(indexes := np.flatnonzero(self.kinds[positions] == kind))
        ]
        return np.concatenate([np.empty(0, np.intp), *permutations])

    def has_same_content(self, pairs: Pairs) -> Bools:
        is_same = np.zeros(len(pairs), bool)
        for scorer, indexes, inner_pairs in self._split_pairs(pairs):
            is_same[indexes] = scorer.has_same_content(inner_pairs)
        return is_same

    def score_pairs(self, pairs: Pairs) -> Floats:
        scores = np.zeros(len(pairs))
        for scorer, indexes, inner_pairs in self._split_pairs(pairs):
            scores[indexes] = scorer.score_pairs(inner_pairs)
        return scores

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        scores, match_statuses = np.zeros(len(pairs)), np.full(len(pairs), DROP, np.int8)
        for scorer, indexes, inner_pairs in self._split_pairs(pairs):
            scores[indexes], match_statuses[indexes] = scorer.classify_pairs(inner_pairs)
        return scores, match_statuses

    def compute_linkage(self, pairs: Pairs) -> Floats:
        linkage = np.full(len(pairs), -1.0)
        for scorer, indexes, inner_pairs in self._split_pairs(pairs):
            linkage[indexes] = scorer.compute_linkage(inner_pairs)
        return np.where(self.kinds[pairs.left], np.maximum(1 - (1 - linkage) * self.linkage_scale, -1), linkage)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        indexes, labels = np.flatnonzero(self.kinds[pairs.left] != self.kinds[pairs.right]), pl.Series(_KIND_LABELS)
        kind_evidence = pl.DataFrame(
            {
                "pair": indexes,
                "left": labels.gather(self.kinds[pairs.left[indexes]]),
                "right": labels.gather(self.kinds[pairs.right[indexes]]),
            }
        ).with_columns(field=pl.lit("kind"), comparison=pl.lit("different"), contribution=pl.lit(_KIND_MATCH_WEIGHT))
        tables = [kind_evidence.match_to_schema(EVIDENCE, missing_columns="insert")]
        for scorer, pair_indexes, inner_pairs in self._split_pairs(pairs):
            evidence = scorer.compute_evidence(inner_pairs)
            tables.append(evidence.with_columns(pair=pair_indexes[evidence["pair"].to_numpy()]))
        return pl.concat(tables).sort("pair", maintain_order=True)
