"""Recognises a table of organisations or places, and infers the semantic types that their scorer reads."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.organisations.standardization import infer_header_roles, is_continuation
from linkr_dagster.standardize import organisations
from linkr_dagster.standardize.coordinates import COORDINATES_PATTERN, standardize_degrees
from linkr_dagster.standardize.fields import Field, IgnoreReason
from linkr_dagster.standardize.inference import infer_header_type, normalize_header
from linkr_dagster.standardize.sampling import sample_positions, sample_values
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.wordlists import load_words

type _ConfiguredTypes = Mapping[str, SemanticType]

_SAMPLE_SIZE, _CHAIN_SAMPLE_SIZE = 600, 20_000
_NAME_LIKE_TYPES = ("text", "full_name", "family_name", "given_name", "city", "category", "organisation_name")
_CODE_TYPES = ("account_number", "postcode", "phone")
_MAX_SCANNED_ROWS = 50_000
_LOCATION_TYPES = {"street", "latitude", "coordinates"}
_WEBSITE_PATTERN = r"^(?:https?://)?(?:[a-z0-9-]+\.)+[a-z]{2,12}(?:/.*)?$"
_VAT_NUMBER_PATTERN = (
    "^(?:at ?u|be|che|cz|de|dk|el|es|fi|fr|gb|hu|ie|it|lu|nl|no|pl|pt|ro|se|sk)[ -]?[0-9a-z][0-9 .]{7}"
)
# The share of values with a legal form from which a column names organisations. A matching header adds as much.
_MIN_NAME_SCORE = 0.12
_MIN_DISTINCT_NAME_RATIO = 0.25
_NAME_HEADER_WORDS = {"name", "name1", "nom", "nombre", "nome", "naam", "namn", "navn", "nazwa", "nazev", "bezeichnung"}
_NON_NAME_HEADER_WORDS = {"id", "no", "nr", "number", "code", "type", "category", "city", "country", "group", "address"}
# These identify the bank rather than the account.
_BANK_HEADER_WORDS = {"bic", "swift", "sort", "routing", "name", "key"}
# A name at this many locations is a chain's. With this share of records in chains, a table holds places.
MIN_CHAIN_LOCATIONS, MIN_CHAIN_SHARE = 4, 0.05
# A position that this many unlike names share is a town's, not a building's.
_MIN_NAMES_PER_TOWN = 6


def is_organisation_table(data: pl.DataFrame, fields: tuple[Field, ...], configured_types: _ConfiguredTypes) -> bool:
    """Whether a column names organisations or places that are the rows' subject, unlike a product's manufacturer."""
    name_scores = _score_name_columns(data, fields, configured_types)
    name_column = max(name_scores, key=name_scores.__getitem__, default=None)
    if name_column is None or (name_column not in configured_types and 2 * data[name_column].count() < len(data)):
        return False
    refined_fields = refine_organisation_fields(data, fields, configured_types)
    semantic_types = {field.semantic_type for field in refined_fields}
    if name_scores[name_column] < _MIN_NAME_SCORE:
        has_business_contacts = bool(semantic_types & {"street", "phone"}) and bool(
            semantic_types & {"website", "identity_number", "bank"}
        )
        # Other sites have no chains to confuse, and their loosely written names suit the text scorer.
        is_located = bool(_find_coordinates(data, fields)) or (
            "street" in semantic_types and (has_place_header(fields) or _has_chains(data, name_column, refined_fields))
        )
        is_named = bool(_split_header(name_column) & _NAME_HEADER_WORDS) or has_place_header(fields)
        return (
            has_business_contacts
            or (is_located and is_named)
            or any(_contains_tax_ids(data, field) for field in fields)
        )
    if semantic_types & {*_LOCATION_TYPES, "email", "website"}:
        return True
    distinct_counts = {
        field.name: _sample_folded(data, field).n_unique()
        for field in fields
        if field.semantic_type in _NAME_LIKE_TYPES
    }
    most_varied_column = max(distinct_counts, key=distinct_counts.__getitem__)
    if name_scores.get(most_varied_column, 0) >= _MIN_NAME_SCORE:
        return True
    # A few recurring names are the suppliers of things, whose barcodes may have been taken for phone numbers.
    name_count = _sample_folded(data, next(field for field in fields if field.name == name_column)).n_unique()
    is_varied = name_count > _MIN_DISTINCT_NAME_RATIO * distinct_counts[most_varied_column]
    return is_varied and (most_varied_column in name_scores or "phone" in semantic_types)


def _has_chains(data: pl.DataFrame, name_column: str, fields: tuple[Field, ...]) -> bool:
    """Whether many records have a name that recurs, apart from a store number, at several house numbers."""
    street_column = next(field.name for field in fields if field.semantic_type == "street")
    rows = data[sample_positions(len(data), _CHAIN_SAMPLE_SIZE)].select(
        name=pl.col(name_column).str.to_lowercase().str.replace_all(r"\PL+", ""),
        house_number=pl.col(street_column).str.extract("[0-9]+", 0),
    )
    location_counts = rows.drop_nulls().select(pl.col("house_number").n_unique().over("name")).to_series()
    return (location_counts >= MIN_CHAIN_LOCATIONS).sum() > MIN_CHAIN_SHARE * len(rows)


def has_place_header(fields: tuple[Field, ...]) -> bool:
    """Whether a header, such as `Store` or `Opening hours`, says that the records are places."""
    return any(infer_header_roles(field.name) & {"place", "store_number"} for field in fields)


def refine_organisation_fields(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: _ConfiguredTypes
) -> tuple[Field, ...]:
    name_columns = _select_name_columns(data, fields, configured_types)
    inferred_types = _find_coordinates(data, fields)
    if inferred_types and name_columns and _are_town_positions(data, name_columns[0], list(inferred_types)):
        inferred_types = dict.fromkeys(inferred_types, "context")
    inferred_types |= dict.fromkeys(name_columns, "organisation_name")

    def refine_field(field: Field) -> Field:
        if field.name in configured_types:
            return field
        semantic_type = inferred_types.get(field.name) or _infer_semantic_type(data, field)
        is_guessed = semantic_type in _CODE_TYPES and not (
            infer_header_type(field.name) or infer_header_roles(field.name)
        )
        if is_guessed and name_columns and _is_unrelated(data, name_columns[0], field.name):
            return replace(field, semantic_type="ignore", reason="records of one name never agree on it")
        if semantic_type == field.semantic_type:
            return field
        reason = "it numbers the records" if semantic_type == "ignore" else "from its values"
        return replace(field, semantic_type=semantic_type, reason=reason, ignore_reason=None)

    return tuple(map(refine_field, fields))


def _infer_semantic_type(data: pl.DataFrame, field: Field) -> SemanticType:
    """Return the type of a column that is neither a name nor a position."""
    semantic_type, roles, values = field.semantic_type, infer_header_roles(field.name), _sample_folded(data, field)
    if semantic_type == "ignore" and field.ignore_reason != IgnoreReason.SERIAL:
        return semantic_type
    if _contains_tax_ids(data, field):
        return "context" if "related" in roles else "identity_number"
    if semantic_type == "ignore":
        return semantic_type
    digit_share = _compute_true_share(values.str.contains("[0-9]"))
    if semantic_type in _NAME_LIKE_TYPES and _compute_true_share(values.str.contains(_WEBSITE_PATTERN)) > 0.6:
        return "website"
    if semantic_type == "city" and "related" in roles and infer_header_type(field.name) is None:
        return "context"
    if semantic_type == "bank":
        return "context" if digit_share < 0.5 or _split_header(field.name) & _BANK_HEADER_WORDS else "bank"
    if "store_number" in roles and digit_share > 0.5:
        return "account_number"
    if infer_header_type(field.name) is None and semantic_type not in ("email", "date"):
        numeric_types: tuple[SemanticType, ...] = ("phone", "postcode", "street")
        if digit_share > 0.5 and (header_type := next((name for name in numeric_types if name in roles), None)):
            return header_type
        if "city" in roles and digit_share < 0.5:
            return "city"
    if semantic_type in ("identity_number", "postcode") and infer_header_type(field.name) != semantic_type:
        if "related" in roles:
            return "context"
        if data[field.name].n_unique() == len(data) > _SAMPLE_SIZE / 10:
            return "ignore"
        # Training finds out whether an entity has only one of these codes.
        return "account_number" if semantic_type == "identity_number" else semantic_type
    return semantic_type


def _select_name_columns(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: _ConfiguredTypes
) -> list[str]:
    """Return the columns of the name, its second line and an alias, but not of a parent's or an agent's name."""
    name_scores = _score_name_columns(data, fields, configured_types)
    # A second line is selected with its first.
    ranked_names = sorted(
        (name for name in name_scores if not any(is_continuation(first, name) for first in name_scores)),
        key=lambda name: -name_scores[name],
    )
    if not ranked_names:
        return []
    name, *other_names = ranked_names
    outlet_name = next((other for other in other_names if _is_outlet_name(data, other, name)), None)
    if outlet_name and name not in configured_types:
        # The legal name is the owner's, which a chain's outlets share, so it is no alias.
        return [outlet_name]
    second_lines = [field.name for field in fields if is_continuation(name, field.name)]
    aliases = [
        other_name
        for other_name in other_names
        if "brand" not in infer_header_roles(other_name)
        if "alias" in infer_header_roles(other_name)
        or (name_scores[other_name] >= _MIN_NAME_SCORE and _compute_overlap_share(data, name, other_name) > 0.5)
    ]
    return [name, *second_lines, *aliases[:1]]


def _is_outlet_name(data: pl.DataFrame, column: str, legal_name_column: str) -> bool:
    """Whether `column` has the header of a place's name, and more distinct values than `legal_name_column`."""
    header = _split_header(column)
    return (
        "place" in infer_header_roles(column) - infer_header_roles(legal_name_column)
        and bool(header & _NAME_HEADER_WORDS and not header & _NON_NAME_HEADER_WORDS)
        and data[column].n_unique() > data[legal_name_column].n_unique()
    )


