"""A profile of a source or of a database table."""

from typing import Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Name, Settings
from linkr_dagster.config.connections import Destination, Selection


class ProfileConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    source: Name | None = Field(None, description="Profile this source's current records.")
    database: Selection | None = Field(None, description="Profile a table, view or query, without staging it.")
    log: Destination | None = Field(None, description="A table that gains a row each time the profile is made.")
    summary: Destination | None = Field(None, description="A table that gains a row for each column each time.")

    @model_validator(mode="after")
    def _require_source_or_database(self) -> Self:
        if (self.source is None) == (self.database is None):
            raise ValueError("give exactly one of source and database")
        return self
