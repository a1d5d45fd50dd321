"""Similar names that are two names, such as Dean and Sean, rather than one name and a typo of it."""

from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Hashes, Ints, is_in_sorted
from linkr_dagster.matching.core.encoding import build_sound_expression, hash_values
from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.matching.people.comparing import EQUAL, INITIAL, ONE_EDIT, SIMILAR, VARIANT, find_nickname_relation
from linkr_dagster.matching.people.records import ComparedPairs, Records
from linkr_dagster.standardize.vocabularies import load_all_given_names

# A spelling is a name of its own if so many records have it, and it is not far rarer than the other.
_MIN_NAME_COUNT, _MIN_NAME_COUNT_RATIO = 6, 0.1
_FEMININE_ENDINGS = ("a", "e", "le", "la", "ne", "na", "ia", "ina", "ine", "ette")
_LEFT, _RIGHT = pl.col("left"), pl.col("right")


def find_distinct_given_names(records: Records, compared: ComparedPairs, is_asked: Bools) -> Bools:
    levels = compared.get_levels(Attribute.GIVEN_NAME)
    is_distinct = is_asked & (levels >= SIMILAR) & (levels < EQUAL) & (levels != INITIAL)
    if not len(rows := np.flatnonzero(is_distinct)):
        return is_distinct
    comparison, vocabulary = (
        compared.comparisons[Attribute.GIVEN_NAME],
        records.columns[Attribute.GIVEN_NAME].vocabulary,
    )
    is_distinct[rows] = False
    rows = rows[find_nickname_relation(vocabulary, comparison.left[rows], comparison.right[rows]) == 0]
    left, right, levels = comparison.left[rows], comparison.right[rows], levels[rows]
    is_homophone = vocabulary.skeletons[left] == vocabulary.skeletons[right]
    length_gaps = np.abs(vocabulary.shapes.length[left] - vocabulary.shapes.length[right])
    are_real = _are_both_real(records, compared, Attribute.GIVEN_NAME, rows)
    # No typo explains the edits of the level SIMILAR.
    is_suspect = (are_real & (length_gaps <= 2) & ((levels != VARIANT) | ~is_homophone)) | (
        (levels == SIMILAR) & ~is_homophone
    )
    is_contraction = (levels == VARIANT) & ~is_homophone & (length_gaps > 2)
    names = pl.DataFrame({"left": vocabulary.values.gather(left), "right": vocabulary.values.gather(right)})
    may_differ_in_sex = compared.get_levels(Attribute.SEX)[rows] != EQUAL
    is_distinct[rows] = _test_either_order(names, may_differ_in_sex, _is_feminine_form)
    # A short form is the start or the end of a name, not just some of its letters.
    is_suspect |= is_contraction & ~_test_either_order(names, is_contraction, _is_truncation)
    if is_suspect.any():
        sounds = names.filter(is_suspect).select(build_sound_expression(pl.all()))
        is_distinct[rows[is_suspect]] |= (sounds["left"] != sounds["right"]).to_numpy()
    return is_distinct


def find_distinct_family_names(records: Records, compared: ComparedPairs, is_asked: Bools) -> Bools:
    levels = compared.get_levels(Attribute.FAMILY_NAME)
    is_distinct = is_asked & (levels >= SIMILAR) & (levels <= ONE_EDIT)
    if len(rows := np.flatnonzero(is_distinct)):
        is_distinct[rows] = _are_both_real(records, compared, Attribute.FAMILY_NAME, rows)
    return is_distinct


