"""Compare two columns of different sources by their headers and values."""

from enum import IntEnum
from typing import NamedTuple

from linkr_dagster.matching.columns.headers import GENERIC_TYPES
from linkr_dagster.matching.columns.overlap import measure_overlap
from linkr_dagster.matching.columns.profiles import DATE_TYPES, ColumnProfile
from linkr_dagster.standardize.flags import parse_flags

# Fewer values than this can all be typing errors, so they do not overrule equal headers.
_MIN_VALUE_COUNT = 3
# Inference gives one of these types to any number of the right length.
_NUMERIC_TYPES = {"postcode", "street_number", "phone"}


class Evidence(IntEnum):
    NONE = 0
    SHARED_VALUES = 1
    SAME_TYPE = 2
    SYNONYMS = 3
    SAME_NAME = 4


class Similarity(NamedTuple):
    """Ordered by `evidence`, then by `tie_breakers`."""

    evidence: Evidence
    tie_breakers: tuple[float, ...] = ()


NO_SIMILARITY = Similarity(Evidence.NONE)


def compare_names(left: ColumnProfile, right: ColumnProfile) -> Similarity:
    """Equal headers suffice, unless the values have different types."""
    if left.header.normalized_name != right.header.normalized_name or are_conflicting(left, right):
        return NO_SIMILARITY
    if left.header.position is not None and (left.value_type == "flag" or left.semantic_type != right.semantic_type):
        return NO_SIMILARITY
    return Similarity(Evidence.SAME_NAME, (left.name == right.name,))


def compare_contents(left: ColumnProfile, right: ColumnProfile) -> Similarity:
    """Compare columns that their names do not align."""
    if are_conflicting(left, right):
        return NO_SIMILARITY
    if "flag" in (left.value_type, right.value_type):
        # Without a conflict, the definitions are equal. A column number defines nothing.
        return Similarity(Evidence.SYNONYMS) if left.header.position is None else NO_SIMILARITY
    if left.header.terms and left.header.terms == right.header.terms:
        return Similarity(Evidence.SYNONYMS)
    if _have_same_specific_type(left, right):
        has_same_qualifiers = left.header.weak_qualifiers == right.header.weak_qualifiers
        if left.header.position is not None or right.header.position is not None:
            return Similarity(Evidence.SAME_TYPE, (has_same_qualifiers, measure_overlap(left, right)))
        return Similarity(Evidence.SAME_TYPE, (has_same_qualifiers, -len(left.header.terms ^ right.header.terms)))
    overlap = measure_overlap(left, right)
    return Similarity(Evidence.SHARED_VALUES, (overlap,)) if overlap else NO_SIMILARITY


def are_conflicting(left: ColumnProfile, right: ColumnProfile) -> bool:
    """Test whether the columns must not feed one field, whatever else they have in common."""
    if left.header.normalized_name == right.header.normalized_name:
        return _have_different_value_types(left, right) and not _could_be_one_type(left, right)
    if _have_different_value_types(left, right):
        return True
    if "flag" in (left.value_type, right.value_type):
        return left.flag_definition != right.flag_definition
    if left.header.terms != right.header.terms and not left.header.is_compatible_with(right.header):
        return True
    return _have_different_semantic_types(left, right)


def _have_different_value_types(left: ColumnProfile, right: ColumnProfile) -> bool:
    value_types = {left.value_type, right.value_type}
    if len(value_types) == 1 or "null" in value_types:
        return False
    return bool(value_types & {"flag", "email"}) or value_types == {"numeric", "alphabetic"}


def _could_be_one_type(left: ColumnProfile, right: ColumnProfile) -> bool:
    """Test whether a small or dirty sample explains why columns with equal headers differ in value type."""
    columns = {left.value_type: left, right.value_type: right}
    if columns.keys() == {"flag", "email"}:
        return False
    if min(len(left.sample), len(right.sample)) < _MIN_VALUE_COUNT:
        return True
    if "email" in columns:
        return all(column.compute_share("@") for column in (left, right))
    if "flag" in columns:
        # Counts that happen to be 0 or 1, or yes and no beside a third answer.
        are_counts = all(column.compute_share("^[0-9.]+$") == 1 for column in (left, right))
        return are_counts or all(parse_flags(column.sample).count() for column in (left, right))
    return False


def _have_different_semantic_types(left: ColumnProfile, right: ColumnProfile) -> bool:
    if "null" in (left.value_type, right.value_type):
        return False
    if (left.semantic_type in DATE_TYPES) != (right.semantic_type in DATE_TYPES):
        return True
    return left.semantic_type != right.semantic_type and _is_type_reliable(left) and _is_type_reliable(right)


def _is_type_reliable(column: ColumnProfile) -> bool:
    if column.semantic_type in _NUMERIC_TYPES and column.header.position is None:
        return column.header.semantic_type == column.semantic_type
    return column.semantic_type not in GENERIC_TYPES


def _have_same_specific_type(left: ColumnProfile, right: ColumnProfile) -> bool:
    """An unknown header may name another party, so its column's type is not enough. An absent header names none."""
    if left.header.semantic_type and left.header.semantic_type == right.header.semantic_type:
        # `Name` also heads organisations and products, which must not be aligned with a contact's name.
        return left.header.semantic_type != "full_name" or left.semantic_type == right.semantic_type
    return left.semantic_type == right.semantic_type and all(
        _is_type_reliable(column) and (column.header.semantic_type or column.header.position is not None)
        for column in (left, right)
    )