def _score_name_columns(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: _ConfiguredTypes
) -> dict[str, float]:
    """Return a score for each column that could name the record's own organisation."""
    name_scores = {field.name: 2.0 for field in fields if field.semantic_type == "organisation_name"}
    for field in fields:
        if field.semantic_type not in _NAME_LIKE_TYPES or field.name in configured_types:
            continue
        values = fold_to_ascii(organisations.transliterate_legal_forms(sample_values(data[field.name], _SAMPLE_SIZE)))
        is_long_text = _compute_true_share(values.str.count_matches("[^ ]+") > 9) > 0.2
        word_share = _compute_true_share(values.str.contains("[a-z]{2}") & ~values.str.contains(_WEBSITE_PATTERN))
        if is_long_text or word_share < 0.6 or "related" in infer_header_roles(field.name):
            continue
        header, distinct_share = _split_header(field.name), values.n_unique() / len(values)
        has_matching_header = bool(header & set(load_words("organisation_headers")))
        has_matching_header &= not header & _NON_NAME_HEADER_WORDS and distinct_share > 0.1
        score = _compute_true_share(organisations.has_legal_form(values)) + _MIN_NAME_SCORE * has_matching_header
        score += 0.05 * distinct_share * (field.semantic_type in ("text", "full_name"))
        # A column that has few values, or is mostly null, names something other than the record.
        score *= min(10 * distinct_share, 1)
        score += 0.06 * bool(header & _NAME_HEADER_WORDS and not header & _NON_NAME_HEADER_WORDS)
        name_scores[field.name] = score * min(2 * data[field.name].count() / len(data), 1)
    return name_scores


