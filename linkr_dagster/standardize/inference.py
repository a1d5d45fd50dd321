"""Semantic type inference: from a column's values, then from its header, then from the adjacent columns."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import cast

import polars as pl

from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize import dates
from linkr_dagster.standardize.sampling import sample_values
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.vocabularies import load_countries, load_given_names, load_regions
from linkr_dagster.standardize.wordlists import build_word_pattern, load_lines, load_words

SAMPLE_SIZE = 600
UNIT_PATTERN = "^(?:apt|apartment|unit|flat|suite|ste|#)[ .#0-9]"
_NAME_TYPES: tuple[SemanticType, ...] = ("given_name", "middle_name", "family_name", "full_name")
_ALPHABETIC_TYPES: tuple[SemanticType, ...] = (*_NAME_TYPES, "city", "country")
_NAME_TESTS: tuple[tuple[SemanticType, str], ...] = (("given_name", "given"), ("family_name", "family"))
_NUMERIC_TYPES: tuple[SemanticType, ...] = ("phone", "street_number", "birth_date", "date", "number")


@dataclass(frozen=True)
class _ColumnProfile:
    """Statistics of a column's sample. `shares` maps each test to the fraction of values that pass it, or to a mean."""

    header_type: SemanticType | None
    sample_size: int
    distinct_count: int
    median_year: float
    shares: dict[str, float]

    def get_weighted_share(self, test: str) -> float:
        """Return the share for `test`, discounted if the column has few distinct values."""
        return self.shares[test] * min(self.distinct_count, 50)


def normalize_header(header: str) -> str:
    """`PrimaryFirstName` and `primary first-name` both give `primary_first_name`."""
    from anyascii import anyascii

    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", anyascii(header))
    return "_".join(re.findall("[a-z0-9]+", separated.lower()))


@cache
def compile_header_patterns(list_name: str) -> list[tuple[str, re.Pattern[str]]]:
    """Return the label and the pattern of each line of a word list in the format of `headers.txt`."""
    return [
        (label, re.compile(f"(?:^|_)(?:{'|'.join(patterns).replace('_', '_?')})[0-9]?(?:_|$)"))
        for label, *patterns in load_lines(list_name)
    ]


@lru_cache(maxsize=4096)
def infer_header_type(header: str) -> SemanticType | None:
    normalized = normalize_header(header)
    labels = (label for label, pattern in compile_header_patterns("headers") if pattern.search(normalized))
    return cast(SemanticType | None, next(labels, None))


@cache
def _build_value_tests() -> dict[str, pl.Expr]:
    value, letters, first_word, last_word = pl.col("value"), pl.col("letters"), pl.col("first"), pl.col("last")
    given_names, family_names = load_given_names(), load_words("family_names")
    digit_count = value.str.count_matches("[0-9]")
    is_multi_word = value.str.contains("[a-z][ ,.]+[a-z]")
    foreign_street = r"(?:strasse|str\.?|weg|platz|gasse|straat|laan|gatan|vej) [0-9]|\b(?:rue|calle|rua|via|avenida) "
    patterns = {
        "email": r"[^@ ]@[^@ ]+\.[a-z]",
        "ssn": "^[0-9]{3}-[0-9]{2}-[0-9]{4}$",
        "iban": "^[a-z]{2}[0-9]{2}(?: ?[a-z0-9]{4}){3,7}(?: ?[a-z0-9]{1,3})?$",
        "postcode": "^(?:[a-z]{1,2}[0-9][a-z0-9]? ?[0-9][a-z]{2}|[a-z][0-9][a-z] ?[0-9][a-z][0-9]|[0-9]{4} ?[a-z]{2}"
        "|[0-9]{5}-[0-9]{4})$",
        "four_digits": "^[0-9]{4}$",
        "five_digits": "^[0-9]{5}$",
        "year": "^(?:1[89]|20)[0-9]{2}$",
        "small_number": "^[0-9]{1,5}[a-z]?$",
        "number": "^[-+$]?[0-9][0-9,]*(?:[.][0-9]+)?$",
        "decimal": "[.]",
        "rate": "^[0-9]{1,2}(?:[.,][0-9]{1,3})? ?%?$",
        "street": f"[a-z] {build_word_pattern('street_types')}(?:[ .,]|$)|{foreign_street}",
        "numbered": "^[0-9]+[a-z]?,? [a-z0-9]*[a-z]{2}|^[nsew] ",
        "unit": UNIT_PATTERN,
        "has_digit": "[0-9]",
        "has_letter": "[a-z]",
        "initial": "^[a-z][.]?$",
        "town": "(?:ville|burg|town|borough|field|ford|port| city| falls| springs| beach| heights| park)$",
    }
    return {name: value.str.contains(pattern) for name, pattern in patterns.items()} | {
        "date": pl.col("year").is_not_null(),
        "phone": value.str.contains("^[+(]?[0-9][-0-9 ()./]+(?:(?:x|ext)[. ]*[0-9]+)?$")
        & digit_count.is_between(10, 18),
        "code": value.str.contains("^[-a-z0-9_./]{6,}$") & (digit_count >= 4),
        "multi_word": is_multi_word,
        "word_count": value.str.count_matches("[^ ]+"),
        "boolean": letters.is_in(load_words("booleans")),
        "sex": letters.is_in(load_words("sexes")),
        "suffix": letters.is_in(load_words("suffixes")),
        "title": letters.is_in(load_words("titles")),
        "given": first_word.is_in(given_names) & (first_word.str.len_bytes() > 2),
        "family": last_word.is_in(family_names),
        "person": is_multi_word
        & (first_word.is_in(given_names) | last_word.is_in(given_names) | last_word.is_in(family_names))
        & (digit_count == 0),
        "city": letters.is_in(load_words("cities")),
        "region": letters.is_in(load_regions()),
        "country": letters.is_in(load_countries()),
    }


