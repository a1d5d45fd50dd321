"""Dictionary encoding of columns, and the arrays derived from their distinct values for comparison."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from string import ascii_lowercase
from typing import Literal, Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Hashes, Ints, Pairs
from linkr_dagster.executors import split_range
from linkr_dagster.standardize.wordlists import load_nickname_pairs

# Which derived arrays the comparison of a column needs.
type Encoding = Literal["exact", "words", "digits", "date"]

# The 64-bit golden ratio, for combining hashes.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Longer values are compared by their prefixes, which bounds the cost of a pair.
MAX_COMPARED_LENGTH = 100
# Letters take the low bits of a mask; digits and punctuation take the high ones.
_CHARACTER_BITS = np.uint64(1) << np.where(np.arange(256) > 63, np.arange(256) % 32, 32 + np.arange(256) % 32).astype(
    np.uint64
)
# Applied in order. The first keeps a feminine ending, which would otherwise pass for a silent letter.
_PHONETIC_PATTERNS = (
    ("(...)(ll|nn|tt)e$", "${1}${2}a"),
    ("ph|v", "f"),
    ("ck|c|q", "k"),
    ("z", "s"),
    ("x", "ks"),
    ("ou", "u"),
    ("(...[^aeiou])(?:e([nr])|i(n))$", "${1}${2}${3}"),
    ("ae", "ea"),
    ("(.)h", "${1}"),
    ("(ey|ie|ee)$|y", "i"),
    ("(...)e$", "${1}"),
)
_EQUIVALENT_SPELLINGS = {"geo": "je", "ge": "je", "gi": "ji", "ce": "se", "ci": "si", "sch": "s", "gh": "", "w": "v"}
# Plain replacements, since a large table has too many names for `_PHONETIC_PATTERNS`.
_COARSE_SOUNDS = {"ph": "f", "v": "f", "c": "k", "q": "k", "z": "s", "x": "ks", "h": ""} | dict.fromkeys("eiouy", "a")


def _collapse_double_letters[T: (pl.Series, pl.Expr)](names: T) -> T:
    return names.str.replace_many([letter * 2 for letter in ascii_lowercase], list(ascii_lowercase))


def hash_values(values: pl.Series) -> Hashes:
    return values.hash().to_numpy()


def look_up_hashes(known_hashes: Hashes, query_hashes: Hashes) -> tuple[Ints, Bools]:
    """Return the index of each query hash in the sorted `known_hashes`, and whether it is present."""
    if not len(known_hashes):
        return np.zeros(len(query_hashes), np.intp), np.zeros(len(query_hashes), bool)
    indexes = np.minimum(np.searchsorted(known_hashes, query_hashes), len(known_hashes) - 1)
    return indexes, known_hashes[indexes] == query_hashes


def sort_hash_prefixes(hashes: Hashes) -> tuple[Hashes, np.uint64]:
    """Return `hashes` sorted, with the low bits of each replaced by its original index, and the number of those bits.

    This is several times faster than an argsort. Hashes that differ only in the low bits may be out of order.
    """
    index_bits = np.uint64(len(hashes).bit_length())
    packed = hashes >> index_bits << index_bits | np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    return packed, index_bits


def argsort_by_content(sort_columns: Iterable[pl.Series], positions: Ints) -> Ints:
    """Return the permutation that sorts by `sort_columns`, with nulls last, and then by `positions`."""
    frame = pl.DataFrame({str(index): column for index, column in enumerate([*sort_columns, pl.Series(positions)])})
    return frame.select(pl.arg_sort_by(frame.columns, nulls_last=True)).to_series().to_numpy().astype(np.intp)


def has_equal_codes(code_arrays: Iterable[Ints], pairs: Pairs) -> Bools:
    """Return whether each pair's records are equal in all of `code_arrays`, whose last axis is the position."""
    is_equal = np.ones(len(pairs), bool)
    for codes in map(np.atleast_2d, code_arrays):
        is_equal &= (codes.take(pairs.left, axis=1) == codes.take(pairs.right, axis=1)).all(axis=0)
    return is_equal


