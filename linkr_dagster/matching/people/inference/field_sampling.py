"""What the steps that infer a field's semantic type share: a sample of its values, and changing the type."""

from dataclasses import replace

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.sampling import sample_values
from linkr_dagster.standardize.values import fold_to_ascii

_SAMPLE_SIZE = 500
NO_ROLE = "it is not an attribute of a person"
FROM_VALUES, FROM_HEADER = "from its values", "from its values and header"


def sample_folded_values(data: pl.DataFrame, field: Field) -> pl.Series:
    return fold_to_ascii(sample_values(data[field.name], _SAMPLE_SIZE))


def compute_share(flags: pl.Series) -> float:
    return float(flags.sum()) / max(len(flags), 1)


def change_type(field: Field, semantic_type: SemanticType, reason: str) -> Field:
    return replace(field, semantic_type=semantic_type, reason=reason)