def _profile_columns(data: pl.DataFrame) -> dict[str, _ColumnProfile]:
    """Profile all columns in one stacked frame, because compiling the tests costs more than running them."""
    samples = [sample_values(data[name], SAMPLE_SIZE).cast(pl.String) for name in list_user_columns(data)]
    if not any(len(sample) for sample in samples):
        return {}
    stacked = pl.concat(sample.to_frame("value").with_columns(column=pl.lit(sample.name)) for sample in samples)
    value = fold_to_ascii(stacked["value"]).str.head(120)
    standardized_dates = dates.standardize_date(value, day_first=False)
    is_plausible_date = standardized_dates.str.contains("^(?:1[5-9]|20)[0-9]{2}-(?:0[0-9]|1[0-2])-[0-3][0-9]$")
    # A full name in these scripts transliterates to one word, which may equal a given name: 李丽 gives `lili`.
    is_syllabic = stacked["value"].str.contains(r"[\p{Han}\p{Hangul}]")
    test_results = stacked.with_columns(
        value=value,
        letters=value.str.replace_all("[^a-z0-9]+", ""),
        first=pl.when(~is_syllabic).then(value.str.extract(f"^(?:{build_word_pattern('titles')}[. ]+)?([a-z]+)")),
        last=value.str.extract("([a-z]+)[^a-z]*$"),
        year=pl.when(is_plausible_date).then(standardized_dates.str.head(4).cast(pl.Int32, strict=False)),
    ).select("column", "value", median_year="year", **_build_value_tests())
    summary = test_results.group_by("column").agg(
        pl.col(*_build_value_tests()).fill_null(0).mean(),
        pl.col("median_year").median().fill_null(0),
        sample_size=pl.len(),
        distinct_count=pl.col("value").n_unique(),
    )
    return {
        (name := row.pop("column")): _ColumnProfile(
            infer_header_type(name), row.pop("sample_size"), row.pop("distinct_count"), row.pop("median_year"), row
        )
        for row in summary.iter_rows(named=True)
    }


