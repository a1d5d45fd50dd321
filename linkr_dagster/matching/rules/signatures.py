"""Signatures: the parts of a value that similar values tend to share. An automatic key is a few of them together."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from linkr_dagster.arrays import Hashes, Ints
from linkr_dagster.comparators.phonetics import encode_phonetic
from linkr_dagster.comparators.words import WordOptions
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.rules import RuleField
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER
from linkr_dagster.matching.rules.evaluation import EncodedColumn, is_exact
from linkr_dagster.matching.rules.forms import get_column_name
from linkr_dagster.standardize.domains import apply_domains


def _make_phonetic_transform(name: str) -> Callable[[pl.Series, float], pl.Series]:
    return lambda values, _: encode_phonetic(values, name)


def _extract_words(values: pl.Series) -> pl.Series:
    return values.str.to_lowercase().str.extract_all(r"\w+")


def _compute_bands(values: pl.Series, width: float, shift: float) -> pl.Series:
    days = values.str.head(10).str.to_date("%Y-%m-%d", strict=False).to_physical().cast(pl.Float64)
    return (values.cast(pl.Float64, strict=False).fill_null(days) / width + shift).floor().cast(pl.String)


# Each kind's transform of the values and a size.
_TRANSFORMS: dict[str, Callable[[pl.Series, float], pl.Series]] = {
    "whole": lambda values, _: values,
    "head": lambda values, size: values.str.head(int(size)).str.to_lowercase(),
    "tail": lambda values, size: values.str.tail(int(size)).str.to_lowercase(),
    "least": lambda values, _: _extract_words(values).list.min(),
    "greatest": lambda values, _: _extract_words(values).list.max(),
    "soundex": _make_phonetic_transform("soundex"),
    "metaphone": _make_phonetic_transform("metaphone"),
    # Two numbers less than half a band apart share a band in one of these two grids.
    "band": lambda values, size: _compute_bands(values, size, 0),
    "shifted_band": lambda values, size: _compute_bands(values, size, 0.5),
}
# Only for display, and may be reworded.
LABEL_TEMPLATES = {
    "whole": "{field}",
    "head": "first {size:g} of {field}",
    "tail": "last {size:g} of {field}",
    "least": "lowest word of {field}",
    "greatest": "highest word of {field}",
    "soundex": "soundex of {field}",
    "metaphone": "metaphone of {field}",
    "band": "{field} in bands of {size:g}",
    "shifted_band": "{field} in shifted bands of {size:g}",
}
# These seed the hashes in the stored key index. Frozen: after a change, new records would not match stored ones.
_SEED_TEMPLATES = {
    "whole": "{field}",
    "head": "first {size:g} of {field}",
    "tail": "last {size:g} of {field}",
    "least": "lowest word of {field}",
    "greatest": "highest word of {field}",
    "soundex": "soundex of {field}",
    "metaphone": "metaphone of {field}",
    "band": "{field} in bands of {size:g}",
    "shifted_band": "{field} in shifted bands of {size:g}",
}


class Signature(NamedTuple):
    """Stored as a JSON array, so the order of the fields is part of the stored format."""

    field: str
    column: str
    kind: str
    size: float
    # Whether nulls share one hash. Otherwise they have none.
    matches_nulls: bool
    # A word comparator's dictionaries, as JSON. Stop words go first, and synonyms get one spelling.
    dictionary_json: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return LABEL_TEMPLATES[self.kind].format(field=self.field, size=self.size)

    @property
    def seed_text(self) -> str:
        return _SEED_TEMPLATES[self.kind].format(field=self.field, size=self.size)

    def transform_values(self, values: pl.Series) -> pl.Series:
        if self.dictionary_json:
            word_lists = {
                str(index): Dictionary.model_validate_json(document)
                for index, document in enumerate(self.dictionary_json)
            }
            values = apply_domains(
                values, ["words"], {"words": DomainConfig(dictionaries=tuple(word_lists))}, word_lists
            )
        return _TRANSFORMS[self.kind](values, self.size)

    def hash_records(self, column: EncodedColumn) -> Hashes:
        """Return each record's hash, or 0 if it has none. Where the transform gives null, the value is hashed."""
        vocabulary = column.vocabulary
        value_hashes = vocabulary.hashes
        if (self.kind != "whole" or self.dictionary_json) and len(value_hashes):
            value_hashes = self.transform_values(vocabulary.values).fill_null(vocabulary.values).hash().to_numpy()
        return np.append(value_hashes | np.uint64(1), np.uint64(2 * self.matches_nulls)).take(column.codes)


def list_signatures(field: RuleField, dictionaries: Mapping[str, Dictionary]) -> list[Signature]:
    """Return the candidate signatures of `field`, starting with the entire value."""
    kinds: list[tuple[str, float]] = [("whole", 0)]
    if field.compare in ("soundex", "metaphone"):
        kinds.append((field.compare, 0))
    elif field.compare in ("number", "date"):
        max_distance = float(field.options.get("offset", 0)) + 2 * float(field.options.get("scale", 1))
        kinds += [("band", 2 * max_distance or 1), ("shifted_band", 2 * max_distance or 1)]
    elif not is_exact(field):
        kinds += [("head", 1), ("head", 2), ("head", 4), ("head", 8), ("tail", 2), ("tail", 4), ("tail", 8)]
        if "levenshtein" not in field.compare and "jaro" not in field.compare and "hamming" not in field.compare:
            kinds += [("least", 0), ("greatest", 0)]
    dictionary_json: tuple[str, ...] = ()
    if field.compare == "word":
        options = WordOptions(**field.options)
        word_lists = [options, *(dictionaries[name] for name in options.dictionaries)]
        dictionary_json = tuple(
            dictionary.model_dump_json(include={"stop_words", "synonyms"}) for dictionary in word_lists
        )
        if options.phonetic or options.sound_alike_weight:
            kinds.append(("soundex" if options.phonetic == "soundex" else "metaphone", 0))
    return [
        Signature(field.field, get_column_name(field), kind, size, field.null_similar, dictionary_json)
        for kind, size in kinds
    ]


def combine_signatures(
    key: Sequence[Signature], hashes: Mapping[Signature, Hashes], record_count: int
) -> tuple[Ints, Hashes]:
    """The records that have all of a key's signatures, and their values for it. The empty key is one block of all."""
    is_complete = np.ones(record_count, bool)
    values = np.full(
        record_count,
        zlib.crc32(
            repr([(signature.column, signature.seed_text, signature.dictionary_json) for signature in key]).encode()
        ),
        np.uint64,
    )
    for signature in key:
        is_complete &= hashes[signature] != 0
        values += hashes[signature]
        values *= HASH_MULTIPLIER
    positions = np.flatnonzero(is_complete)
    return positions, values[positions]
