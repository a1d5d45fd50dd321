"""Survivorship rules: the selection of masters and golden values."""

from typing import Literal, Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Name, Settings, StringList


class MasterRule(Settings):
    rule: Literal["most_complete", "newest", "oldest", "highest", "lowest", "source_priority"] = Field(
        description="Which record becomes the master."
    )
    field: str | None = Field(None, description="For newest and oldest, by default the sources' changed-at column.")
    sources: tuple[Name, ...] = Field((), description="For source_priority: the best first.")

    @model_validator(mode="after")
    def _check_rule_options(self) -> Self:
        if self.rule in ("highest", "lowest") and not self.field:
            raise ValueError(f"{self.rule} needs a `field`")
        if self.rule in ("most_complete", "source_priority") and self.field:
            raise ValueError(f"{self.rule} takes no `field`")
        if (self.rule == "source_priority") != bool(self.sources):
            raise ValueError("source_priority needs `sources`, and no other rule takes them")
        return self


class GoldenRule(Settings):
    fields: StringList = Field((), description="The columns, which travel together. Left out: every other column.")
    strategy: str = Field("fill_blanks", description="How a value is chosen among the entity's records.")
    by: str | None = Field(None, description="For newest: a column of times, by default the changed-at column.")
    sources: tuple[Name, ...] = Field((), description="For source_priority: the best first.")
    separator: str = Field("; ", description="For all_values.")

    @model_validator(mode="after")
    def _check_rule_options(self) -> Self:
        if (self.strategy == "source_priority") != bool(self.sources):
            raise ValueError("source_priority needs `sources`, and no other strategy takes them")
        if self.by and self.strategy != "newest":
            raise ValueError("only newest takes `by`")
        return self


class Protected(Settings):
    """Records that stay master, keep their values and never merge with one another."""

    sources: tuple[Name, ...] = Field((), description="All records of these sources.")
    where: dict[str, StringList] = Field({}, description="Records in which a field holds one of these values.")
