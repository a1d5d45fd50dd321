"""Choosing, renaming and typing columns."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from linkr_dagster.config.base import Settings
from linkr_dagster.config.schemas import PREFIX

ColumnType = Literal["text", "integer", "decimal", "date", "boolean"]


class Mapped(Settings):
    name: str = Field(min_length=1, description="The name that the column gets.")
    column: str | None = Field(None, description="The column that it comes from. By default, the one of that name.")
    type: ColumnType | None = Field(None, description="By default, it is left as it is.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read 04/09/1966. By default, as the column's other dates show."
    )
    decimal_mark: Literal[".", ","] | None = Field(None, description="By default, as the column's numbers show.")


def _check_column_names(columns: tuple[Mapped, ...]) -> tuple[Mapped, ...]:
    names = [column.name for column in columns]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two columns are named {name!r}")
        if name.startswith(PREFIX):
            raise ValueError(f"a column's name may not start with {PREFIX}")
    return columns


_NameShorthand = BeforeValidator(
    lambda value: {"name": value} if isinstance(value, str) else value, json_schema_input_type=str | Mapped
)
ColumnMapping = Annotated[tuple[Annotated[Mapped, _NameShorthand], ...], AfterValidator(_check_column_names)]