def _infer_conclusive_type(profile: _ColumnProfile) -> SemanticType | None:
    """Return the type that the values establish regardless of the header, or None."""
    shares, header_type = profile.shares, profile.header_type
    if shares["email"] > 0.5:
        return "email"
    if shares["date"] > 0.6 and header_type not in ("identity_number", "phone"):
        return "birth_date" if header_type == "birth_date" else "date"
    if shares["sex"] > 0.8 and header_type not in _NAME_TYPES:
        return "sex"
    if shares["suffix"] > 0.6:
        return "name_suffix"
    if shares["title"] > 0.6:
        return "category"
    if shares["ssn"] > 0.6:
        return "identity_number"
    if shares["iban"] > 0.6 and header_type != "identity_number":
        return "bank"
    if shares["street"] > 0.4 and shares["numbered"] > 0.4:
        return "street"
    if (
        header_type in ("full_name", "given_name", "family_name")
        and profile.distinct_count >= 50
        and shares["multi_word"] < 0.3
    ):
        if shares["given"] > 0.5 and shares["family"] < 0.05:
            return "given_name"
        if shares["family"] > 0.2 and shares["given"] < 0.15:
            return "family_name"
    return None


def _infer_from_header(profile: _ColumnProfile) -> SemanticType | None:
    """Return the header's type, unless the values contradict it."""
    shares, header_type = profile.shares, profile.header_type
    if (header_type in _ALPHABETIC_TYPES and shares["has_letter"] < 0.5) or (
        header_type in _NUMERIC_TYPES and shares["has_digit"] < 0.5
    ):
        return None
    if header_type == "full_name":
        # "Name" is also a header for organisations and products.
        if shares["multi_word"] < 0.4:
            return None
        return (
            header_type
            if shares["word_count"] < 4.5 and shares["has_digit"] < 0.2 and shares["person"] > 0.15
            else None
        )
    if header_type == "identity_number" and (
        shares["boolean"] > 0.9 or (shares["rate"] > 0.8 and profile.distinct_count <= 8)
    ):
        # "VAT" and "tax" are also headers for a flag or a percentage.
        return None
    if header_type in ("email", "name_suffix") or (header_type == "sex" and profile.distinct_count > 12):
        return None
    return header_type


def _infer_from_values(profile: _ColumnProfile) -> SemanticType:
    """Return the most likely type given the values alone."""
    shares = profile.shares
    if shares["postcode"] > 0.6:
        return "postcode"
    if shares["phone"] > 0.6:
        return "phone"
    if shares["unit"] > 0.5:
        return "unit"
    if shares["street"] > 0.4 or (shares["numbered"] > 0.7 and shares["word_count"] > 2.5):
        return "street"
    if shares["five_digits"] > 0.8 or (shares["four_digits"] > 0.9 and shares["year"] < 0.5):
        return "postcode"
    if shares["code"] > 0.7 and shares["decimal"] < 0.5:
        return "identity_number"
    if shares["number"] > 0.8:
        return "number"
    if shares["initial"] > 0.8 and profile.distinct_count > 10:
        return "middle_name"
    if max(shares["country"], shares["region"]) > 0.7:
        return "country" if shares["country"] > shares["region"] else "region"
    if shares["person"] > 0.35 and shares["word_count"] < 4.5 and profile.distinct_count > profile.sample_size / 6:
        return "full_name"
    if shares["city"] + shares["town"] > max(0.2, shares["given"], shares["family"]) and shares["word_count"] < 3:
        return "city"
    if shares["multi_word"] < 0.4 and shares["has_digit"] < 0.3:
        if shares["given"] > max(0.3, 2 * shares["family"]):
            return "given_name"
        if shares["family"] > 0.08:
            return "family_name"
    return _infer_fallback_type(profile)


def _infer_fallback_type(profile: _ColumnProfile) -> SemanticType:
    return (
        "category"
        if profile.sample_size >= 50 and profile.distinct_count <= min(profile.sample_size / 10, 30)
        else "text"
    )


