"""A source: where records come from, and what identifies them."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Name, Settings, StringList
from linkr_dagster.config.connections import Selection
from linkr_dagster.config.mapping import ColumnMapping
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.errors import LinkrError

_EXTRACTION_SETTINGS = ("database", "matcher", "standardization", "asset")


class SourceConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    key: StringList = Field((), description="The columns that identify a record. With none, its content does.")
    mode: Literal["append", "snapshot"] | None = Field(
        None, description="Whether a later file adds to the earlier ones or replaces them. With a key: append."
    )
    max_deleted: float = Field(0.1, ge=0, le=1, description="A snapshot that deletes a greater share is held.")
    changed_at: str | None = Field(None, description="A column of times; the newest row of a key wins.")
    day_first: bool | None = Field(None, description="Settles `changed_at` values such as 03/04/2026.")
    deleted_flag: str | None = Field(None, description="A column in which true, yes, y, t, x or 1 deletes the key.")
    duplicate_free: bool = Field(False, description="No two records of this source describe the same thing.")
    read: ReadOptions = Field(default_factory=ReadOptions, description="Left empty, all is found from the file.")
    columns: ColumnMapping = Field((), description="The columns to take, with new names and types. By default, all.")
    expectations: StringList = Field((), description="Suites that check each arriving batch.")
    dataset: Name | None = Field(None, description="A group of sources that `linkr stage` takes in together.")
    database: Selection | None = Field(None, description="Read the records from a database, in place of files.")
    reconcile_hours: float = Field(
        24, ge=0, description="With changed_at: how often a database is read whole, which finds deleted rows."
    )
    schedule: str | None = Field(None, description="When to read the database: a cron expression, in UTC.")
    matcher: Name | None = Field(None, description="Take this matcher's golden records, in place of files.")
    standardization: Name | None = Field(None, description="Take this standardized table, in place of files.")
    asset: StringList = Field((), description="Take the frame of the Dagster asset with this key, in place of files.")

    @property
    def is_pulled(self) -> bool:
        """Whether LinkR extracts the records itself, rather than reading files from the inbox."""
        return bool(self.database or self.is_derived or self.asset)

    @property
    def is_derived(self) -> bool:
        return bool(self.matcher or self.standardization)

    @model_validator(mode="before")
    @classmethod
    def _apply_extraction_defaults(cls, raw_settings: Any) -> Any:
        if not isinstance(raw_settings, dict) or not any(raw_settings.get(setting) for setting in _EXTRACTION_SETTINGS):
            return raw_settings
        # A derived source needs no mass-deletion guard: the upstream source has applied its own.
        derived_defaults = (
            {"max_deleted": 1} if raw_settings.get("matcher") or raw_settings.get("standardization") else {}
        )
        return {
            "mode": "snapshot",
            **derived_defaults,
            **({"key": "entity_id"} if raw_settings.get("matcher") else {}),
            **raw_settings,
        }

    @model_validator(mode="after")
    def _check_single_origin(self) -> Self:
        if sum(map(bool, (self.database, self.matcher, self.standardization, self.asset))) > 1:
            raise ValueError(f"give at most one of {', '.join(_EXTRACTION_SETTINGS)}")
        if self.schedule is not None and self.database is None:
            raise ValueError("schedule needs a database. Other sources are taken in when they change")
        return self


def fold_name(name: str) -> str:
    """Return the key under which two configuration names collide.

    Some file systems ignore case, and Dagster's names have no hyphens.
    """
    return name.lower().replace("-", "_")


def validate_name(name: str) -> None:
    if name != sanitize_name(str(name)):
        raise LinkrError(
            t"the name {name!r} may hold only letters, digits, _ and -, 100 at most, "
            t"and may not start or end with _ or -."
        )


def sanitize_name(text: str) -> str:
    """Convert `text`, such as a file's stem, to a valid configuration name."""
    from anyascii import anyascii

    return re.sub(r"[^A-Za-z0-9_-]+", "_", anyascii(text)).strip("_-")[:100] or "records"
