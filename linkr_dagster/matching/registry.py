"""The list of scorers, and the selection, training and serialization of their models."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.matchers import MatcherConfig, ScorerName
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.calibration import CalibratedModel, LabelledPairs, calibrate_model
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.linked import LinkedModel, LinkedScorer
from linkr_dagster.matching.core.outdated import OutdatedModel
from linkr_dagster.matching.core.scorer import Model, Scorer
from linkr_dagster.matching.core.serialization import SerializedModel
from linkr_dagster.matching.mixed.model import MixedModel, MixedScorer, split_by_kind
from linkr_dagster.standardize.fields import Field

# Every scorer, with its current scoring version. Increment a version whenever a stored model would standardize, block
# or score a record differently, or would not load: workspaces then retrain instead of mixing old and new scores.
SCORING_VERSIONS: dict[ScorerName | Literal["rules", "mixed"], int] = {
    "events": 2,
    "people": 2,
    "organisations": 4,
    "text": 2,
    "rules": 2,
}
# A mixed model contains one of each, and is outdated when either is.
SCORING_VERSIONS["mixed"] = SCORING_VERSIONS["people"] + SCORING_VERSIONS["organisations"]


type _ConfiguredTypes = Mapping[str, SemanticType]
type _Fields = tuple[Field, ...]


@dataclass(frozen=True)
class Learner:
    """The entry points of a learned scorer."""

    # Whether a table is of this scorer's kind. The scorers are tested in the order of `ScorerName`.
    accepts_table: Callable[[pl.DataFrame, _Fields, _ConfiguredTypes], bool]
    # The fields as this scorer reads them. A configured semantic type is never changed.
    refine_fields: Callable[[pl.DataFrame, _Fields, _ConfiguredTypes], _Fields]
    # A string column for each field in use, under its name. Each row's values depend only on that row.
    standardize_records: Callable[[pl.DataFrame, _Fields, Executor], pl.DataFrame]
    # Takes the standardized records, the fields, the configuration and the names of the duplicate-free sources.
    train_model: Callable[
        [pl.DataFrame, _Fields, MatcherConfig, Collection[str], Executor], tuple[Model, Scorer, Pairs]
    ]
    load_model: Callable[[Mapping[str, Any], Mapping[str, pl.DataFrame]], Model]


@dataclass(frozen=True)
class TrainingResult:
    """A model, its scorer for the training records, and their candidate pairs."""

    model: Model
    scorer: Scorer
    pairs: Pairs


def _import_event_learner() -> Learner:
    from linkr_dagster.matching.events.columns import is_event_table, refine_event_fields
    from linkr_dagster.matching.events.model import EventModel, train_events
    from linkr_dagster.matching.events.values import standardize_events

    return Learner(is_event_table, refine_event_fields, standardize_events, train_events, EventModel.from_stored)


def _import_people_learner() -> Learner:
    from linkr_dagster.matching.people.extraction.standardization import standardize_people
    from linkr_dagster.matching.people.inference.recognition import is_people_table
    from linkr_dagster.matching.people.inference.semantic_types import infer_semantic_types
    from linkr_dagster.matching.people.model import PeopleModel
    from linkr_dagster.matching.people.training import train_people

    return Learner(is_people_table, infer_semantic_types, standardize_people, train_people, PeopleModel.from_stored)


def _import_organisation_learner() -> Learner:
    from linkr_dagster.matching.organisations.columns import (
        is_organisation_table,
        refine_organisation_fields,
    )
    from linkr_dagster.matching.organisations.model import OrganisationModel
    from linkr_dagster.matching.organisations.standardization import standardize_organisations
    from linkr_dagster.matching.organisations.training import train_organisations

    return Learner(
        is_organisation_table,
        refine_organisation_fields,
        standardize_organisations,
        train_organisations,
        OrganisationModel.from_stored,
    )


def _import_text_learner() -> Learner:
    from linkr_dagster.matching.text.columns import refine_text_fields, standardize_text
    from linkr_dagster.matching.text.model import TextModel
    from linkr_dagster.matching.text.training import train_text

    # Any table can be read as text.
    return Learner(lambda *_: True, refine_text_fields, standardize_text, train_text, TextModel.from_stored)


# Each is imported on demand, so that no run pays for the libraries of a scorer that it does not use.
_LEARNER_IMPORTERS: dict[ScorerName, Callable[[], Learner]] = {
    "events": _import_event_learner,
    "people": _import_people_learner,
    "organisations": _import_organisation_learner,
    "text": _import_text_learner,
}


def load_learner(name: ScorerName) -> Learner:
    return _LEARNER_IMPORTERS[name]()


def choose_scorer(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> ScorerName:
    *specialized_scorers, fallback_scorer = get_args(ScorerName)
    return next(
        (name for name in specialized_scorers if load_learner(name).accepts_table(data, fields, configured_types)),
        fallback_scorer,
    )


def train_model(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
    labelled_pairs: LabelledPairs = (),
    organisation_fields: tuple[Field, ...] = (),
) -> TrainingResult:
    """Fit a model, or select blocking keys for rules. The same records in the same order give the same model.

    With `organisation_fields`, the table mixes people and organisations, and `fields` are the people's.
    """
    if config.has_rules:
        from linkr_dagster.matching.rules.training import train_rules

        trained = TrainingResult(*train_rules(standardized, fields, config, executor))
    else:
        if organisation_fields:
            trained = _train_mixed_model(standardized, fields, organisation_fields, config, duplicate_free, executor)
        else:
            learner = load_learner(config.scorer or "people")
            trained = TrainingResult(*learner.train_model(standardized, fields, config, duplicate_free, executor))
        if labelled_pairs:
            trained = TrainingResult(*calibrate_model(trained.model, trained.scorer, labelled_pairs), trained.pairs)
    if config.link is None:
        return trained
    scorer = LinkedScorer(trained.scorer, standardized)
    return TrainingResult(
        LinkedModel(trained.model), scorer, generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    )


def _train_mixed_model(
    standardized: pl.DataFrame,
    people_fields: _Fields,
    organisation_fields: _Fields,
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> TrainingResult:
    people, organisations = split_by_kind(standardized)
    people_model, people_scorer, _ = load_learner("people").train_model(
        people, people_fields, config, duplicate_free, executor
    )
    organisation_model, organisation_scorer, _ = load_learner("organisations").train_model(
        organisations, organisation_fields, config, duplicate_free, executor
    )
    model = MixedModel(people_model, organisation_model)
    scorer = MixedScorer.from_scorers(model, (people_scorer, organisation_scorer), standardized)
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    return TrainingResult(model, scorer, pairs)


def dump_model(model: Model) -> SerializedModel:
    """Serialize `model` with its scoring version. An `OutdatedModel` retains the version it was stored with."""
    values, tables = model.to_stored()
    scorer_values = _unwrap_values(values)
    scorer_values.setdefault("scoring_version", SCORING_VERSIONS[scorer_values["kind"]])
    return values, tables


def is_outdated(values: Mapping[str, Any]) -> bool:
    """Whether a dumped model has an older scoring version. One from a later version of LinkR is an error."""
    scorer_values = _unwrap_values(values)
    kind, stored_version = scorer_values["kind"], _get_scoring_version(scorer_values)
    if stored_version > SCORING_VERSIONS.get(kind, 0):
        raise LinkrError(
            t"the stored {kind} model has scoring version {stored_version}, which requires a later version of LinkR."
        )
    return stored_version < SCORING_VERSIONS[kind]


def _unwrap_values(values: Any) -> Any:
    """The scorer's own values, inside those of any `LinkedModel` and `CalibratedModel`."""
    return _unwrap_values(values["inner"]) if values["kind"] in ("linked", "taught") else values


def _get_scoring_version(scorer_values: Mapping[str, Any]) -> int:
    # LinkR 0.1.0 stored no version.
    return scorer_values.get("scoring_version", 1)


def load_model(values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Model:
    """The inverse of `dump_model`. A scorer never receives the values of another scoring version."""
    match values["kind"]:
        case "linked":
            return LinkedModel(load_model(values["inner"], tables))
        case "taught":
            return CalibratedModel.from_stored(values, load_model(values["inner"], tables))
        case _ if is_outdated(values):
            return OutdatedModel.from_stored(values, _get_scoring_version(values))
        case "mixed":
            return MixedModel.from_stored(values, tables, _load_learned_model)
        case "rules":
            from linkr_dagster.matching.rules.model import RuleModel

            return RuleModel.from_stored(values)
    return _load_learned_model(values, tables)


def _load_learned_model(values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Model:
    return load_learner(values["kind"]).load_model(values, tables)
