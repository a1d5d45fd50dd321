"""The columns that describe another party than the record's subject: a relative, an adviser or a branch."""

from collections.abc import Sequence

from linkr_dagster.config.semantic_types import SURVIVORSHIP_GROUPS
from linkr_dagster.matching.people.inference.field_sampling import change_type
from linkr_dagster.matching.people.inference.headers import RELATIVE, extract_qualifiers, find_party
from linkr_dagster.matching.people.inference.name_columns import NAME_TYPES, is_second_family_name
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import normalize_header

_OTHER_PARTY = "it describes someone or something else"


def exclude_other_party(field: Field, fields: Sequence[Field], own_names: Sequence[Field]) -> Field:
    """A relative's email or phone is context. All else about another party is ignored."""
    if field.semantic_type == "ignore" or field in own_names or is_second_family_name(field):
        return field
    party = _find_party(field, fields, own_names)
    if party == RELATIVE and field.semantic_type in ("email", "phone"):
        return change_type(field, "context", "it belongs to a relative or a contact")
    has_own_street = any(other.semantic_type == "street" and not find_party(other.name) for other in fields)
    # A child's only address may be its parent's.
    if party == RELATIVE and field.semantic_type in SURVIVORSHIP_GROUPS["address"] and not has_own_street:
        return field
    return change_type(field, "ignore", _OTHER_PARTY) if party or field.semantic_type in NAME_TYPES else field


def _find_party(field: Field, fields: Sequence[Field], own_names: Sequence[Field]) -> str | None:
    own_qualifiers = frozenset[str]().union(*(extract_qualifiers(name.name) for name in own_names))
    qualifiers = extract_qualifiers(field.name) - own_qualifiers
    if (qualifiers or not own_names) and (party := find_party(field.name)):
        return party
    for other in fields:
        if other.semantic_type not in NAME_TYPES or other in own_names or is_second_family_name(other):
            continue
        # `Tutor Phone` belongs to whoever `Tutor Name` names, in any language. A number alone may only count phones,
        # so it must follow the same word, as in `Contact 2 Name` and `Contact 2 Phone`.
        other_qualifiers = extract_qualifiers(other.name) - own_qualifiers
        has_same_prefix = normalize_header(other.name).split("_")[0] == normalize_header(field.name).split("_")[0]
        if (
            other_qualifiers
            and other_qualifiers <= qualifiers
            and (has_same_prefix or not all(map(str.isdigit, other_qualifiers)))
        ):
            return RELATIVE
    return None
