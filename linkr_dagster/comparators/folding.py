"""Case and accent folding, and dictionary encoding of a batch's values."""

import unicodedata
from functools import cache

import polars as pl

from linkr_dagster.arrays import Ints


def encode_sides(left: pl.Series, right: pl.Series) -> tuple[pl.Series, Ints, Ints]:
    """Return the distinct values of both series, and the index into them of each `left` and each `right` value."""
    values, codes = encode_values(pl.concat([left, right]))
    return values, codes[: len(left)], codes[len(left) :]


def encode_values(text: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct values of `text`, which must have no nulls, and the index into them of each value."""
    values = text.unique()
    return values, text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).to_numpy()


def fold_text(text: pl.Series) -> pl.Series:
    """Convert to lower case and remove accents. Non-Latin scripts are retained, including their vowel marks."""
    non_ascii_indices = (text.str.len_bytes() != text.str.len_chars()).arg_true()
    lowercase = text.str.to_lowercase()
    if not len(non_ascii_indices):
        return lowercase
    decomposed = text.gather(non_ascii_indices).str.normalize("NFKD").str.to_lowercase()
    characters = [
        character for character in set(decomposed.str.join("").item()) if _fold_character(character) != character
    ]
    if characters:
        decomposed = decomposed.str.replace_many(characters, [_fold_character(character) for character in characters])
    return lowercase.scatter(non_ascii_indices, decomposed.str.normalize("NFC"))


@cache
def _fold_character(character: str) -> str:
    from anyascii import anyascii

    name = unicodedata.name(character, "")
    if unicodedata.combining(character) and name.startswith(("COMBINING", "HEBREW", "ARABIC")) and "KANA" not in name:
        return ""
    # These have no decomposition: ø, ł, ß, curly apostrophes and invisible characters such as the soft hyphen.
    if name.startswith(("LATIN", "MODIFIER LETTER")) or unicodedata.category(character) in ("Pi", "Pf", "Cf"):
        return anyascii(character).lower()
    return character.casefold()
