"""Fingerprints: normalized combinations of values that identify a person, whatever the columns are called.

Hashes of fingerprints are stored and cannot be recomputed, so their format must not change.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.placeholders import is_placeholder
from linkr_dagster.standardize.values import STANDARDIZERS, map_distinct, move_family_name_last, standardize_values

type SemanticTypes = Mapping[str, SemanticType]

_NAME_TYPES = ("given_name", "family_name", "full_name", "name_suffix", "organisation_name")
_DETAIL_TYPES: tuple[SemanticType, ...] = ("birth_date", "phone", "street", "email", "identity_number")
FINGERPRINT_TYPES = frozenset({*_NAME_TYPES, *_DETAIL_TYPES, "street_number"})

# The values that identify a person without a name. A shorter number may be another system's serial number.
_IDENTIFIER_PATTERNS: dict[SemanticType, str] = {"email": ".@.", "identity_number": "^.{9,}$"}
_SUFFIX_PATTERN = " (?:jr|sr|ii|iii|iv)$"
_MIN_PHONE_LENGTH = 6
_UNIT_PREFIX = re.compile(r"^(?:apt|apartment|flat|unit|ste|suite) \w+,? ")


@dataclass(frozen=True)
class Person:
    """The normalized identifying values of one row."""

    # The sorted words of the name, and the same without middle names.
    name: str | None
    short_name: str | None
    # Values that identify only together with a name, each prefixed by its semantic type.
    details: frozenset[str]
    identifiers: frozenset[str]

    def build_fingerprints(self) -> dict[str, str]:
        """Return the fingerprints to store, each with its anchor: the value of `list_anchors` that finds its rows."""
        fingerprints = {identifier: identifier for identifier in self.identifiers}
        if self.short_name:
            for detail in self.details:
                fingerprints[f"full|{self.name}|{detail}"] = self.short_name
                fingerprints[f"short|{self.short_name}|{detail}"] = self.short_name
        return fingerprints

    def iter_probes(self) -> Iterator[str]:
        """Yield the fingerprints to look up.

        Either side may omit middle names, but two short names are never compared: Wei Ming Tan is not Wei Ling Tan.
        """
        yield from self.identifiers
        for detail in self.details if self.name else ():
            yield f"full|{self.name}|{detail}"
            yield f"short|{self.name}|{detail}" if self.name == self.short_name else f"full|{self.short_name}|{detail}"


def list_anchors(data: pl.DataFrame, semantic_types: SemanticTypes) -> list[pl.Series]:
    """Return the short names and the identifiers. Rows with a common fingerprint agree in one of these."""
    return [_shorten_names(_standardize_names(data, semantic_types)), *list_identifiers(data, semantic_types)]


def list_identifiers(data: pl.DataFrame, semantic_types: SemanticTypes) -> list[pl.Series]:
    """Return a series for each column of email addresses or identity numbers, prefixed by its semantic type."""
    return [
        f"{semantic_type}:" + values.set(~values.str.contains(pattern).fill_null(False), None)
        for semantic_type, pattern in _IDENTIFIER_PATTERNS.items()
        for values in _standardize_columns(data, semantic_types, semantic_type)
    ]


def extract_people(data: pl.DataFrame, semantic_types: SemanticTypes) -> list[Person]:
    """Return a `Person` for each row. This is not vectorized, so select the rows by their anchors first."""
    if data.is_empty():
        return []
    names = _standardize_names(data, semantic_types)
    street_numbers = _standardize_first_column(data, semantic_types, "street_number").to_list()
    identifier_columns = [values.to_list() for values in list_identifiers(data, semantic_types)]
    detail_columns = [
        (semantic_type, values.to_list())
        for semantic_type in _DETAIL_TYPES
        for values in _standardize_columns(data, semantic_types, semantic_type)
    ]
    return [
        Person(
            _sort_name(name) if short_name else None,
            short_name and _sort_name(short_name),
            frozenset(
                f"{semantic_type}:{detail}"
                for semantic_type, values in detail_columns
                if values[index] and (detail := _normalize_detail(semantic_type, values[index], street_numbers[index]))
            ),
            frozenset(values[index] for values in identifier_columns if values[index]),
        )
        for index, (name, short_name) in enumerate(zip(names, _shorten_names(names), strict=True))
    ]


def _sort_name(name: str) -> str:
    return " ".join(sorted(name.split()))


def _normalize_dates(dates: pl.Series) -> pl.Series:
    """Sort the components, because sources differ in the order of day and month. An incomplete date becomes null."""
    components = dates.str.extract_all("[0-9]+")
    return components.list.sort().list.join("-").set((components.list.len() != 3).fill_null(False), None)


def _normalize_detail(semantic_type: SemanticType, value: str, street_number: str | None) -> str | None:
    if semantic_type == "street":
        # Sources differ in the position of the house number, and in what follows the street after a comma.
        street = re.sub(r"^(\w+),", r"\1", _UNIT_PREFIX.sub("", value)).partition(",")[0]
        return " ".join(sorted({*street.split(), *filter(None, [street_number])}))
    return None if semantic_type == "phone" and len(value) < _MIN_PHONE_LENGTH else value


def _standardize_names(data: pl.DataFrame, semantic_types: SemanticTypes) -> pl.Series:
    """Return each row's name without middle initials.

    A lone given or family name identifies nobody. It is completed by the birth date, or else is null.
    """
    get_column = partial(_standardize_first_column, data, semantic_types)
    if not {"given_name", "family_name", "full_name"} & {semantic_types.get(name) for name in data.columns}:
        # Repeated as one word, so that no word is dropped as a middle name.
        organisation = get_column("organisation_name").str.replace_all(" ", "")
        return organisation + " " + organisation
    given_names, family_names, full_names = map(get_column, ("given_name", "family_name", "full_name"))
    has_several_words = full_names.str.contains(" ", literal=True).fill_null(False)
    names = (given_names + " " + family_names).fill_null(full_names.set(~has_several_words, None))
    if len(indices := names.is_null().arg_true()):
        birth_dates = _standardize_first_column(data[indices], semantic_types, "birth_date")
        lone_names = family_names.fill_null(given_names).fill_null(full_names).gather(indices)
        names = names.scatter(indices, lone_names + " " + birth_dates)
    return names.str.replace_all("(?: [a-z])+ ", " ") + (" " + get_column("name_suffix")).fill_null("")


def _shorten_names(names: pl.Series) -> pl.Series:
    """Return the first and last word and any generational suffix, sorted. The suffix tells a son from his father."""
    name = pl.col("name")
    words = name.str.replace(_SUFFIX_PATTERN, "").str.split(" ")
    suffix = name.str.extract(_SUFFIX_PATTERN, 0).str.strip_chars()
    short_name = pl.concat_list(words.list.first(), words.list.last(), suffix).list.sort().list.join(" ")
    return map_distinct(names, lambda values: values.to_frame("name").select(short_name.replace("", None)).to_series())


def _standardize_first_column(
    data: pl.DataFrame, semantic_types: SemanticTypes, semantic_type: SemanticType
) -> pl.Series:
    nulls = pl.repeat(None, len(data), dtype=pl.String, eager=True)
    return next(_standardize_columns(data, semantic_types, semantic_type), nulls)


def _standardize_columns(
    data: pl.DataFrame, semantic_types: SemanticTypes, semantic_type: SemanticType
) -> Iterator[pl.Series]:
    """Yield the standardized columns of `semantic_type`, with null for placeholders."""

    def standardize_column(raw_values: pl.Series) -> pl.Series:
        ordered_values = move_family_name_last(raw_values) if semantic_type == "full_name" else raw_values
        values = standardize_values(ordered_values, STANDARDIZERS[semantic_type])
        values = values.set(is_placeholder(values, semantic_type).fill_null(False), None)
        return _normalize_dates(values) if semantic_type == "birth_date" else values

    for name in data.columns:
        if semantic_types.get(name) == semantic_type and data[name].count():
            yield map_distinct(data[name], standardize_column)