def _find_coordinates(data: pl.DataFrame, fields: tuple[Field, ...]) -> dict[str, SemanticType]:
    """Return the latitude and longitude columns, by their headers or as adjacent columns of precise degrees."""
    header_types: dict[SemanticType, str] = {}
    precise_columns = set()
    for field in fields:
        values = _sample_folded(data, field)
        if _compute_true_share(values.str.contains(COORDINATES_PATTERN)) > 0.8:
            return {field.name: "coordinates"}
        degrees = standardize_degrees(values)
        if _compute_true_share(degrees.cast(pl.Float64).abs() <= 180) > 0.8:
            axes: tuple[SemanticType, ...] = ("latitude", "longitude")
            header_types = {axis: field.name for axis in axes if axis in infer_header_roles(field.name)} | header_types
            if _compute_true_share(degrees.str.contains(r"\.[0-9]{4}")) > 0.7:
                precise_columns.add(field.name)
    if len(header_types) == 2:
        return {name: axis for axis, name in header_types.items()}
    for first, second in pairwise(field.name for field in fields):
        if {first, second} <= precise_columns:
            latitude, longitude = (second, first) if "x" in _split_header(first) else (first, second)
            return {latitude: "latitude", longitude: "longitude"}
    return {}


def _are_town_positions(data: pl.DataFrame, name_column: str, position_columns: list[str]) -> bool:
    """Whether most records share their position with many unlike names, because only their town was geocoded."""
    rows = data[sample_positions(len(data), _SAMPLE_SIZE)].select(
        name=pl.col(name_column).str.head(3).str.to_lowercase(), position=pl.concat_str(map(pl.col, position_columns))
    )
    name_counts = rows.filter(pl.col("position").str.contains("[1-9]")).select(
        pl.col("name").n_unique().over("position")
    )
    return _compute_true_share(name_counts.to_series() >= _MIN_NAMES_PER_TOWN) > 0.5


