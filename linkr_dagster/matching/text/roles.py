"""Infers what each column says about an item, from its header and its values."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.matching.text.attributes import compact_identifiers, extract_statements
from linkr_dagster.matching.text.conflicts import Statements, has_different_words
from linkr_dagster.matching.text.vectors import ColumnRole
from linkr_dagster.standardize.inference import infer_header_type
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.wordlists import load_lines

_SAMPLE_SIZE, _MIN_SHARE, _MIN_LISTED_SHARE = 2000, 0.7, 0.2
# Mean lengths in characters. Longer text is prose, which also mentions other items.
_MAX_TITLE_LENGTH, _MAX_ATTRIBUTE_LENGTH, _MIN_IDENTIFIER_LENGTH = 160, 24, 5
_MAX_SUBTITLE_LENGTH, _MAX_LABEL_CONFLICT_RATE = 32, 0.03
_MIN_PAIR_COUNT, _MIN_AGREEMENT_RATE, _MAX_CONFLICT_RATE = 5, 0.75, 0.15
_SIMILAR_TITLE, _RELATED_TITLE = 0.7, 0.3
# Several sites share such a value, and one site has several.
_CONTACT_TYPES = ("phone", "postcode", "email")
_AMOUNT_OR_DATE = r"^\D{0,4}[0-9.,' ]*[.,][0-9]{1,2}\D{0,4}$|^[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{2,4}\b"


def infer_roles(columns: Mapping[str, pl.Series]) -> dict[str, ColumnRole]:
    """Return each standardized column's role. Without a title's header, the most varied text column is the title."""
    roles = {name: _infer_role(name, column) for name, column in columns.items()}
    candidates = [name for name, role in roles.items() if role in ("title", "text")]

    def rank_title(name: str) -> tuple[float, float]:
        kinds = _classify_header(name)
        header_factor = 1 if roles[name] == "text" else 4 if "description" in kinds else 8
        return header_factor * columns[name].n_unique(), _get_mean_length(columns[name])

    main_title = max(candidates, key=rank_title, default=None)
    for name in candidates:
        # A header with any other word, such as `Program Name`, names something else.
        is_subtitle = (
            roles[name] == "title"
            and all(map(_classify_header, _split_header(name)))
            and _get_mean_length(columns[name]) <= _MAX_SUBTITLE_LENGTH
        )
        roles[name] = "title" if name == main_title or is_subtitle else "text"
    return roles


def has_identifier_header(name: str) -> bool:
    kinds = _classify_header(name)
    return "identifier" in kinds or {"brand", "code"} <= kinds


def assess_columns(statements: Statements, pairs: Pairs, title_similarity: Floats) -> Statements:
    """Learn from the candidate `pairs` which columns decide. The header decides where there are too few pairs."""
    columns = list(statements.columns)
    for index, values in statements.identifiers.items():
        is_equal = (values.gather(pairs.left) == values.gather(pairs.right)).fill_null(False).to_numpy()
        equal = _sample_indexes(is_equal)
        proves_match = _identifies_item(statements, columns[index].name, pairs[equal], title_similarity[equal])
        columns[index] = replace(columns[index], proves_match=proves_match)
    related = _sample_indexes(title_similarity > _RELATED_TITLE, 25 * _SAMPLE_SIZE)
    coded = related[statements.has_shared_code(pairs[related])][:_SAMPLE_SIZE]
    codes_identify = (
        len(coded) > 0 and statements.find_conflicts(pairs[coded], ["word"]).exists.mean() <= _MAX_CONFLICT_RATE
    )
    columns = [
        replace(column, proves_match=bool(codes_identify)) if column.role == "title" else column for column in columns
    ]
    statements = statements.with_columns(tuple(columns))
    identified = pairs[_sample_indexes(statements.find_shared_identifiers(pairs) >= 0)]
    for index, column in enumerate(columns):
        if column.role == "text" and _is_stable_label(statements.standardized[column.name], identified):
            columns[index] = replace(column, role="label")
    statements = statements.with_columns(tuple(columns))
    for index, values in statements.identifiers.items():
        has_value = values.is_not_null().to_numpy()
        similar = pairs[
            _sample_indexes(has_value[pairs.left] & has_value[pairs.right] & (title_similarity > _SIMILAR_TITLE))
        ]
        similar = similar[~statements.find_conflicts(similar).exists]
        # A stock number differs between duplicates.
        usually_agrees = (
            len(similar) >= _MIN_PAIR_COUNT
            and _compute_share(values.gather(similar.left) == values.gather(similar.right)) >= _MIN_AGREEMENT_RATE
        )
        columns[index] = replace(
            columns[index], refutes_match=usually_agrees or has_identifier_header(columns[index].name)
        )
    return statements.with_columns(tuple(columns))


def _identifies_item(statements: Statements, name: str, equal_pairs: Pairs, title_similarity: Floats) -> bool:
    """Whether records that share a value are one item, and neither variants of one style nor unrelated."""
    if len(equal_pairs) < _MIN_PAIR_COUNT:
        return has_identifier_header(name)
    conflicts = statements.find_conflicts(equal_pairs)
    is_variant = conflicts.is_decisive | (conflicts.subject == "number").fill_null(False).to_numpy()
    is_consistent = np.mean((title_similarity > _RELATED_TITLE) & ~conflicts.exists) >= 0.5
    return bool(is_variant.mean() <= _MAX_CONFLICT_RATE and (is_consistent or has_identifier_header(name)))


def _is_stable_label(column: pl.Series, duplicates: Pairs) -> bool:
    """Whether known `duplicates` nearly always agree on a short column, as on a brand but not on a supplier."""
    has_value = column.is_not_null().to_numpy()
    duplicates = duplicates[has_value[duplicates.left] & has_value[duplicates.right]]
    if len(duplicates) < 4 * _MIN_PAIR_COUNT or _get_mean_length(column) > _MAX_ATTRIBUTE_LENGTH:
        return False
    statements, indexes = (
        extract_statements(column.gather(np.r_[duplicates.left, duplicates.right])),
        np.arange(len(duplicates)),
    )
    conflict_rate, chance_conflict_rate = (
        has_different_words(statements, Pairs(indexes, np.roll(indexes, shift) + len(indexes))).mean()
        for shift in (0, len(indexes) // 2)
    )
    return bool(conflict_rate <= _MAX_LABEL_CONFLICT_RATE and chance_conflict_rate >= 0.5)


def _sample_indexes(is_selected: Bools, sample_size: int = _SAMPLE_SIZE) -> Ints:
    indexes = np.flatnonzero(is_selected)
    return indexes[sample_positions(len(indexes), sample_size)]


def _infer_role(name: str, column: pl.Series) -> ColumnRole:
    values = column.drop_nulls()
    values = values.gather(sample_positions(len(values), _SAMPLE_SIZE))
    kinds, mean_length = _classify_header(name), _get_mean_length(values)
    if values.is_empty() or mean_length > _MAX_TITLE_LENGTH:
        return "other"
    if has_identifier_header(name):
        return "identifier"
    if infer_header_type(name) == "street":
        return "address"
    if infer_header_type(name) in _CONTACT_TYPES:
        return "other"
    # The prefix of a code, as in SKU-1234, is not a word.
    is_worded = _compute_share(values.str.contains(r"(?:^| )[a-z]{3,}(?:$|[^-_a-z0-9]|-[a-z])")) >= _MIN_SHARE
    if mean_length <= _MAX_ATTRIBUTE_LENGTH and "property" not in kinds:
        if kinds & {"size", "colour", "variant"}:
            return "attribute"
        if kinds & {"brand", "issue"}:
            return "label"
        attributes = extract_statements(values)["attributes"].list.join(" ")
        is_listed = attributes.str.contains("colour:|size:|capacity:|volume:|voltage:|side:|position:")
        is_listed &= values.str.count_matches(" ") <= 1
        # One column holds the letter sizes of clothes and the numeric sizes of shoes.
        is_numeric_size = values.str.contains(r"^[0-9]{1,3}(?:[.,]5)?$")
        if _compute_share(is_listed) >= _MIN_LISTED_SHARE and _compute_share(is_listed | is_numeric_size) >= _MIN_SHARE:
            return "attribute"
    if is_worded and ("title" in kinds or mean_length > _MAX_ATTRIBUTE_LENGTH or "code" not in kinds):
        return "title" if kinds and kinds <= {"title", "description"} else "text"
    is_code = (compact_identifiers(values).str.len_bytes() >= _MIN_IDENTIFIER_LENGTH) & ~values.str.contains(
        _AMOUNT_OR_DATE
    )
    if mean_length <= _MAX_ATTRIBUTE_LENGTH and _compute_share(is_code) >= _MIN_SHARE:
        return "identifier"
    return "text" if mean_length > _MAX_ATTRIBUTE_LENGTH or values.str.contains("[a-z]{3}").all() else "other"


def _split_header(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall("[a-z]+", fold_to_ascii(pl.Series([spaced])).item()))


def _classify_header(name: str) -> set[str]:
    words = _split_header(name)
    return {kind for kind, *header_words in load_lines("text_headers") if words.intersection(header_words)}


def _get_mean_length(column: pl.Series) -> float:
    return float(column.str.len_bytes().sum()) / max(column.count(), 1)


def _compute_share(is_selected: pl.Series) -> float:
    return float(is_selected.sum()) / len(is_selected)