@dataclass(frozen=True)
class Vocabulary:
    """Distinct values in hash order. No stored or scored result may depend on that order."""

    values: pl.Series
    hashes: Hashes

    def cache_arrays(self, encoding: Encoding, is_phonetic: bool = False) -> None:
        """Compute the cached arrays that `encoding` needs, before several threads request them at once."""
        if encoding in ("words", "digits"):
            _ = self.shapes
        if encoding == "digits":
            _ = self.packed_suffixes
        if encoding == "date":
            _ = self.dates
        if is_phonetic:
            _ = self.skeletons, self.umlaut_hashes

    @cached_property
    def shapes(self) -> ValueSketches:
        return ValueSketches.from_values(self.values)

    @cached_property
    def prefixes(self) -> pl.Series:
        return (
            self.values.str.head(MAX_COMPARED_LENGTH)
            if (self.shapes.length >= MAX_COMPARED_LENGTH).any()
            else self.values
        )

    @cached_property
    def packed_suffixes(self) -> Ints:
        """The last 15 characters of each value, four bits to each. Digits stay distinct; letters may not."""
        padded = self.values.str.tail(15).str.pad_start(16, "0").str.join("").item().encode("ascii", "replace")
        byte_pairs = np.frombuffer(padded, np.uint8).reshape(-1, 2)
        return (byte_pairs[:, 0] << 4 | byte_pairs[:, 1] & 15).view(">i8").astype(np.int64)

    @cached_property
    def dates(self) -> tuple[Ints, Ints]:
        """Each date as hexadecimal YYYYMMDD, or -1 if invalid, and its year. An ambiguous day order is retained."""
        iso = self.values.str.replace("^(..)/(..)/(....)$", "${3}-${1}-${2}").str.replace(
            r"^([0-9]{4})(?:\.0)?$", "${1}-00"
        )
        iso = iso.str.replace("^([0-9]{2})[-/.]([0-9]{4})$", "${2}-${1}").str.replace(
            "^([0-9]{4})[-/]([0-9]{2})$", "${1}-${2}-00"
        )
        # An unparsed date in words still yields a year. Invalid digits yield no date, and so no disagreement.
        year_only = iso.str.extract("^(?:.*[a-z]{2}[^0-9]*|)((?:1[6-9]|20)[0-9]{2})(?:[^0-9]*[a-z]{2}.*)?$") + "-00-00"
        digits = (
            iso.str.extract("^[0-9]{4}-[0-9]{2}-[0-9]{2}$", 0)
            .fill_null(year_only)
            .str.replace_all("-", "", literal=True)
        )
        years = digits.str.head(4).cast(pl.Int16).fill_null(0)
        return digits.str.to_integer(base=16).fill_null(-1).to_numpy(), years.to_numpy()

    @cached_property
    def nickname_ids(self) -> Ints:
        """Each value's row in `nicknames()`; row 0 is related to nothing."""
        indexes, is_found = look_up_hashes(load_nickname_index()[0], self.hashes)
        return np.where(is_found, indexes + 1, 0).astype(np.int16)

    @cached_property
    def umlaut_hashes(self) -> Hashes:
        """Equal for Muller and Mueller, the two spellings of Müller."""
        return hash_values(self.values.str.replace_many({"ae": "a", "oe": "o", "ue": "u"}))

    @cached_property
    def skeletons(self) -> Hashes:
        """The hash of each value's phonetic form without inner vowels, which Arabic and Hebrew do not write."""
        sounds = _collapse_double_letters(
            self.values.str.replace_many(_EQUIVALENT_SPELLINGS, leftmost=True).str.replace_many(
                _COARSE_SOUNDS, leftmost=True
            )
        )
        consonants = sounds.str.replace_many(["a"], [""])
        # Too many short names share their consonants, so these retain their vowel positions.
        skeletons = hash_values(consonants.zip_with(consonants.str.len_bytes() >= 3, sounds))
        return skeletons + sounds.str.ends_with("a").to_numpy()


