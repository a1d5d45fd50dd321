"""The `word` comparator: the overlap of two values' words, ignoring order, case and accents."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field

from linkr_dagster.arrays import Bools, Floats, Ints
from linkr_dagster.comparators.bags import Bags, compute_ratio, find_common_keys, pack_keys
from linkr_dagster.comparators.folding import encode_sides, encode_values, fold_text
from linkr_dagster.comparators.phonetics import encode_phonetic
from linkr_dagster.config.base import StringList
from linkr_dagster.config.domains import Dictionary
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.registries import PHONETICS

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}"
_CHARACTER = rf"[[{_UNSPACED_SCRIPTS}]&&[\p{{L}}\p{{Nl}}]]\p{{M}}*"
_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[[{_UNSPACED_SCRIPTS}]&&[\p{{L}}\p{{Nl}}]]]+"
# Joins the words of a phrase into one token. It cannot occur in a word.
_PHRASE_SEPARATOR = "_"


def _validate_phonetic_name(name: str) -> str:
    if name not in PHONETICS.list_names():
        raise ValueError(describe_unknown_name(PHONETICS.kind, name, PHONETICS.list_names()))
    return name


class WordOptions(Dictionary):
    ignore: str = Field("", description="Characters to remove, so that they do not end a word.")
    dictionaries: StringList = Field((), description="Dictionaries whose stop words and synonyms apply too.")
    synonym_weight: float = Field(1, ge=0, le=1, description="What a synonym counts, where an equal word counts 1.")
    phonetic: Annotated[str, AfterValidator(_validate_phonetic_name)] | None = Field(
        None, description="The phonetic function that finds sound-alikes; metaphone if only their weight is set."
    )
    sound_alike_weight: float | None = Field(
        None, ge=0, lt=1, description="What a sound-alike counts; 0.8 if only the phonetic function is set."
    )
    min_word_ratio: float = Field(
        0, ge=0, le=1, description="The score is 0 where the smaller word count over the larger is below this."
    )


class WordComparator:
    """Scores twice the weight of the paired words, divided by the total word count of both values.

    Each word is paired at most once: with an equal word if there is one, else by the equivalence of highest weight.
    """

    def __init__(self, options: WordOptions, dictionaries: Mapping[str, Dictionary]) -> None:
        for name in options.dictionaries:
            if name not in dictionaries:
                raise LinkrError(describe_unknown_name("dictionary", name, dictionaries))
        active_dictionaries = [options, *(dictionaries[name] for name in options.dictionaries)]
        self._options = options
        self._phonetic = options.phonetic or "metaphone"
        self._phonetic_weight = options.sound_alike_weight
        if self._phonetic_weight is None and options.phonetic:
            self._phonetic_weight = 0.8
        self._stop_phrases = dict.fromkeys(
            self._normalize_phrases(word for dictionary in active_dictionaries for word in dictionary.stop_words), ""
        )
        self._preferred_terms = self._build_synonym_map(active_dictionaries) if options.synonym_weight else {}
        self._joined_phrases = {
            phrase: phrase.replace(" ", _PHRASE_SEPARATOR) for phrase in self._preferred_terms if " " in phrase
        }

    def __call__(self, left: pl.Series, right: pl.Series) -> Floats:
        values, left_bags, right_bags = encode_sides(left, right)
        words = self._tokenize_text(values)
        scores = self._score_word_lists(_replace_phrases(words, self._stop_phrases), left_bags, right_bags)
        if self._joined_phrases:
            # A phrase is one token when compared with its synonym, but several when compared with some of its own
            # words.
            scores = np.maximum(
                scores,
                self._score_word_lists(
                    _replace_phrases(words, self._joined_phrases | self._stop_phrases), left_bags, right_bags
                ),
            )
        return scores

    def _tokenize_text(self, text: pl.Series) -> pl.Series:
        # An apostrophe is never a word boundary. Ignored letters are removed before folding, so that ignoring é does
        # not ignore e.
        ignored = {"'", "`", "´", *self._options.ignore.lower()}
        stripped = text.str.normalize("NFC").str.to_lowercase().str.replace_many(sorted(ignored), [""])
        ignored_punctuation = sorted(character for character in ignored if not character.isalnum())
        # Folding would expand ™ to letters and append them to the preceding word.
        spaced = stripped.str.replace_all(r"\p{So}", " ")
        return fold_text(spaced).str.replace_many(ignored_punctuation, [""]).str.extract_all(f"{_CHARACTER}|{_WORD}")

    def _normalize_phrases(self, entries: Iterable[str]) -> list[str]:
        raw_phrases = pl.Series(list(entries), dtype=pl.String)
        return [phrase for phrase in self._tokenize_text(raw_phrases).list.join(" ") if phrase]

    def _build_synonym_map(self, active_dictionaries: Sequence[Dictionary]) -> dict[str, str]:
        """Map each phrase to its preferred term. If two entries conflict, the first takes precedence."""
        entries = [
            (word, preferred)
            for dictionary in active_dictionaries
            for preferred, synonyms in dictionary.synonyms.items()
            for word in (preferred, *synonyms)
        ]
        phrases, preferred_terms = (
            self._tokenize_text(pl.Series([pair[side] for pair in entries], dtype=pl.String)).list.join(" ")
            for side in (0, 1)
        )
        return {
            phrase: preferred or phrase
            for phrase, preferred in zip(phrases[::-1], preferred_terms[::-1], strict=True)
            if phrase
        }

    def _score_word_lists(self, words: pl.Series, left_bags: Ints, right_bags: Ints) -> Floats:
        word_counts = words.list.len().cast(pl.Int64).to_numpy()
        if not word_counts.any():
            return np.zeros(len(left_bags))
        vocabulary, items = encode_values(words.explode(empty_as_null=False))
        # Word codes are in alphabetical order, so that the choice of word to pair is independent of the rest of the
        # batch.
        order = vocabulary.arg_sort().to_numpy()
        bags = Bags.from_occurrences(
            np.repeat(np.arange(len(words)), word_counts), np.argsort(order)[items], len(words)
        )
        equivalences = self._build_equivalences(vocabulary.gather(order))
        paired_weights = np.concatenate(
            [
                _sum_paired_weights(bags, left_bags[chunk], right_bags[chunk], equivalences)
                for chunk in bags.iter_chunks(left_bags, right_bags)
            ]
        )
        min_counts = np.minimum(word_counts[left_bags], word_counts[right_bags])
        max_counts = np.maximum(word_counts[left_bags], word_counts[right_bags])
        return compute_ratio(2 * paired_weights, min_counts + max_counts) * (
            compute_ratio(min_counts.astype(np.float64), max_counts) >= self._options.min_word_ratio
        )

    def _build_equivalences(self, vocabulary: pl.Series) -> list[tuple[float, Ints]]:
        """Return (weight, class of each word) for each equivalence between unequal words, by descending weight."""
        equivalences = []
        phrases = vocabulary.str.replace_all(_PHRASE_SEPARATOR, " ", literal=True)
        if self._preferred_terms:
            equivalences.append(
                (self._options.synonym_weight, encode_values(phrases.replace(self._preferred_terms))[1])
            )
        if self._phonetic_weight:
            codes = encode_phonetic(phrases, self._phonetic)
            # A word without a code, or a joined phrase, gets a singleton class.
            has_code = codes.is_not_null() & (phrases == vocabulary)
            equivalences.append(
                (self._phonetic_weight, encode_values(("+" + codes).zip_with(has_code, "-" + vocabulary))[1])
            )
        return sorted(equivalences, key=lambda equivalence: -equivalence[0])


def _replace_phrases(words: pl.Series, phrases: Mapping[str, str]) -> pl.Series:
    """Replace sequences of complete words, longest first."""
    if not phrases:
        return words
    sorted_phrases = sorted(phrases, key=len, reverse=True)
    delimited = ("<" + words.list.join("><") + ">").str.replace_many(
        [f"<{phrase.replace(' ', '><')}>" for phrase in sorted_phrases],
        [f"<{phrases[phrase]}>" for phrase in sorted_phrases],
        leftmost=True,
    )
    return delimited.str.extract_all("[^<>]+")


def _sum_paired_weights(
    bags: Bags, left_bags: Ints, right_bags: Ints, equivalences: Sequence[tuple[float, Ints]]
) -> Floats:
    """Return the total weight of the paired words for each pair of bags."""
    (left_keys, left_counts), (right_keys, right_counts) = bags.expand_items(left_bags), bags.expand_items(right_bags)
    left_indices, right_indices = find_common_keys(left_keys, right_keys)
    equal_counts = np.minimum(left_counts[left_indices], right_counts[right_indices])
    total_weights = np.bincount(left_keys[left_indices] >> 32, equal_counts, len(left_bags)).astype(np.float64)
    left_counts[left_indices] -= equal_counts
    right_counts[right_indices] -= equal_counts
    left_unpaired, right_unpaired = np.repeat(left_keys, left_counts), np.repeat(right_keys, right_counts)
    for weight, classes in equivalences:
        left_unpaired, left_class_keys = _sort_by_class(left_unpaired, classes)
        right_unpaired, right_class_keys = _sort_by_class(right_unpaired, classes)
        is_paired = _has_partner(left_class_keys, right_class_keys)
        total_weights += weight * np.bincount(left_unpaired[is_paired] >> 32, minlength=len(left_bags))
        left_unpaired = np.sort(left_unpaired[~is_paired])
        right_unpaired = np.sort(right_unpaired[~_has_partner(right_class_keys, left_class_keys)])
    return total_weights


def _sort_by_class(keys: Ints, classes: Ints) -> tuple[Ints, Ints]:
    """Sort the (pair, word) `keys` by (pair, class), and return them with the (pair, class) keys."""
    class_keys = pack_keys(keys >> 32, classes[keys & 0xFFFFFFFF])
    order = np.argsort(class_keys, kind="stable")
    return keys[order], class_keys[order]


def _has_partner(sorted_keys: Ints, other_keys: Ints) -> Bools:
    """The nth occurrence of a key in `sorted_keys` has a partner if `other_keys` contains it at least n times."""
    occurrence_indices = np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
    return occurrence_indices < np.searchsorted(other_keys, sorted_keys, "right") - np.searchsorted(
        other_keys, sorted_keys
    )
