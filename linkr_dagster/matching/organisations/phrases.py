"""Word-level comparison of names and streets, in any word order, weighted by inverse frequency."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Hashes, Ints
from linkr_dagster.matching.core.edit_distance import count_edits
from linkr_dagster.matching.core.encoding import Frequencies, Vocabulary, encode_column, hash_values
from linkr_dagster.matching.organisations.locations import reduce_umlauts
from linkr_dagster.standardize.vocabularies import load_countries
from linkr_dagster.standardize.wordlists import load_words

LEVELS = (
    "blank",
    "different",
    "a word in common",
    "mostly the same words",
    "a word that marks an affiliate",
    "another number",
    "part of the other",
    "an acronym",
    "one word more",
    "a slip",
    "equal",
)
(
    MISSING,
    DIFFERENT,
    SHARED_WORD,
    MOSTLY_SHARED,
    AFFILIATE_WORD,
    DIFFERENT_NUMBER,
    SUBSET,
    ACRONYM,
    ONE_EXTRA_WORD,
    TYPO,
    EQUAL,
) = range(len(LEVELS))
MAX_WORDS = 8
_MAX_LENGTH = 100
# A table's word counts outweigh the prior once it has this many phrases.
_PRIOR_PHRASES, _PRIOR_U_PROBABILITY = 300, 1e-3
# A word that this many distinct phrases have is no typo, unless the other spelling is this many times as frequent.
_MIN_ESTABLISHED_COUNT, _MAX_TYPO_RATIO = 3, 4
# No system has a shorter name field, so a shorter prefix is no truncation.
_MIN_TRUNCATED_LENGTH = 14
_ROMAN_NUMERAL = "[ivx]{2,4}|xl"


def split_words(values: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    """Return, for each word, the index of its phrase, its index within the phrase, and its text."""
    word_lists = values.str.replace_all(",", "", literal=True).str.split(" ").list.head(MAX_WORDS)
    counts = word_lists.list.len().to_numpy().astype(np.int64)
    phrase_indexes = np.repeat(np.arange(len(values)), counts)
    return (
        phrase_indexes,
        np.arange(len(phrase_indexes)) - (np.cumsum(counts) - counts)[phrase_indexes],
        word_lists.explode().head(len(phrase_indexes)),
    )


@dataclass(frozen=True)
class Phrases:
    """The distinct values of a column. `words` has a column of codes for each, filled up with -1."""

    is_name: bool
    words: Ints
    word_counts: Ints
    vocabulary: Vocabulary
    # For each word, with a last entry for -1: its information in nats, and a bit for each of its characters.
    letter_masks: Hashes
    weight: Floats
    is_number: Bools
    is_affiliate_word: Bools
    # A word such as `services`, which a short name omits and an affiliate adds.
    is_trade_word: Bools
    # Whether it has too few vowels for a word, as `srvcs` has.
    is_contraction: Bools
    phrase_counts: Ints
    concatenated: pl.Series
    lengths: Ints
    concatenated_hashes: Hashes
    initials: Hashes

    @classmethod
    def from_values(cls, values: pl.Series, frequencies: Frequencies, is_name: bool) -> Self:
        phrase_indexes, word_indexes, text = split_words(values)
        vocabulary, codes = encode_column(text)
        vocabulary.cache_arrays("words")
        words = np.full((int(word_indexes.max(initial=0)) + 1, len(values)), -1, np.int32)
        words[word_indexes, phrase_indexes] = codes
        counts = frequencies.look_up_counts(vocabulary)
        u_probabilities = (np.maximum(counts - 2, 0) + 0.3 + _PRIOR_PHRASES * _PRIOR_U_PROBABILITY) / (
            frequencies.total_count + _PRIOR_PHRASES
        )
        weight = np.append(np.maximum(-np.log(u_probabilities), 1), 0).astype(np.float32)
        is_number = np.append(
            vocabulary.values.str.contains(f"^[0-9]|^(?:{_ROMAN_NUMERAL}|[ivx]|[a-z][0-9]+)$").to_numpy(), False
        )
        is_affiliate_word = np.append(_is_affiliate_word(vocabulary.values).to_numpy() & is_name, False)
        is_contraction = vocabulary.values.str.contains("^.[^aeiou]+$|^.[^aeiou]{3,}[aeiou][^aeiou]+$").to_numpy()
        concatenated = values.str.replace_many([" ", ","], [""]).str.head(_MAX_LENGTH)
        initials = values.str.replace_all("([^ ])[^ ]* ?", "${1}")
        sizes, letter_masks = (
            np.bincount(phrase_indexes, minlength=len(values)).astype(np.int8),
            np.append(vocabulary.shapes.mask, np.uint64(0)),
        )
        return cls(
            is_name,
            words,
            sizes,
            vocabulary,
            letter_masks,
            weight,
            is_number,
            is_affiliate_word,
            np.append(vocabulary.values.is_in(load_words("organisation_words")).to_numpy(), False),
            is_contraction,
            counts,
            concatenated,
            concatenated.str.len_bytes().cast(pl.Int16).to_numpy(),
            hash_values(reduce_umlauts(concatenated)),
            hash_values(reduce_umlauts(initials)),
        )

    def compare_values(self, left: Ints, right: Ints) -> tuple[Ints, Floats]:
        """Return the comparison level of each pair of unequal values, and their shared information in nats."""
        levels, shared_weight = np.empty(len(left), np.int8), np.empty(len(left))
        # The cost is quadratic in the word count, so short values are not padded to the longest.
        max_word_counts: Ints = np.maximum(self.word_counts[left], self.word_counts[right])
        widths = max_word_counts.clip(min=min(3, len(self.words)))
        for width in np.flatnonzero(np.bincount(widths)):
            selected = np.flatnonzero(widths == width)
            levels[selected], shared_weight[selected] = self._compare_words(
                left[selected], right[selected], self.words[:width]
            )
        return levels, shared_weight

    def _compare_words(self, left: Ints, right: Ints, words: Ints) -> tuple[Ints, Floats]:
        sides = words.take(left, axis=1), words.take(right, axis=1)
        is_equal = (sides[0][:, None] == sides[1]) & (sides[0][:, None] >= 0)
        is_matched = [is_equal.any(axis=1), is_equal.any(axis=0)]
        is_number, letter_masks = [self.is_number[side] for side in sides], [self.letter_masks[side] for side in sides]
        is_unmatched_word = [
            (side >= 0) & ~matched_mask & ~number
            for side, matched_mask, number in zip(sides, is_matched, is_number, strict=True)
        ]
        left_slots, right_slots, pair_indexes = self._find_typos(sides, letter_masks, is_unmatched_word)
        is_matched[0][left_slots, pair_indexes] = is_matched[1][right_slots, pair_indexes] = True
        is_exact = np.ones(len(left), bool)
        is_exact[pair_indexes] = False
        weights = [self.weight[side] for side in sides]
        shared_weight = np.minimum(
            *(_sum_weights(weight * matched_mask) for weight, matched_mask in zip(weights, is_matched, strict=True))
        )
        total_weight = np.minimum(*map(_sum_weights, weights))
        is_extra = [(side >= 0) & ~matched_mask for side, matched_mask in zip(sides, is_matched, strict=True)]
        counts = [extra_mask.sum(axis=0, dtype=np.int8) for extra_mask in is_extra]
        min_extra, max_extra = np.minimum(*counts), np.maximum(*counts)
        numbers = [(extra_mask & number).any(axis=0) for extra_mask, number in zip(is_extra, is_number, strict=True)]
        has_numbers, sizes = numbers[0] | numbers[1], (self.word_counts[left], self.word_counts[right])
        # Without a counterpart, I, V and X are initials rather than numerals.
        has_long_number = has_numbers & (np.abs(self.lengths[left] - self.lengths[right]) > 1)
        matched_count = np.minimum(sizes[0] - counts[0], sizes[1] - counts[1])
        concatenated = self.concatenated_hashes[left], self.concatenated_hashes[right]
        is_acronym = ((concatenated[0] == self.initials[right]) & (sizes[1] > 1)) | (
            (concatenated[1] == self.initials[left]) & (sizes[0] > 1)
        )
        affiliate_words = [
            (extra_mask & self.is_affiliate_word[side]).any(axis=0)
            for extra_mask, side in zip(is_extra, sides, strict=True)
        ]
        # One source adds an outlet's number to the brand, and another its district.
        has_only_extra_numbers = (
            ~((is_extra[0] & ~is_number[0]).any(axis=0) & (is_extra[1] & ~is_number[1]).any(axis=0)) & self.is_name
        )
        has_trade_word = (
            (is_extra[0] & self.is_trade_word[sides[0]]) | (is_extra[1] & self.is_trade_word[sides[1]])
        ).any(axis=0)
        has_affiliate_word = affiliate_words[0] | affiliate_words[1]
        is_half = shared_weight >= 0.5 * total_weight
        levels = np.select(
            [
                (concatenated[0] == concatenated[1]) | ((max_extra == 0) & is_exact),
                max_extra == 0,
                (numbers[0] & numbers[1]) | (affiliate_words[0] & affiliate_words[1] & (max_extra == 1)),
                is_acronym,
                has_affiliate_word & is_half,
                (min_extra == 0) & (max_extra == 1) & (matched_count > 1) & ~has_long_number & ~has_trade_word,
                (min_extra == 0) | (has_only_extra_numbers & (matched_count > 0)),
                is_half,
                matched_count > 0,
            ],
            [
                EQUAL,
                TYPO,
                np.where(is_half, DIFFERENT_NUMBER, DIFFERENT),
                ACRONYM,
                AFFILIATE_WORD,
                ONE_EXTRA_WORD,
                SUBSET,
                MOSTLY_SHARED,
                SHARED_WORD,
            ],
            DIFFERENT,
        )
        # A typo in a short word, or one that joins or splits words.
        extra_letters = [
            np.bitwise_or.reduce(mask * extra_mask, axis=0)
            for mask, extra_mask in zip(letter_masks, is_extra, strict=True)
        ]
        candidates = np.flatnonzero(
            (levels < TYPO)
            & ~has_numbers
            & ((counts[0] != counts[1]) | ~self._are_established(sides, is_extra))
            & (np.bitwise_count(extra_letters[0] ^ extra_letters[1]) <= 2)
            & (extra_letters[0] & extra_letters[1] > 0)
        )
        texts = self.concatenated.gather(left[candidates]), self.concatenated.gather(right[candidates])
        is_long = self.lengths[left[candidates]] + self.lengths[right[candidates]] >= 18
        levels[candidates[(count_edits(*texts) <= 1) & is_long]] = TYPO
        # A name that ends within a word may have lost any words after it.
        candidates = np.flatnonzero((levels < TYPO) & (matched_count > 0) & ~has_numbers & (min_extra + ~is_exact == 1))
        truncated = candidates[self._is_truncated(left[candidates], right[candidates])]
        levels[truncated] = np.where((max_extra[truncated] == 1) & is_exact[truncated], TYPO, SUBSET)
        # All the words agree, so their combination is as rare as the phrase.
        shared_weight = np.where(levels >= TYPO, np.minimum(*(weight.sum(axis=0) for weight in weights)), shared_weight)
        return levels, np.where(levels == ACRONYM, 2.6 * np.minimum(np.maximum(*sizes), 5), shared_weight)

    def _is_truncated(self, left: Ints, right: Ints) -> Bools:
        """Whether one phrase is the start of the other, and long enough to have filled a fixed-width field."""
        left_text, right_text = self.concatenated.gather(left), self.concatenated.gather(right)
        is_prefix = pl.select(
            pl.lit(left_text).str.starts_with(pl.lit(right_text))
            | pl.lit(right_text).str.starts_with(pl.lit(left_text))
        ).to_series()
        min_length = np.minimum(self.lengths[left], self.lengths[right])
        return is_prefix.to_numpy() & (min_length >= _MIN_TRUNCATED_LENGTH)

    def _are_established(self, sides: tuple[Ints, Ints], is_extra: list[Bools]) -> Bools:
        """Apply `_are_distinct_words` to the first unmatched word of each side."""
        return self._are_distinct_words(
            *(
                side[extra_mask.argmax(axis=0), np.arange(side.shape[1])]
                for side, extra_mask in zip(sides, is_extra, strict=True)
            )
        )

    def _are_distinct_words(self, left: Ints, right: Ints) -> Bools:
        """Whether both words are too frequent to be a misspelling of the other, as Hansen and Hanson are."""
        counts = self.phrase_counts[left], self.phrase_counts[right]
        min_count = np.minimum(*counts)
        return (min_count >= _MIN_ESTABLISHED_COUNT) & (np.maximum(*counts) < _MAX_TYPO_RATIO * min_count)

    def _find_typos(
        self, sides: tuple[Ints, Ints], letter_masks: list[Hashes], is_unmatched_word: list[Bools]
    ) -> tuple[Ints, Ints, Ints]:
        """Find unmatched words that differ by a typo or a truncation. Return their two slots and their pair."""
        common_letters = letter_masks[0][:, None] & letter_masks[1]
        extra = (
            np.bitwise_count(letter_masks[0][:, None] ^ common_letters),
            np.bitwise_count(letter_masks[1] ^ common_letters),
        )
        min_extra, max_extra = np.minimum(*extra), np.maximum(*extra)
        left_slots, right_slots, pair_indexes = np.nonzero(
            is_unmatched_word[0][:, None] & is_unmatched_word[1] & ((min_extra == 0) | (max_extra <= 2))
        )
        left, right, sketches = (
            sides[0][left_slots, pair_indexes],
            sides[1][right_slots, pair_indexes],
            self.vocabulary.shapes,
        )
        min_length, max_length = (
            np.minimum(sketches.length[left], sketches.length[right]),
            np.maximum(sketches.length[left], sketches.length[right]),
        )
        may_be_prefix = (
            (min_extra[left_slots, right_slots, pair_indexes] == 0)
            & (sketches.first_byte[left] == sketches.first_byte[right])
            & (min_length >= 3)
        )
        max_edits = (max_length >= 4).astype(np.int8) + (max_length >= 9)
        candidates = np.flatnonzero(
            may_be_prefix
            | ((max_extra[left_slots, right_slots, pair_indexes] <= max_edits) & (max_length - min_length <= max_edits))
        )
        texts = [self.vocabulary.prefixes.gather(codes[candidates]) for codes in (left, right)]
        is_prefix = (
            texts[0].str.head(pl.lit(min_length[candidates])) == texts[1].str.head(pl.lit(min_length[candidates]))
        ).to_numpy()
        edit_counts = count_edits(*texts)
        shorter_words = np.where(sketches.length[left] == min_length, left, right)[candidates]
        is_contraction = self.is_contraction[shorter_words] & (edit_counts == (max_length - min_length)[candidates])
        is_abbreviation = (is_prefix | is_contraction) & may_be_prefix[candidates]
        # The first word is usually a proper name, whose similar spellings are often other names.
        is_first_word = (left_slots[candidates] == 0) & (right_slots[candidates] == 0)
        is_other_name = is_first_word & self._are_distinct_words(left[candidates], right[candidates])
        similar = candidates[((edit_counts <= max_edits[candidates]) | is_abbreviation) & ~is_other_name]
        return left_slots[similar], right_slots[similar], pair_indexes[similar]


def _is_affiliate_word(words: pl.Series) -> pl.Series:
    """Whether each word is a role in a group, a region or a serial number. Country codes are also ordinary words."""
    countries = [country for country in load_countries() if len(country) > 3]
    return words.is_in([*load_words("affiliate_words"), *countries]) | words.str.contains(
        f"^(?:[0-9]{{1,2}}|{_ROMAN_NUMERAL})$"
    )


def _sum_weights(weights: Floats) -> Floats:
    """Sum the weights. The words of a name are correlated, so all but the rarest count for half."""
    return (weights.sum(axis=0, dtype=np.float64) + weights.max(axis=0)) / 2
