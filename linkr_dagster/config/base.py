"""The base model and the field types that all configuration models share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

# Names end up in paths, in `SOURCE:ID` references and in Dagster's asset and job names.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$", max_length=100)]
# A list of strings. A single string is accepted as a list of one.
StringList = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda value: (value,) if isinstance(value, str) else value, json_schema_input_type=str | list[str | float]
    ),
]


def stored_as(json_key: str) -> Any:
    """Return `Annotated` metadata that fixes a field's JSON key, so that renaming the field keeps stored data valid.

    It also applies to the fields of a plain dataclass that is nested in a pydantic model.
    """
    return Field(alias=json_key)


class Settings(BaseModel):
    """An immutable model that rejects unknown keys. Validators are built on first use, to reduce start-up time.

    A field with an alias is serialized under the alias and accepted under either name, so that a stored format
    survives the renaming of its fields. YAML settings have no aliases: their field names are their keys.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )
