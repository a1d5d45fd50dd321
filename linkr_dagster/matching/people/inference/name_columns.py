"""Which of several name columns name the record's own subject."""

from collections.abc import Sequence

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.people.inference.headers import (
    extract_qualifiers,
    find_party,
    find_personal_type,
    is_typed_by_header,
)
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii

NAME_TYPES = ("given_name", "middle_name", "family_name", "full_name")
# A main name, and the type that stands in for it where a table lacks it.
SUBSTITUTED_TYPES: tuple[tuple[SemanticType, SemanticType], ...] = (
    ("given_name", "nickname"),
    ("family_name", "former_family_name"),
)
_SAMPLE_SIZE = 2000
_MAX_SPARSE_SHARE = 0.8
# Qualifiers of the second of two family names.
_SECOND = frozenset({"2", "second", "segundo", "materno", "maternal"})


def is_alternative(column: pl.Series, others: Sequence[pl.Series]) -> bool:
    """Whether `column` is filled only where `others` are null, and so holds the same attribute in another form."""
    is_filled = column.is_not_null()
    return all((is_filled & other.is_not_null()).sum() <= 0.1 * min(column.count(), other.count()) for other in others)


def is_second_family_name(field: Field) -> bool:
    return (
        field.semantic_type == "family_name"
        and bool(extract_qualifiers(field.name) & _SECOND)
        and not find_party(field.name)
    )


def select_own_names(data: pl.DataFrame, fields: Sequence[Field]) -> tuple[Field, ...]:
    """Return the name fields of the subject, best first. The choice does not depend on the order of the columns."""
    candidates = [field for field in fields if field.semantic_type in NAME_TYPES and not is_second_family_name(field)]
    sample = data[sample_positions(len(data), _SAMPLE_SIZE)]

    def rank_column(field: Field) -> tuple[bool, bool, bool, int, bool, int, str]:
        # A name that many records lack, beside one that they have, is a further name or someone else's.
        is_sparse = any(
            sample[field.name].count() < _MAX_SPARSE_SHARE * sample[other.name].count()
            and not is_alternative(sample[field.name], [sample[other.name]])
            for other in candidates
        )
        is_headed = (
            is_typed_by_header(field) or (field.semantic_type, find_personal_type(field.name)) in SUBSTITUTED_TYPES
        )
        qualifier_count = len(extract_qualifiers(field.name)) if is_headed else 0
        distinct_count = sample[field.name].n_unique()
        is_full_name = field.semantic_type == "full_name"
        return (
            bool(find_party(field.name)),
            is_sparse,
            not is_headed,
            qualifier_count,
            is_full_name,
            -distinct_count,
            field.name,
        )

    selected: list[Field] = []
    for field in sorted(candidates, key=rank_column):
        if not selected or _names_same_person(sample, field, selected):
            selected.append(field)
    return tuple(selected)


def _names_same_person(sample: pl.DataFrame, field: Field, selected: Sequence[Field]) -> bool:
    column = sample[field.name]
    overlapping = [other for other in selected if not is_alternative(column, [sample[other.name]])]
    # `Owner Name` is another party's beside a customer's name, and the subject's in a source that has no other.
    if find_party(field.name) and any(not find_party(other.name) for other in overlapping):
        return False
    if any(other.semantic_type == field.semantic_type for other in overlapping):
        return False
    for other in overlapping:
        if (field.semantic_type == "full_name") != (other.semantic_type == "full_name") and "middle_name" not in (
            field.semantic_type,
            other.semantic_type,
        ):
            full_name, part = (
                (column, sample[other.name]) if field.semantic_type == "full_name" else (sample[other.name], column)
            )
            names = pl.DataFrame({"full": fold_to_ascii(full_name), "part": fold_to_ascii(part)})
            is_contained = names.select(pl.col("full").str.contains(pl.col("part"), literal=True)).to_series()
            # A given name may differ from the one in a whole name, but a relative has the same family name.
            if is_contained.sum() < 0.5 * is_contained.count():
                return False
    return True
