"""A standardized table: a source's records and the columns that are added to them."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from linkr_dagster.config.base import Name, Settings, StringList
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.mapping import ColumnType
from linkr_dagster.config.schemas import PREFIX


def _as_text(value: object) -> object:
    """Convert booleans and dates back to text: YAML parses `true` and `2024-01-31` as those types."""
    return str(value).lower() if isinstance(value, bool | date) else value


class AddedColumn(Settings):
    """One of `constant`, `field` and `fields` says where its values come from."""

    name: str = Field(min_length=1, description="The new column's name.")
    constant: Annotated[str | None, BeforeValidator(_as_text)] = Field(None, description="The value of every row.")
    field: str | None = Field(None, description="The source column to standardize.")
    fields: tuple[str, ...] = Field((), description="Two source columns to score against each other.")
    domain: StringList = Field((), description="Domains that values pass through, in order.")
    compare: str = Field("exact", description="The comparator that scores `fields`.")
    options: dict[str, Any] = Field({}, description="The comparator's options.")
    type: ColumnType | None = Field(None, description="By default text, and decimal for a score.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read 04/09/1966. By default, as the column's other dates show."
    )
    decimal_mark: Literal[".", ","] | None = Field(None, description="By default, as the column's numbers show.")

    @model_validator(mode="after")
    def _check_single_origin(self) -> Self:
        if (self.constant is not None) + (self.field is not None) + bool(self.fields) != 1:
            raise ValueError("give exactly one of constant, field and fields")
        if self.fields and len(self.fields) != 2:
            raise ValueError("fields must name two columns")
        if not self.fields and (self.compare != "exact" or self.options):
            raise ValueError("compare and options need two fields")
        if self.fields and self.type not in (None, "decimal"):
            raise ValueError("a score's type is decimal")
        if self.name.startswith(PREFIX):
            raise ValueError(f"a column's name may not start with {PREFIX}")
        return self

    @property
    def sources(self) -> tuple[str, ...]:
        return self.fields if self.field is None else (self.field,)

    @property
    def target_type(self) -> ColumnType:
        return self.type or ("decimal" if self.fields else "text")


class StandardizationConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    source: Name = Field(description="The source whose current records are standardized.")
    columns: tuple[AddedColumn, ...] = Field(min_length=1, description="The columns to add.")
    domains: dict[str, DomainConfig] = Field({}, description="Domains of this table alone.")
    dictionaries: dict[str, Dictionary] = Field({}, description="Dictionaries of this table alone.")

    @field_validator("columns")
    @classmethod
    def _check_unique_names(cls, columns: tuple[AddedColumn, ...]) -> tuple[AddedColumn, ...]:
        names = [column.name for column in columns]
        if duplicate_names := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two columns are named {duplicate_names[0]!r}")
        return columns
