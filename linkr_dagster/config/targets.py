"""A target: one of LinkR's tables, and the file or database table that it is delivered to."""

from pathlib import PurePath
from typing import Literal, Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Name, Settings, StringList
from linkr_dagster.config.connections import Destination
from linkr_dagster.config.mapping import ColumnMapping

FILE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xml", ".parquet", ".jsonl")
# A column of golden records that exists only where `columns` maps it: the entity that this one was merged into.
SUCCESSOR_COLUMN = "successor_id"


class TargetConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    active: bool = Field(True, description="Only an active target is delivered unasked.")
    matcher: Name | None = Field(None, description="Deliver one of this matcher's tables.")
    content: Literal["golden", "clusters", "changes", "links", "created"] = Field(
        "golden", description="Which of them."
    )
    source: Name | None = Field(None, description="Deliver this source's current records.")
    standardization: Name | None = Field(None, description="Deliver this standardized table.")
    file: str | None = Field(None, description="A path from the workspace. Its suffix gives the format.")
    database: Destination | None = Field(None, description="A table to deliver to, in place of a file.")
    mode: Literal["replace", "append", "upsert"] = Field(
        "replace",
        description="`replace` keeps a table of LinkR's own equal to the content. The others may write to yours.",
    )
    key: StringList = Field((), description="For upsert: the delivered columns that identify a row of the table.")
    columns: ColumnMapping = Field((), description="The columns to deliver. By default, all.")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if [self.matcher, self.source, self.standardization].count(None) != 2:
            raise ValueError("give exactly one of matcher, source and standardization")
        if (self.file is None) == (self.database is None):
            raise ValueError("give exactly one of file and database")
        if self.matcher is None and self.content != "golden":
            raise ValueError("content needs a matcher")
        if self.file is not None and PurePath(self.file).suffix.lower() not in FILE_SUFFIXES:
            raise ValueError(f"the file's name must end in one of {', '.join(FILE_SUFFIXES)}")
        if self.file is not None and self.mode != "replace":
            raise ValueError(f"`mode: {self.mode}` needs a database")
        if self.key and self.mode != "upsert":
            raise ValueError("key needs `mode: upsert`")
        return self
