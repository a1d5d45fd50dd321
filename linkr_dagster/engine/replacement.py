"""Detection of reused keys: rows whose new values describe a different person, organisation or thing."""

import re
from collections.abc import Mapping
from functools import cache

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats
from linkr_dagster.config.schemas import KEY, list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.inference import infer_semantic_types, normalize_header
from linkr_dagster.standardize.placeholders import is_placeholder, replace_placeholders_with_null
from linkr_dagster.standardize.values import STANDARDIZERS, standardize_values
from linkr_dagster.standardize.wordlists import load_nickname_pairs

_PERSON_NAME_TYPES: tuple[SemanticType, ...] = ("given_name", "family_name", "full_name")
# Each of these types is one vote, however many columns have it.
_VOTING_TYPES: tuple[SemanticType, ...] = ("email", "phone", "birth_date", "identity_number", "street", "website")
_TITLE_HEADER = re.compile("(?:^|_)(?:name|title|company|organi[sz]ation|business|firm|product|supplier|vendor)$")
# A single changed column is a correction.
_MIN_CHANGED_COLUMNS = 2
# The fraction of votes that must differ if the whole name differs, and if only the given name does.
_MIN_DIFFERING_FRACTION, _MIN_DIFFERING_FRACTION_FOR_RELATIVE = 0.5, 0.75
# Normalized edit similarities from which two values are spellings of one.
_MIN_NAME_SIMILARITY, _MIN_TITLE_SIMILARITY, _MIN_VALUE_SIMILARITY = 0.66, 0.6, 0.85


def find_replaced_rows(
    old_rows: pl.DataFrame, new_rows: pl.DataFrame, semantic_types: Mapping[str, SemanticType] | None = None
) -> Bools:
    """Return a mask of the aligned rows in which `new_rows` describes someone or something else than `old_rows`.

    The name must differ, beyond a typo, nickname or initial, and so must most other identifying values. A null is no
    evidence. The frames hold raw text. `semantic_types` defaults to those of `select_identifying_columns(old_rows)`.
    """
    is_replaced = np.zeros(len(old_rows), bool)
    columns = [name for name in list_user_columns(old_rows) if name in new_rows.columns]
    if len(columns) < _MIN_CHANGED_COLUMNS or old_rows.is_empty():
        return is_replaced
    is_changed = pl.DataFrame([old_rows[name] != new_rows[name] for name in columns])
    indices = (is_changed.sum_horizontal() >= _MIN_CHANGED_COLUMNS).arg_true()
    if len(indices):
        types = select_identifying_columns(old_rows) if semantic_types is None else semantic_types
        types = {name: semantic_type for name, semantic_type in types.items() if name in columns}
        is_replaced[indices.to_numpy()] = _compare_rows(old_rows[indices], new_rows[indices], types)
    return is_replaced


def select_identifying_columns(
    rows: pl.DataFrame, semantic_types: Mapping[str, SemanticType] | None = None
) -> dict[str, SemanticType]:
    """Return the columns that identify what a row describes. A title's type is `organisation_name` or `text`.

    `semantic_types` is inferred from `rows` by default. A copy of the record key is omitted, since it never differs.
    """
    types = infer_semantic_types(rows) if semantic_types is None else semantic_types
    types = {
        name: semantic_type
        for name, semantic_type in types.items()
        if name in rows.columns and not (KEY in rows.columns and len(rows) and rows[name].equals(rows[KEY]))
    }
    name_columns = [name for name in types if types[name] in _PERSON_NAME_TYPES]
    if not name_columns:
        text_columns = [name for name in types if types[name] == "text"]
        name_columns = [
            *(name for name in types if types[name] == "organisation_name"),
            *(name for name in text_columns if _TITLE_HEADER.search(normalize_header(name))),
            *text_columns,
        ][:1]
    return {name: types[name] for name in types if name in name_columns or types[name] in _VOTING_TYPES}