def _refine_from_context(semantic_types: dict[str, SemanticType], profiles: dict[str, _ColumnProfile]) -> None:
    """Update `semantic_types` in place where the other columns and the column order resolve an ambiguity."""

    def find_columns(*expected_types: SemanticType) -> list[str]:
        return [name for name, semantic_type in semantic_types.items() if semantic_type in expected_types]

    def find_columns_without_header_type(*expected_types: SemanticType) -> list[str]:
        return [
            name
            for name in find_columns(*expected_types)
            if name in profiles and profiles[name].header_type in (None, "full_name")
        ]

    def find_adjacent(anchors: list[str], candidates: list[str], offsets: tuple[int, ...]) -> list[str]:
        names_by_index = dict(enumerate(semantic_types))
        neighbours = [
            names_by_index.get(index + offset)
            for offset in offsets
            for index, name in names_by_index.items()
            if name in anchors
        ]
        return [name for name in neighbours if name in candidates]

    def assign_type(semantic_type: SemanticType, candidates: list[str]) -> None:
        if candidates and not find_columns(semantic_type):
            semantic_types[candidates[0]] = semantic_type

    def find_alphabetic_columns() -> list[str]:
        return [name for name in find_columns_without_header_type("text") if profiles[name].shares["has_digit"] < 0.2]

    def find_single_word_columns() -> list[str]:
        return [name for name in find_alphabetic_columns() if profiles[name].shares["multi_word"] < 0.4]

    if find_columns(*_NAME_TYPES):
        date_columns = sorted(find_columns_without_header_type("date"), key=lambda name: profiles[name].median_year)
        assign_type("birth_date", [name for name in date_columns if profiles[name].median_year < 2012])
    if len(given_name_columns := find_columns("given_name")) > 1:
        assign_type(
            "middle_name",
            find_adjacent(given_name_columns[:1], find_columns_without_header_type("given_name"), (1,))
            if find_columns("family_name")
            else [],
        )
        assign_type(
            "family_name", find_adjacent(given_name_columns[:1], find_columns_without_header_type("given_name"), (1,))
        )
    for semantic_type, test in _NAME_TESTS:
        # A person has one name of each type. Another column with similar values contains towns, colours or relatives.
        ranked = sorted(
            find_columns(semantic_type),
            key=lambda name: (profiles[name].header_type != semantic_type, -profiles[name].get_weighted_share(test)),
        )
        for name in set(ranked[1:]).intersection(find_columns_without_header_type(semantic_type)):
            semantic_types[name] = _infer_fallback_type(profiles[name])
    assign_type(
        "family_name", find_adjacent(find_columns("given_name", "middle_name"), find_single_word_columns(), (1, -1))
    )
    assign_type("given_name", find_adjacent(find_columns("family_name"), find_single_word_columns(), (-1, 1)))
    if len(name_columns := find_columns(*_NAME_TYPES)) == 1 and profiles[name_columns[0]].shares["multi_word"] > 0.8:
        # In many languages the header for a given or a family name is also used for a full name.
        semantic_types[name_columns[0]] = "full_name"
    if find_columns("birth_date", "sex", "email") and not find_columns(*_NAME_TYPES):
        # Names that are in no word list, in a table whose other columns describe people.
        name_candidates = [
            name
            for name in find_alphabetic_columns()
            if profiles[name].header_type == "full_name" or find_columns("birth_date", "sex")
        ]
        assign_type(
            "full_name", [name for name in name_candidates[:1] if 1.5 < profiles[name].shares["word_count"] < 4.5]
        )
        if (
            not find_columns("full_name")
            and len(pair := [name for name in name_candidates[:2] if name in find_single_word_columns()]) == 2
        ):
            semantic_types[pair[0]], semantic_types[pair[1]] = "given_name", "family_name"
    unnumbered_streets = [name for name in find_columns("street") if profiles[name].shares["numbered"] < 0.5]
    small_number_columns = [
        name for name in find_columns_without_header_type("number") if profiles[name].shares["small_number"] > 0.8
    ]
    assign_type("street_number", find_adjacent(unnumbered_streets, small_number_columns, (-1, 1)))
    assign_type("city", find_adjacent(find_columns("postcode", "region"), find_alphabetic_columns(), (-1, 1)))
    assign_type("city", find_adjacent(find_columns("street"), find_alphabetic_columns(), (1,)))


def infer_semantic_types(data: pl.DataFrame) -> dict[str, SemanticType]:
    """Infer each user column's semantic type from a bounded sample. An all-null column is typed by its header alone."""
    profiles = _profile_columns(data)
    semantic_types: dict[str, SemanticType] = {}
    for name in list_user_columns(data):
        if profile := profiles.get(name):
            semantic_types[name] = (
                _infer_conclusive_type(profile) or _infer_from_header(profile) or _infer_from_values(profile)
            )
        else:
            semantic_types[name] = infer_header_type(name) or "text"
    non_empty_types = {name: semantic_type for name, semantic_type in semantic_types.items() if name in profiles}
    _refine_from_context(non_empty_types, profiles)
    return semantic_types | non_empty_types