def _is_unrelated(data: pl.DataFrame, name_column: str, code_column: str) -> bool:
    """Whether `code_column` nearly always differs between records with equal names, as a record number does."""
    rows = data.select(name=pl.col(name_column), code=pl.col(code_column)).head(_MAX_SCANNED_ROWS).drop_nulls()
    agreements = rows.sort("name", "code").select(
        (pl.col("code") == pl.col("code").shift()).filter(pl.col("name") == pl.col("name").shift())
    )
    return len(agreements) >= 30 and _compute_true_share(agreements.to_series()) < 0.02


def _compute_overlap_share(data: pl.DataFrame, left_column: str, right_column: str) -> float:
    """Return the share of records in which the two columns have a word in common, other than a legal form."""
    rows = data[sample_positions(len(data), _SAMPLE_SIZE)][[left_column, right_column]].drop_nulls()
    left, right = (organisations.standardize_organisation_name(fold_to_ascii(column)).str.split(" ") for column in rows)
    return _compute_true_share(left.list.set_intersection(right).list.len() > 0)


def _contains_tax_ids(data: pl.DataFrame, field: Field) -> bool:
    values = _sample_folded(data, field)
    if _compute_true_share(values.str.contains(_VAT_NUMBER_PATTERN) & (values.str.len_bytes() <= 15)) > 0.6:
        return True
    header_type = infer_header_type(field.name)
    has_matching_header = header_type == "identity_number" or "identity_number" in infer_header_roles(field.name)
    is_code = (values.str.count_matches("[0-9]") >= 6) & (values.str.len_bytes() <= 24)
    return has_matching_header and field.semantic_type != "date" and _compute_true_share(is_code) > 0.6


def _split_header(header: str) -> set[str]:
    return set(normalize_header(header).split("_"))


def _sample_folded(data: pl.DataFrame, field: Field) -> pl.Series:
    return fold_to_ascii(sample_values(data[field.name], _SAMPLE_SIZE))


def _compute_true_share(flags: pl.Series) -> float:
    return float(flags.sum()) / max(len(flags), 1)
