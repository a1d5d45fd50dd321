"""The frozen model for events, and its training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import polars as pl

from linkr_dagster.arrays import Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.candidates import generate_candidate_pairs
from linkr_dagster.matching.core.configured_keys import describe_configured_key, list_configured_keys
from linkr_dagster.matching.core.scorer import EffectiveThresholds, ModelSummary
from linkr_dagster.matching.core.serialization import SerializedModel, StoredValues
from linkr_dagster.matching.events.comparison import Level
from linkr_dagster.matching.events.roles import Role, assign_roles, select_event_date, select_signed_amount
from linkr_dagster.matching.events.scorer import CODE_ROLES, MATCH_WEIGHTS, EventScorer
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.wordlists import load_words

_DEFAULT_THRESHOLDS = EffectiveThresholds(match=0.8, review=0.2, cut=0.65)
_SAMPLE_SIZE = 20_000
# A reference on this many dates, or with this many amounts, is that of a contract or a batch.
_MIN_RECURRENCE_COUNT = 3
# The maximum number of candidate pairs with different parties, per record, at which such pairs are worth a review.
_MAX_COINCIDENCE_RATE = 0.05


class _StoredEventModel(StoredValues):
    kind: Annotated[Literal["events"], stored_as("kind")] = "events"
    # A list, because the order of the fields is their precedence.
    roles: Annotated[list[tuple[str, Role]], stored_as("roles")]
    has_signed_amounts: Annotated[bool, stored_as("has_signed_amounts")]
    has_direction_field: Annotated[bool, stored_as("has_direction_field")]
    has_rare_coincidences: Annotated[bool, stored_as("has_rare_coincidences")]
    has_automatic_keys: Annotated[bool, stored_as("has_automatic_keys")]
    configured_keys: Annotated[Sequence[KeyConfig], stored_as("configured_keys")]
    max_pairs: Annotated[int, stored_as("max_pairs")]
    # `OutdatedModel` reads these two names from any model.
    thresholds: Annotated[EffectiveThresholds, stored_as("limits")]
    summary: Annotated[ModelSummary, stored_as("learned")]


@dataclass(frozen=True)
class EventModel:
    roles: dict[str, Role]
    recurring_references: pl.Series
    has_signed_amounts: bool
    # Whether a field says `debit` or `credit`. It may be a card type, so refund words still count.
    has_direction_field: bool
    # Whether different parties seldom share a date and an amount, so that such a pair may be one party, respelled.
    has_rare_coincidences: bool
    has_automatic_keys: bool
    configured_keys: Sequence[KeyConfig]
    max_pairs: int
    thresholds: EffectiveThresholds
    summary: ModelSummary

    @property
    def is_local(self) -> bool:
        return not any(key.window for key in self.configured_keys)

    def bind_records(self, standardized: pl.DataFrame, executor: Executor) -> EventScorer:
        return EventScorer(self, standardized)

    def retain_values(self, standardized: pl.DataFrame) -> Self:
        codes = [standardized[name] for name, role in self.roles.items() if role in CODE_ROLES]
        references = self.recurring_references
        return replace(
            self,
            recurring_references=references.filter(references.is_in(pl.concat([references.clear(), *codes]).implode())),
        )

    def to_stored(self) -> SerializedModel:
        stored = _StoredEventModel(
            roles=list(self.roles.items()),
            has_signed_amounts=self.has_signed_amounts,
            has_direction_field=self.has_direction_field,
            has_rare_coincidences=self.has_rare_coincidences,
            has_automatic_keys=self.has_automatic_keys,
            configured_keys=self.configured_keys,
            max_pairs=self.max_pairs,
            thresholds=self.thresholds,
            summary=self.summary,
        )
        return stored.to_json_values(), {"recurring_references": self.recurring_references.to_frame("value")}

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> Self:
        stored = _StoredEventModel.model_validate(values)
        return cls(
            dict(stored.roles),
            tables["recurring_references"]["value"],
            stored.has_signed_amounts,
            stored.has_direction_field,
            stored.has_rare_coincidences,
            stored.has_automatic_keys,
            stored.configured_keys,
            stored.max_pairs,
            stored.thresholds,
            stored.summary,
        )


def train_events(
    standardized: pl.DataFrame,
    fields: tuple[Field, ...],
    config: MatcherConfig,
    duplicate_free: Collection[str],
    executor: Executor,
) -> tuple[EventModel, EventScorer, Pairs]:
    roles, configured_keys = assign_roles(standardized, fields), list_configured_keys(config)
    model = EventModel(
        roles=roles,
        recurring_references=_find_recurring_references(standardized, roles),
        has_signed_amounts=standardized.select(select_signed_amount(roles).str.starts_with("-").any()).item(),
        has_direction_field=_has_direction_field(standardized, roles),
        has_rare_coincidences=False,
        has_automatic_keys=not config.keys,
        configured_keys=configured_keys,
        max_pairs=config.max_pairs,
        thresholds=_DEFAULT_THRESHOLDS.apply_overrides(config.thresholds),
        summary=_summarize_model(roles, config),
    )
    scorer = EventScorer(model, standardized)
    pairs = generate_candidate_pairs(scorer, scorer.get_key_factories(), executor)
    party_levels = scorer.compare_parties(pairs[sample_positions(len(pairs), _SAMPLE_SIZE)])
    different_share = (party_levels == Level.DIFFERENT).sum() / max(len(party_levels), 1)
    coincidence_count = different_share * len(pairs) * pairs.partition_count
    model = replace(
        model, has_rare_coincidences=bool(coincidence_count <= max(_MAX_COINCIDENCE_RATE * len(standardized), 1))
    )
    return model, EventScorer(model, standardized), pairs


def _has_direction_field(standardized: pl.DataFrame, roles: dict[str, Role]) -> bool:
    directions = list(load_words("directions"))
    return any(
        standardized[name].is_in(directions).sum() > 0.95 * len(standardized) and standardized[name].n_unique() > 1
        for name, role in roles.items()
        if role == Role.DISCRIMINATOR
    )


def _find_recurring_references(standardized: pl.DataFrame, roles: dict[str, Role]) -> pl.Series:
    recurrence_count = pl.max_horizontal(pl.col("date").n_unique(), pl.col("amount").n_unique())
    references = [
        standardized.select(value=pl.col(name), date=select_event_date(roles), amount=select_signed_amount(roles))
        .group_by("value")
        .agg(count=recurrence_count)
        .filter(pl.col("count") >= _MIN_RECURRENCE_COUNT)["value"]
        for name, role in roles.items()
        if role == Role.REFERENCE
    ]
    return pl.concat([pl.Series("value", dtype=pl.String), *references]).drop_nulls().unique().sort()


def _summarize_model(roles: dict[str, Role], config: MatcherConfig) -> ModelSummary:
    def list_fields(*expected_roles: Role) -> list[str]:
        return [name for name, role in roles.items() if role in expected_roles]

    dates, amounts = list_fields(Role.DATE), list_fields(Role.AMOUNT, Role.DEBIT)
    keys, notes = [[name] for name in list_fields(*CODE_ROLES)], []
    if dates and amounts:
        keys.insert(0, [" or ".join(dates), " or ".join(amounts)])
        if value_dates := list_fields(Role.VALUE_DATE):
            keys.append([" or ".join(value_dates), " or ".join(amounts)])
    else:
        notes.append("Events need a date and an amount. Give those fields the semantic types `date` and `number`.")
    return ModelSummary(
        [*([] if config.keys else keys), *map(describe_configured_key, list_configured_keys(config))],
        {name: MATCH_WEIGHTS[role] for name, role in roles.items()},
        {},
        notes,
    )
