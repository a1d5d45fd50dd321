"""The built-in comparators."""

from functools import partial

from rapidfuzz.distance import DamerauLevenshtein, Jaro, Levenshtein

from linkr_dagster.comparators import characters, grams, quantities
from linkr_dagster.comparators.comparator import Comparator, ComparatorEntry
from linkr_dagster.comparators.phonetics import compare_phonetic
from linkr_dagster.comparators.words import WordComparator, WordOptions
from linkr_dagster.config.base import Settings
from linkr_dagster.registries import COMPARATORS


class NoOptions(Settings):
    """This comparator takes no options."""


def _build_entry(compare: Comparator) -> ComparatorEntry:
    return ComparatorEntry(NoOptions, lambda _options, _dictionaries: compare)


def _build_alignment_entry(scorer: characters.Scorer) -> ComparatorEntry:
    return _build_entry(partial(characters.compare_aligned, scorer))


BUILT_IN = {
    "exact": _build_entry(characters.compare_exact),
    "fuzzy": _build_entry(characters.compare_fuzzy),
    "word": ComparatorEntry(WordOptions, WordComparator),
    "jaro": _build_alignment_entry(Jaro.normalized_similarity),
    "jaro_winkler": _build_entry(characters.compare_jaro_winkler),
    "levenshtein": _build_alignment_entry(Levenshtein.normalized_similarity),
    "damerau_levenshtein": _build_alignment_entry(DamerauLevenshtein.normalized_similarity),
    "hamming": _build_entry(characters.compare_hamming),
    "reverse_hamming": _build_entry(characters.compare_reverse_hamming),
    "dice": _build_entry(grams.compare_dice),
    "bigram": _build_entry(grams.compare_bigram),
    "qgram": _build_entry(grams.compare_qgram),
    "cosine": _build_entry(grams.compare_cosine),
    "soundex": _build_entry(partial(compare_phonetic, "soundex")),
    "metaphone": _build_entry(partial(compare_phonetic, "metaphone")),
    "number": ComparatorEntry(
        quantities.DistanceOptions, lambda options, _: partial(quantities.compare_numbers, options)
    ),
    "date": ComparatorEntry(quantities.DistanceOptions, lambda options, _: partial(quantities.compare_dates, options)),
}

for _name, _entry in BUILT_IN.items():
    COMPARATORS.add_entry(_name, _entry)
