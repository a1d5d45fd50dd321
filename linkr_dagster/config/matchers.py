"""A matcher's settings: its sources, and the parameters that are configured rather than learned."""

from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from linkr_dagster.config.base import Name, Settings, StringList
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.linking import LinkConfig
from linkr_dagster.config.rules import KeyConfig, MustMatch, Rule
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.config.survivorship import GoldenRule, MasterRule, Protected

ScorerName = Literal["events", "people", "organisations", "text"]


class Thresholds(Settings):
    match: float | None = Field(None, gt=0, le=1, description="A pair that scores this or more is a match.")
    review: float | None = Field(None, gt=0, le=1, description="A pair below `match` but at this or more waits.")
    cut: float | None = Field(None, gt=0, le=1, description="Two groups join while their mean score holds this.")

    @model_validator(mode="after")
    def _check_threshold_order(self) -> Self:
        if self.match is not None and self.review is not None and self.review > self.match:
            raise ValueError("review must not be above match")
        return self


class MatcherConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    sources: tuple[Name, ...] = Field((), description="The sources whose records are matched together.")
    active: bool = Field(True, description="Sensors and schedules run only active matchers.")
    schedule: str | None = Field(None, description="A cron expression, in UTC.")
    align: dict[Name, dict[str, str]] = Field({}, description="For each source, the field that a column feeds.")
    fields: dict[str, SemanticType] = Field(
        {}, description="The semantic type of a field; inferred for those left out."
    )
    standardize: dict[str, StringList] = Field({}, description="Domains that a field's values pass through first.")
    scorer: ScorerName | None = Field(
        None, description="The kind of learned matcher. By default, by what the rows are."
    )
    template: Literal["person", "household", "organisation", "address", "product"] | None = Field(
        None, description="Ready-made rules, fitted to the fields by their semantic types."
    )
    rules: tuple[Rule, ...] = Field((), description="Tried in order. With none and no template, a matcher is learned.")
    keys: tuple[tuple[str, ...] | KeyConfig, ...] = Field((), description="Keys in place of the automatic ones.")
    extra_keys: tuple[tuple[str, ...] | KeyConfig, ...] = Field((), description="Keys beside the automatic ones.")
    max_pairs: int = Field(200_000_000, ge=1, description="A key that would make more pairs stops the run.")
    batch_size: int = Field(200_000, ge=1, description="How many pairs are scored at a time.")
    must_match: tuple[str | MustMatch, ...] = Field((), description="An entity never holds two disagreeing values.")
    non_repeat: StringList = Field((), description="Fields whose values appear at most once in an entity.")
    protected: Protected | None = Field(None, description="Records that stay master and never merge with one another.")
    link: LinkConfig | None = Field(None, description="Link records to a reference table.")
    grouping: Literal["cohesive", "connected", "around_master"] | None = Field(
        None, description="By default cohesive for a learned matcher, and connected for rules."
    )
    order: StringList = Field((), description="For around_master: the fields to take records by; `-field` descends.")
    master: tuple[MasterRule, ...] = Field((), description="Each rule breaks the ties of the one before.")
    golden: tuple[GoldenRule, ...] = Field((), description="How the golden record's values are chosen.")
    domains: dict[str, DomainConfig] = Field({}, description="Domains of this matcher alone.")
    dictionaries: dict[str, Dictionary] = Field({}, description="Dictionaries of this matcher alone.")
    thresholds: Thresholds = Field(default_factory=Thresholds, description="Left empty, they are learned.")
    auto_merge: bool = Field(True, description="When false, every match waits for review.")
    functions: SkipJsonSchema[str] = Field("", description="Set on loading: a digest of the user's module, if used.")

    @property
    def has_rules(self) -> bool:
        return bool(self.rules or self.template)
