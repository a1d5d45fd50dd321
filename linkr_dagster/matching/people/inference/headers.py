"""What the headers of a table of people say beyond a semantic type: whose value a column holds."""

import re
from collections.abc import Iterable
from functools import cache

from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import compile_header_patterns, infer_header_type, normalize_header

STAFF, RELATIVE = "staff", "relative"
# Words that say nothing about whose value a column holds, or about which of a person's addresses it is part of.
_GENERIC_WORDS = frozenset(
    {"name", "names", "s", "c", "of", "de", "do", "da", "du", "primary", "value", "code", "line"}
)


@cache
def find_party(header: str) -> str | None:
    """Return `STAFF` or `RELATIVE` if `header` names another party than the record's subject."""
    return _find_label(header, (RELATIVE, STAFF))


@cache
def find_personal_type(header: str) -> str | None:
    """Return the semantic type that `header` names, among those that only the scorer for people tells apart."""
    labels = (label for label, _ in compile_header_patterns("person_headers") if label not in (STAFF, RELATIVE))
    return _find_label(header, labels)


def is_typed_by_header(field: Field) -> bool:
    return field.semantic_type in (infer_header_type(field.name), find_personal_type(field.name))


@cache
def extract_qualifiers(header: str) -> frozenset[str]:
    """Return the words of `header` that name no semantic type: `Emergency Contact 2 Phone` gives emergency and 2."""
    text = normalize_header(header)
    for list_name in ("person_headers", "headers"):
        for label, pattern in compile_header_patterns(list_name):
            if label not in (STAFF, RELATIVE):
                text = pattern.sub(lambda match: "_".join(["", *re.findall("[0-9]", match[0]), ""]), text)
    return frozenset(re.findall("[a-z]+|[0-9]+", text)) - _GENERIC_WORDS


def _find_label(header: str, labels: Iterable[str]) -> str | None:
    text, expected_labels = normalize_header(header), set(labels)
    patterns = compile_header_patterns("person_headers")
    return next((label for label, pattern in patterns if label in expected_labels and pattern.search(text)), None)
