"""What a model for people learned, in the terms of the user's fields."""

import math
from collections.abc import Mapping

import polars as pl

from linkr_dagster.formatting import format_count
from linkr_dagster.matching.core.scorer import ModelSummary
from linkr_dagster.matching.people.attributes import GATE_ONLY, PRIORS, Attribute
from linkr_dagster.matching.people.comparing import EQUAL
from linkr_dagster.matching.people.parameters import Parameters
from linkr_dagster.matching.people.records import Records

# Above this many expected lookalikes for each record, the table cannot tell namesakes apart.
_MAX_LOOKALIKES_PER_RECORD = 0.05


def summarize_model(
    parameters: Parameters,
    records: Records,
    placeholders: Mapping[Attribute, Mapping[str, int]],
    standardized: pl.DataFrame,
) -> ModelSummary:
    field_placeholders: dict[str, dict[str, int]] = {}
    for attribute, counts in placeholders.items():
        names = parameters.profile.list_fields(attribute) if counts else []
        for name in names:
            values = standardized[name]
            attribute_counts = (
                counts
                if len(names) == 1
                else dict(values.filter(values.is_in(list(counts))).value_counts().iter_rows())
            )
            field_placeholders.setdefault(name, {}).update(
                {value: attribute_counts[value] for value in counts if value in attribute_counts}
            )
    return ModelSummary(
        blocking_keys=parameters.blocking.describe_keys(),
        weights=_compute_field_weights(parameters),
        placeholders={name: counts for name, counts in field_placeholders.items() if counts},
        notes=_write_notes(parameters, records),
    )


def _compute_field_weights(parameters: Parameters) -> dict[str, tuple[float, float]]:
    """A field has the weights of its main attribute. A whole name has their sum for agreement, else the mildest."""
    weights: dict[str, tuple[float, float]] = {}
    profile = parameters.profile
    for attribute in (attribute for attribute in profile.attributes if attribute not in GATE_ONLY):
        fitted = parameters.weights.attributes[attribute]
        agreement = math.log2(
            fitted.change_probability + fitted.m_probabilities[EQUAL] / parameters.u_probabilities[attribute].equal
        )
        for name in profile.list_main_fields(attribute):
            total, mildest = weights.get(name, (0, -math.inf))
            weights[name] = round(total + agreement, 2), round(max(mildest, math.log2(fitted.change_probability)), 2)
    return weights


def _write_notes(parameters: Parameters, records: Records) -> list[str]:
    if not any(PRIORS[attribute].is_identifying for attribute in records.columns):
        return [
            "No column can tell one record from another (a name, a birth date, an address), so nothing was matched."
        ]
    notes = [
        f"{format_count(count, 'value')} of {parameters.profile.get_label(attribute)} belonged to too many "
        "people, as an "
        "office's does, and counted only as context."
        for attribute, column in records.columns.items()
        if (count := int((column.counts < 0).sum()))
    ]
    compared = (name for name in records.columns if name not in (Attribute.BIRTH_MONTH, *GATE_ONLY))
    lookalike_count = records.record_count * math.prod(parameters.u_probabilities[name].equal for name in compared)
    if parameters.switches.has_only_names or lookalike_count > _MAX_LOOKALIKES_PER_RECORD:
        notes.append(
            "The columns hold too little evidence to tell namesakes apart, so check the matches. "
            "A birth date, an address, an email or a phone would help."
        )
    return notes
