"""The stored form of a `Field`."""

from typing import Annotated, Any

import pydantic

from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.fields import Field


class _FieldDocument(Settings):
    name: Annotated[str, stored_as("name")]
    semantic_type: Annotated[SemanticType, stored_as("meaning")]
    reason: Annotated[str, stored_as("reason")]
    day_first: Annotated[bool | None, stored_as("day_first")] = None
    day_first_by_source: Annotated[dict[str, bool], stored_as("day_first_by_source")] = {}  # noqa: RUF012
    family_name_first: Annotated[bool, stored_as("family_name_first")] = False
    m_is_female: Annotated[bool, stored_as("m_is_female")] = False


def _serialize_field(field: Field) -> dict[str, Any]:
    return _FieldDocument(
        name=field.name,
        semantic_type=field.semantic_type,
        reason=field.reason,
        day_first=field.day_first,
        day_first_by_source=field.day_first_by_source,
        family_name_first=field.family_name_first,
        m_is_female=field.m_is_female,
    ).model_dump()


def _deserialize_field(value: object) -> Field:
    if isinstance(value, Field):
        return value
    document = _FieldDocument.model_validate(value)
    return Field(
        document.name,
        document.semantic_type,
        document.reason,
        document.day_first,
        document.day_first_by_source,
        document.family_name_first,
        document.m_is_female,
    )


StoredField = Annotated[Field, pydantic.PlainValidator(_deserialize_field), pydantic.PlainSerializer(_serialize_field)]