def encode_column(column: pl.Series) -> tuple[Vocabulary, Ints]:
    """Return the distinct values, and each record's index into them, or -1 for null."""
    rows = np.flatnonzero(column.is_not_null().to_numpy())
    hashes = hash_values(column)[rows]
    packed, index_bits = sort_hash_prefixes(hashes)
    order = (packed & (np.uint64(1) << index_bits) - np.uint64(1)).view(np.int64)
    ordered = hashes[order]
    if (ordered[1:] < ordered[:-1]).any():
        exact_order = np.argsort(ordered, kind="stable")
        order, ordered = order[exact_order], ordered[exact_order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    rows = rows[order]
    codes = np.full(len(column), -1, np.int32)
    codes[rows] = np.cumsum(is_first, dtype=np.int32) - 1
    return Vocabulary(column.gather(rows[is_first]).rechunk(), ordered[is_first]), codes


@dataclass(frozen=True)
class ValueSketches:
    """A summary of each value that rules out most dissimilar pairs without reading the text."""

    length: Ints
    # A bit for each character that occurs.
    mask: Hashes
    first_byte: Ints

    @classmethod
    def from_values(cls, values: pl.Series) -> Self:
        length = values.str.len_bytes().to_numpy().astype(np.int64)
        mask, first = np.zeros(len(values), np.uint64), np.zeros(len(values), np.uint8)
        for chunk in split_range(len(values), 1 << 14) if len(values) else ():
            text = np.frombuffer(values[chunk].str.join("").item().encode(), np.uint8)
            starts = np.cumsum(length[chunk]) - length[chunk]
            mask[chunk], first[chunk] = np.bitwise_or.reduceat(_CHARACTER_BITS.take(text), starts), text[starts]
        return cls(np.minimum(length, MAX_COMPARED_LENGTH).astype(np.int16), mask, first)


@cache
def load_nickname_index() -> tuple[Hashes, Ints]:
    """Return the sorted hashes of known names, and a matrix of their relations.

    An entry is 2 for a name and its nickname, and 1 for two nicknames of the same name.
    """
    pairs = pl.DataFrame(load_nickname_pairs(), schema=["formal", "short"], orient="row")
    # Peggy is also Peggie.
    respelled = pairs.with_columns(pl.col("short").str.replace("(...)y$", "${1}ie"))
    pairs = pl.concat([pairs, respelled]).unique()
    known_hashes = np.unique(hash_values(pl.concat(pairs.get_columns())))
    related = np.zeros((len(known_hashes) + 1, len(known_hashes) + 1), np.int8)
    for strength, related_names in ((1, pairs.join(pairs, on="formal").drop("formal")), (2, pairs)):
        left_ids, right_ids = (np.searchsorted(known_hashes, hash_values(column)) + 1 for column in related_names)
        related[left_ids, right_ids] = related[right_ids, left_ids] = strength
    return known_hashes, related


def build_sound_expression(names: pl.Expr) -> pl.Expr:
    """Return a form that the spellings of one given name share, as Marc and Mark do."""
    sounds = names.str.replace_many(_EQUIVALENT_SPELLINGS, leftmost=True)
    for spelling, sound in _PHONETIC_PATTERNS:
        sounds = sounds.str.replace_all(spelling, sound)
    return _collapse_double_letters(sounds)


@dataclass(frozen=True)
class Frequencies:
    """The training frequency of each value of a feature. Values that occur once are omitted."""

    # Columns `value` and `count`. A count of 0 marks a value that is treated as null.
    table: pl.DataFrame
    total_count: int

    @cached_property
    def _index(self) -> tuple[Hashes, Ints]:
        hashes = hash_values(self.table["value"])
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.append(self.table["count"].to_numpy()[order].astype(np.int32), np.int32(1))

    @property
    def placeholders(self) -> pl.Series:
        return self.table.filter(count=0)["value"]

    def retain_values(self, values: pl.Series) -> Frequencies:
        """Return the counts of only `values`. The total is unchanged, and so are their relative frequencies."""
        return Frequencies(self.table.filter(pl.col("value").is_in(values.implode())), self.total_count)

    def look_up_counts(self, vocabulary: Vocabulary) -> Ints:
        hashes, counts = self._index
        indexes, is_found = look_up_hashes(hashes, vocabulary.hashes)
        return counts[np.where(is_found, indexes, -1)]
