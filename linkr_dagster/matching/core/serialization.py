"""The stored form of a model: JSON values, validated by a schema whose keys are explicit, and named tables."""

from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict

type SerializedModel = tuple[dict[str, Any], dict[str, pl.DataFrame]]


class StoredValues(BaseModel):
    """The base of each model's JSON schema. Unknown keys are ignored, because the registry adds `scoring_version`."""

    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True, ser_json_inf_nan="constants"
    )

    def to_json_values(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)
