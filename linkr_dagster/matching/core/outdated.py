"""A model of an older scoring version, whose scorer no longer exists, and the scorer that replaces it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NoReturn, Self

import numpy as np
import polars as pl
from pydantic import AliasChoices, AliasPath, Field

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.schemas import EVIDENCE, ROW, list_user_columns
from linkr_dagster.errors import LinkrError, add_cli_hint
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import MATCH, REVIEW, EffectiveThresholds, ModelSummary, Scorer
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues

OUTDATED_MODEL_MESSAGE = add_cli_hint(
    t"The model was trained by an earlier version of LinkR and needs a run.", t"`linkr run` retrains it."
)


def create_outdated_model_error(operation: str) -> LinkrError:
    return LinkrError(t"{operation} requires a current model. {OUTDATED_MODEL_MESSAGE}")


class _StoredOutdatedModel(StoredValues):
    kind: Annotated[str, stored_as("kind")]
    scoring_version: Annotated[int, stored_as("scoring_version")]
    # The text scorer stores its thresholds among its settings.
    thresholds: Annotated[
        EffectiveThresholds,
        Field(validation_alias=AliasChoices("limits", AliasPath("settings", "limits")), serialization_alias="limits"),
    ]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class OutdatedModel:
    """Holds only what reports and grouping read. The fitted parameters and frequency tables are not loaded."""

    kind: str
    scoring_version: int
    thresholds: EffectiveThresholds
    summary: ModelSummary
    is_local: bool = False

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], scoring_version: int) -> Self:
        stored = _StoredOutdatedModel.model_validate({**values, "scoring_version": scoring_version})
        return cls(stored.kind, stored.scoring_version, stored.thresholds, stored.summary)

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> NoReturn:
        raise create_outdated_model_error("scoring pairs")

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        """Placeholders are the only record values here. One is retained only if it is a whole value of some record."""
        candidates = [value for counts in self.summary.placeholders.values() for value in counts]
        columns = standardized[list_user_columns(standardized)].select(pl.col(pl.String))
        retained = {value for column in columns for value in column.filter(column.is_in(candidates)).unique()}
        return replace(self, summary=self.summary.retain_placeholders(retained))

    def to_stored(self) -> SerializedModel:
        stored = _StoredOutdatedModel(
            kind=self.kind, scoring_version=self.scoring_version, thresholds=self.thresholds, summary=self.summary
        )
        return stored.to_json_values(), {}


class StoredScorer(Scorer):
    """Reads a published version's scores. Sufficient to regroup stored records, but not to find or score new pairs.

    A version stores the scores of matches and review pairs, and each record's score against its master. Another pair
    within an entity is estimated by the higher of its two scores against the master, because 0 would split cohesive
    entities that no decision concerns. Any remaining pair scores 0.
    """

    def __init__(
        self, rows: Ints, scored_matches: pl.DataFrame, clusters: pl.DataFrame, thresholds: EffectiveThresholds
    ) -> None:
        """`rows` gives the row number at each position. The two tables must cover those rows."""
        self._rows, self._thresholds = rows, thresholds
        self._matches = scored_matches.select(
            "score",
            "is_match",
            pair=_pack_unordered(scored_matches["left"].to_numpy(), scored_matches["right"].to_numpy()),
        )
        members = pl.DataFrame({ROW: rows}).join(clusters, on=ROW, how="left", maintain_order="left")
        self._entity = members["entity"].to_numpy()
        self._is_master = members["is_master"].to_numpy()
        # 0 for the master itself, so that the estimate of a pair with the master is its exact score.
        self._master_score = np.where(self._is_master, 0, members["score"].to_numpy())

    def score_pairs(self, pairs: Pairs) -> Floats:
        return self.classify_pairs(pairs)[0]

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        stored = self._find_matches(pairs)
        estimates = np.maximum(self._master_score[pairs.left], self._master_score[pairs.right])
        estimates = np.where(self._is_same_entity(pairs), estimates, 0)
        is_stored = stored["score"].is_not_null().to_numpy()
        stored_statuses = np.where(stored["is_match"].fill_null(False).to_numpy(), MATCH, REVIEW)
        return (
            np.where(is_stored, stored["score"].to_numpy(), estimates),
            np.where(is_stored, stored_statuses, self._thresholds.classify_scores(estimates)),
        )

    def has_stored_score(self, pairs: Pairs) -> Bools:
        """Whether each pair's score is read rather than estimated."""
        has_master = self._is_master[pairs.left] | self._is_master[pairs.right]
        return self._find_matches(pairs)["score"].is_not_null().to_numpy() | (has_master & self._is_same_entity(pairs))

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        """Empty, since the contributions of fields are not stored."""
        return EVIDENCE.to_frame()

    def get_key_factories(self) -> NoReturn:
        raise create_outdated_model_error("finding candidate pairs")

    def sort_by_content(self, positions: Ints) -> NoReturn:
        raise create_outdated_model_error("finding candidate pairs")

    def has_same_content(self, pairs: Pairs) -> NoReturn:
        raise create_outdated_model_error("finding candidate pairs")

    def _is_same_entity(self, pairs: Pairs) -> Bools:
        return self._entity[pairs.left] == self._entity[pairs.right]

    def _find_matches(self, pairs: Pairs) -> pl.DataFrame:
        packed = pl.DataFrame({"pair": _pack_unordered(self._rows[pairs.left], self._rows[pairs.right])})
        return packed.join(self._matches, on="pair", how="left", maintain_order="left")


def _pack_unordered(left_rows: Ints, right_rows: Ints) -> Ints:
    return Pairs.from_unordered(left_rows, right_rows).pack()
