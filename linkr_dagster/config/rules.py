"""Configured match rules and blocking keys, which replace learned ones."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Settings, StringList
from linkr_dagster.errors import LinkrError


class Agreement(Settings):
    """When two values of a `must_match` field agree, besides being equal."""

    domain: StringList = Field((), description="Domains to apply first.")
    dictionaries: StringList = Field((), description="Dictionaries whose synonyms agree.")
    phonetic: str | None = Field(None, description="A phonetic function whose sound-alikes agree.")


class MustMatch(Agreement):
    field: str = Field(description="The field to compare.")


class RuleField(Settings):
    field: str = Field(description="The field to compare.")
    compare: str = Field("exact", description="The comparator.")
    options: dict[str, Any] = Field({}, description="The comparator's options.")
    domain: StringList = Field((), description="Domains that values pass through first, in order.")
    weight: float = Field(100, ge=0, le=100, description="Its share in a weighted rule.")
    threshold: float | None = Field(None, ge=0, le=1, description="What it must reach in a per-field rule.")
    null_similar: bool = Field(False, description="Two blanks agree.")
    skip: bool = Field(False, description="Scored, but not used to find candidates.")
    non_repeat: bool = Field(False, description="A value appears at most once in an entity.")
    must_match: bool | Agreement = Field(False, description="An entity never holds two disagreeing values.")


class Rule(Settings):
    name: str = Field("", description="Shown as the reason for a match.")
    mode: Literal["weighted", "per_field"] = Field(
        "weighted", description="Weighted: the fields' mean score counts. Per field: each must reach its threshold."
    )
    threshold: float | None = Field(None, gt=0, le=1, description="A weighted mean at or above this is a match.")
    review: float | None = Field(None, gt=0, le=1, description="A pair below a match but at or above this waits.")
    fields: tuple[RuleField, ...] = Field(min_length=1, description="The fields to compare.")

    @model_validator(mode="after")
    def _check_weights_and_thresholds(self) -> Self:
        if not any(field.weight for field in self.fields):
            raise ValueError("at least one field must have a weight above 0")
        for field in self.fields:
            if self.mode == "weighted" and field.threshold is not None:
                raise ValueError(f"{field.field!r} has a threshold, which only a rule of `mode: per_field` reads")
            if (
                self.mode == "per_field"
                and field.compare != "exact"
                and (field.threshold, self.threshold) == (None, None)
            ):
                raise ValueError(f"{field.field!r} needs a threshold, since the rule is per_field")
        if self.mode == "per_field" and not any(map(self.get_field_threshold, self.fields)):
            raise ValueError("at least one field must have a threshold above 0, or every pair would match")
        if self.mode == "weighted" and (self.review or 0) > (self.threshold or 1):
            raise ValueError("review must not be above threshold")
        return self

    def get_field_threshold(self, field: RuleField) -> float:
        """Return the minimum score of `field` in a per-field rule."""
        return self.threshold or 1 if field.threshold is None else field.threshold


class KeyPart(Settings):
    field: str = Field(description="The field to compare.")
    prefix: int | None = Field(None, ge=1, description="Use only this many characters.")
    phonetic: str | None = Field(None, description="Use this phonetic function's code.")


class KeyConfig(Settings):
    """Candidates agree on all of `fields` or, with a `window`, lie near one another when sorted by them."""

    fields: tuple[str | KeyPart, ...] = Field(min_length=1, description="The fields to compare.")
    window: int | None = Field(None, ge=3, description="The odd width of a sorted neighbourhood.")
    largest_block: int | None = Field(
        None, ge=21, description="In a larger block, each record is compared only with the 20 that sort after it."
    )

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.window is not None and self.window % 2 == 0:
            raise ValueError("window must be odd: it reaches equally far on both sides of a value")
        if self.window is not None and self.largest_block is not None:
            raise ValueError("a key with a window takes no largest_block")
        return self

    @classmethod
    def from_setting(cls, key: tuple[str, ...] | KeyConfig) -> KeyConfig:
        """Convert the shorthand for a blocking key, a tuple of field names, to a `KeyConfig`."""
        if not key:
            raise LinkrError("keys: a key must name at least one field.")
        return key if isinstance(key, KeyConfig) else cls(fields=tuple(key))

    @property
    def components(self) -> list[KeyPart]:
        return [KeyPart(field=field) if isinstance(field, str) else field for field in self.fields]