def _compare_rows(old_rows: pl.DataFrame, new_rows: pl.DataFrame, types: Mapping[str, SemanticType]) -> Bools:
    old_values, new_values = (_standardize_columns(rows, types) for rows in (old_rows, new_rows))
    no_rows = np.zeros(len(old_rows), bool)
    agrees, differs = dict.fromkeys(_VOTING_TYPES, no_rows), dict.fromkeys(_VOTING_TYPES, no_rows)
    for semantic_type in old_values.keys() & _VOTING_TYPES:
        agrees[semantic_type], differs[semantic_type] = _compare_values(
            old_values[semantic_type], new_values[semantic_type], semantic_type
        )
    differing_count = np.sum(list(differs.values()), axis=0)
    vote_count = differing_count + np.sum(list(agrees.values()), axis=0)
    is_majority = differing_count >= _MIN_DIFFERING_FRACTION * vote_count
    if not old_values.keys() & _PERSON_NAME_TYPES:
        title_type = next((name for name in old_values if name not in _VOTING_TYPES), None)
        if title_type is None:
            return no_rows
        similarity = _compute_similarity(old_values[title_type][0], new_values[title_type][0], by_words=True)
        # An organisation that is renamed keeps its tax number.
        return (similarity < _MIN_TITLE_SIMILARITY) & is_majority & ~agrees["identity_number"]
    (old_given, old_family), (new_given, new_family) = _split_names(old_values), _split_names(new_values)
    is_swapped = (_compute_similarity(old_given, new_family) == 1) & (_compute_similarity(old_family, new_given) == 1)
    given_differs = _compare_names(old_given, new_given) & ~is_swapped
    family_differs = _compare_names(old_family, new_family) & ~is_swapped
    # A marriage changes the family name and a transition the given name, but neither changes these values.
    is_same_person = agrees["birth_date"] | agrees["identity_number"] | agrees["email"]
    is_one_name_replaced = (
        (given_differs | (family_differs & differs["birth_date"]))
        & ~is_same_person
        & (differing_count >= np.maximum(_MIN_DIFFERING_FRACTION_FOR_RELATIVE * vote_count, 1))
    )
    is_replaced: Bools = (given_differs & family_differs & is_majority) | is_one_name_replaced
    return is_replaced


def _standardize_columns(rows: pl.DataFrame, types: Mapping[str, SemanticType]) -> dict[SemanticType, list[pl.Series]]:
    columns: dict[SemanticType, list[pl.Series]] = {}
    for name, semantic_type in types.items():
        values = standardize_values(
            replace_placeholders_with_null(rows[name].cast(pl.String)), STANDARDIZERS[semantic_type]
        )
        is_missing = is_placeholder(values, semantic_type).fill_null(False)
        columns.setdefault(semantic_type, []).append(values.set(is_missing, None))
    return columns


def _compare_values(
    old_columns: list[pl.Series], new_columns: list[pl.Series], semantic_type: SemanticType
) -> tuple[Bools, Bools]:
    """Return the masks of rows in which any two values agree, and in which there are values and none agree."""
    if semantic_type == "birth_date":
        # The order of day, month and year depends on the format.
        old_columns, new_columns = (
            [column.str.extract_all("[0-9]+").list.sort().list.join("") for column in columns]
            for columns in (old_columns, new_columns)
        )
    # Consecutive numbers, and addresses at one domain, are similar but belong to different people.
    threshold = _MIN_VALUE_SIMILARITY if semantic_type in ("street", "birth_date") else 1
    similarity = np.fmax.reduce([_compute_similarity(old, new) for old in old_columns for new in new_columns])
    return similarity >= threshold, similarity < threshold


def _split_names(values: Mapping[SemanticType, list[pl.Series]]) -> tuple[pl.Series, pl.Series]:
    """Return the given and the family names, from their own columns or else from the full name."""
    any_column = next(iter(values.values()))[0]
    null_column = any_column.clear(len(any_column))
    given, family, full = (values.get(semantic_type, [null_column])[0] for semantic_type in _PERSON_NAME_TYPES)
    full = full.str.replace(" (?:jr|sr|ii|iii|iv)$", "")
    return given.fill_null(full.str.extract("^(.+) [^ ]+$")), family.fill_null(full.str.extract("([^ ]+)$"))


def _compare_names(old_names: pl.Series, new_names: pl.Series) -> Bools:
    """Return a mask of the rows with two names that are not spellings, short forms or parts of each other."""
    old_word, new_word = (names.str.extract("^([^ ]+)") for names in (old_names, new_names))
    old_text, new_text = pl.lit(old_word), pl.lit(new_word)
    is_short_form = pl.select(old_text.str.starts_with(new_text) | new_text.str.starts_with(old_text)).to_series()
    is_short_form |= (old_word + " " + new_word).is_in(_load_nickname_keys())
    similarity = np.fmax(
        _compute_similarity(old_names, new_names), _compute_similarity(old_names, new_names, by_words=True) == 1
    )
    is_comparable = (old_names.is_not_null() & new_names.is_not_null()).to_numpy()
    differs: Bools = is_comparable & (similarity < _MIN_NAME_SIMILARITY) & ~is_short_form.fill_null(False).to_numpy()
    return differs


@cache
def _load_nickname_keys() -> list[str]:
    return [key for formal, short in load_nickname_pairs() for key in (f"{formal} {short}", f"{short} {formal}")]


def _compute_similarity(old_values: pl.Series, new_values: pl.Series, *, by_words: bool = False) -> Floats:
    """Return similarities from 0 to 1, and NaN for a null. `by_words` ignores word order and additional words."""
    from rapidfuzz import distance, fuzz, process

    old_texts, new_texts = old_values.fill_null("").to_list(), new_values.fill_null("").to_list()
    if by_words:
        similarity = process.cpdist(old_texts, new_texts, scorer=fuzz.token_set_ratio) / 100
    else:
        similarity = process.cpdist(old_texts, new_texts, scorer=distance.OSA.normalized_similarity)
    return np.where((old_values.is_null() | new_values.is_null()).to_numpy(), np.nan, similarity)