def has_named_mailbox(records: Records, compared: ComparedPairs, is_asked: Bools) -> Bools:
    """Find the pairs with one birth date and one email that holds either given name. Twins would share a parent's."""
    has_mailbox = is_asked & (compared.get_levels(Attribute.EMAIL) == EQUAL)
    has_mailbox &= compared.get_levels(Attribute.BIRTH_DATE) >= ONE_EDIT
    if len(rows := np.flatnonzero(has_mailbox)):
        comparison, column = compared.comparisons[Attribute.GIVEN_NAME], records.columns[Attribute.GIVEN_NAME]
        emails = records.columns[Attribute.EMAIL].decode(compared.comparisons[Attribute.EMAIL].left[rows])
        values = pl.DataFrame(
            {
                "left": column.decode(comparison.left[rows]),
                "right": column.decode(comparison.right[rows]),
                "email": emails,
            }
        )
        has_mailbox[rows] = values.select(_is_mailbox_word(_LEFT) | _is_mailbox_word(_RIGHT)).to_series().to_numpy()
    return has_mailbox


def _test_either_order(names: pl.DataFrame, is_asked: Bools, test: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Bools:
    results = is_asked.copy()
    if is_asked.any():
        results[is_asked] = (
            names.filter(is_asked).select(test(_LEFT, _RIGHT) | test(_RIGHT, _LEFT)).to_series().to_numpy()
        )
    return results


def _is_truncation(short: pl.Expr, long: pl.Expr) -> pl.Expr:
    return long.str.starts_with(short) | (long.str.ends_with(short) & (short.str.len_bytes() > 3))


def _is_feminine_form(masculine: pl.Expr, feminine: pl.Expr) -> pl.Expr:
    stem = masculine.str.strip_suffix("o")
    has_ending = feminine.str.starts_with(stem) & feminine.str.strip_prefix(stem).is_in(_FEMININE_ENDINGS)
    return has_ending & (masculine.str.len_bytes() > 3) & ~masculine.str.tail(1).is_in(list("aeiuy"))


def _is_in_email(name: pl.Expr) -> pl.Expr:
    return pl.col("email").str.contains(name, literal=True) & (name.str.len_bytes() > 2)


def _is_mailbox_word(name: pl.Expr) -> pl.Expr:
    """As a whole word, since `mary.jackson@` is not Jack's."""
    mailbox_words = pl.col("email").str.replace("@.*", "").str.extract_all("[a-z]+")
    return mailbox_words.list.contains(name) & (name.str.len_bytes() > 2)


def _are_both_real(records: Records, compared: ComparedPairs, attribute: Attribute, rows: Ints) -> Bools:
    """A typo is a spelling that no list knows, that is rare in the table, and that the record's email lacks."""
    column, comparison = records.columns[attribute], compared.comparisons[attribute]
    # Both sides of all the pairs, end to end.
    codes = np.concatenate([comparison.left[rows], comparison.right[rows]])
    other_codes = np.roll(codes, len(rows))
    min_counts = np.maximum(_MIN_NAME_COUNT_RATIO * column.counts[other_codes], _MIN_NAME_COUNT)
    is_real = column.counts[codes] >= min_counts
    if attribute == Attribute.GIVEN_NAME:
        is_real |= is_in_sorted(column.vocabulary.hashes[codes], _hash_listed_names())
    if (emails := records.columns.get(Attribute.EMAIL)) is not None:
        email_codes = emails.codes[0, np.concatenate([compared.pairs.left[rows], compared.pairs.right[rows]])]
        indexes = np.flatnonzero(~is_real & (email_codes >= 0))
        values = pl.DataFrame(
            {
                "left": column.vocabulary.values.gather(codes[indexes]),
                "right": column.vocabulary.values.gather(other_codes[indexes]),
                "email": emails.vocabulary.values.gather(email_codes[indexes]),
            }
        )
        is_part_of_other = _RIGHT.str.contains(_LEFT, literal=True) & _is_in_email(_RIGHT)
        is_real[indexes] = values.select(_is_in_email(_LEFT) & ~is_part_of_other).to_series().to_numpy()
    return is_real[: len(rows)] & is_real[len(rows) :]


@cache
def _hash_listed_names() -> Hashes:
    return np.sort(hash_values(pl.Series(list(load_all_given_names()))))
