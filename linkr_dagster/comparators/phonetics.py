"""Phonetic encodings, which give equal codes to values with similar pronunciation."""

from collections.abc import Callable
from functools import partial

import jellyfish
import polars as pl
from anyascii import anyascii

from linkr_dagster.arrays import Floats
from linkr_dagster.comparators.folding import encode_sides
from linkr_dagster.registries import PHONETICS, wrap_user_function

# Maps distinct non-empty values to their codes.
type Phonetic = Callable[[pl.Series], pl.Series]


def encode_phonetic(values: pl.Series, name: str) -> pl.Series:
    """Return each value's code under the phonetic function `name`, or null if the value is empty or has no code."""
    phonetic: Phonetic = PHONETICS[name]
    distinct_values = values.filter(values.str.strip_chars_start() != "").unique(maintain_order=True)
    if not len(distinct_values):
        return values.clear(len(values))
    return values.replace_strict(distinct_values, phonetic(distinct_values), default=None, return_dtype=pl.String)


def compare_phonetic(name: str, left: pl.Series, right: pl.Series) -> Floats:
    values, left_indices, right_indices = encode_sides(left, right)
    codes = encode_phonetic(values, name)
    return (codes.gather(left_indices) == codes.gather(right_indices)).fill_null(False).cast(pl.Float64).to_numpy()


def register_phonetic(name: str, function: Callable[[str], str | None]) -> None:
    """Register the scalar `function` as a phonetic function. A code that is None or empty matches nothing."""

    def call_and_validate(value: str) -> str | None:
        code: object = function(value)
        if code is None or isinstance(code, str):
            return code or None
        raise TypeError(f"it must return text or None, not {type(code).__name__}")

    PHONETICS.add_entry(
        name,
        partial(_map_values, wrap_user_function("phonetic function", name, call_and_validate)),
        is_user_defined=True,
    )


def _map_values(function: Callable[[str], str | None], values: pl.Series) -> pl.Series:
    return pl.Series(list(map(function, values.to_list())), dtype=pl.String)


def _encode_transliterated(function: Callable[[str], str], values: pl.Series) -> pl.Series:
    """Transliterate `values` and apply `function`, which supports only A to Z.

    Digits are appended to the code unchanged; otherwise Flat 12 would match Flat 93. A value whose letters are all
    silent, or that has neither letters nor digits, matches only itself.
    """
    non_ascii_indices = (values.str.len_bytes() != values.str.len_chars()).arg_true()
    latin = values.clone().scatter(
        non_ascii_indices, _map_values(anyascii, values.gather(non_ascii_indices).str.normalize("NFC"))
    )
    letters = latin.str.replace_all("[^A-Za-z]+", "").str.to_uppercase()
    letter_codes = _map_values(function, letters)
    codes = letters.zip_with(letter_codes == "", letter_codes) + latin.str.replace_all("[^0-9]+", "")
    return values.zip_with(codes == "", codes)


PHONETICS.add_entry("soundex", partial(_encode_transliterated, jellyfish.soundex))
PHONETICS.add_entry("metaphone", partial(_encode_transliterated, jellyfish.metaphone))
PHONETICS.add_entry("nysiis", partial(_encode_transliterated, jellyfish.nysiis))
