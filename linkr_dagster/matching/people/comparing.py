"""The similarity of two values, as one of a few comparison levels."""

import numpy as np
from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.process import cpdist

from linkr_dagster.arrays import Ints
from linkr_dagster.matching.core.edit_distance import count_edits
from linkr_dagster.matching.core.encoding import Vocabulary, load_nickname_index
from linkr_dagster.matching.people.attributes import NAME_PARTS, PRIORS, Attribute

# A variant is a nickname, a homophone, a part of the other value, an anagram, or a date with day and month swapped.
LEVELS = ("blank", "different", "a generation apart", "similar", "two edits", "one edit", "initial", "variant", "equal")
MISSING, DIFFERENT, GENERATION, SIMILAR, TWO_EDITS, ONE_EDIT, INITIAL, VARIANT, EQUAL = range(len(LEVELS))
# For emails, this level marks two addresses that differ only in digits, as those of namesakes do.
NUMBERED = GENERATION
# The years between the births of a parent and a child.
_MIN_GENERATION_GAP, _MAX_GENERATION_GAP = 14, 70
# As hexadecimal MMDD. Systems store an unknown day and month as this.
JANUARY_FIRST = 0x0101


def compare_codes(attribute: Attribute, vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    """Return the comparison level of each pair of codes. A negative code is a missing value."""
    is_filled = (left | right) >= 0
    is_equal = is_filled & (left == right)
    levels = is_filled.view(np.int8) + is_equal.view(np.int8) * np.int8(EQUAL - DIFFERENT)
    comparator = _SPECIAL_COMPARATORS.get(attribute) or _COMPARATORS.get(PRIORS[attribute].encoding)
    if comparator and len(unequal := np.flatnonzero(is_filled ^ is_equal)):
        levels[unequal] = comparator(
            vocabulary, left.take(unequal).astype(np.intp), right.take(unequal).astype(np.intp)
        )
    return levels


def _compare_words(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    shapes = vocabulary.shapes
    levels = np.full(len(left), DIFFERENT, np.int8)
    # Only values that share nearly all their characters are read.
    left_mask, right_mask = shapes.mask.take(left), shapes.mask.take(right)
    common_mask = left_mask & right_mask
    left_extra, right_extra = np.bitwise_count(left_mask ^ common_mask), np.bitwise_count(right_mask ^ common_mask)
    min_extra, max_extra = np.minimum(left_extra, right_extra), np.maximum(left_extra, right_extra)
    is_near = (min_extra == 0) | (max_extra == 1) | ((max_extra == 2) & (np.bitwise_count(common_mask) >= 3))
    near_indexes = np.flatnonzero(is_near)
    left, right = left[near_indexes], right[near_indexes]
    min_length = np.minimum(shapes.length[left], shapes.length[right])
    max_length = np.maximum(shapes.length[left], shapes.length[right])
    edits = count_edits(vocabulary.prefixes.gather(left), vocabulary.prefixes.gather(right))
    has_same_initial = shapes.first_byte[left] == shapes.first_byte[right]
    levels[near_indexes] = np.select(
        [
            min_length == 1,
            edits <= 1,
            (edits == max_length - min_length) & (min_length >= 3) & (has_same_initial | (min_length >= 5)),
            (edits == 2) & (max_length >= 5),
            (max_extra[near_indexes] == 0) & (min_length == max_length) & (max_length >= 5),
            edits <= 0.4 * max_length,
        ],
        [np.where(has_same_initial, INITIAL, DIFFERENT), ONE_EDIT, VARIANT, TWO_EDITS, VARIANT, SIMILAR],
        DIFFERENT,
    )
    return levels


def _compare_family_names(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    levels, lengths = _compare_words(vocabulary, left, right), vocabulary.shapes.length
    homophones = np.flatnonzero(vocabulary.skeletons.take(left) == vocabulary.skeletons.take(right))
    homophones = homophones[levels[homophones] < TWO_EDITS]
    # Short names sound alike by accident.
    is_long = np.minimum(lengths[left[homophones]], lengths[right[homophones]]) > 6
    levels[homophones] = np.where(is_long, VARIANT, SIMILAR)
    levels[vocabulary.umlaut_hashes.take(left) == vocabulary.umlaut_hashes.take(right)] = EQUAL
    return levels


def _compare_given_names(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    levels, relation = _compare_family_names(vocabulary, left, right), find_nickname_relation(vocabulary, left, right)
    levels[(relation == 1) & (levels == DIFFERENT)] = SIMILAR
    levels[(relation == 2) & (levels != EQUAL)] = VARIANT
    return levels


def find_nickname_relation(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    """Return 2 for a name and its nickname, 1 for two nicknames of one name, and otherwise 0."""
    return load_nickname_index()[1][vocabulary.nickname_ids.take(left), vocabulary.nickname_ids.take(right)]


def _compare_organisations(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    texts = (vocabulary.prefixes.gather(codes).to_list() for codes in (left, right))
    word_overlap = cpdist(*texts, scorer=token_set_ratio, dtype=np.uint8)
    word_levels = np.select([word_overlap == 100, word_overlap >= 75], [VARIANT, SIMILAR]).astype(np.int8)
    return np.maximum(_compare_words(vocabulary, left, right), word_levels)


def _compare_emails(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    levels = _compare_words(vocabulary, left, right)
    near_indexes = np.flatnonzero(levels > DIFFERENT)
    # Addresses that share a domain or a name have much in common, so only a typo is a similarity.
    levels[(levels != ONE_EDIT) & (levels != TWO_EDITS)] = DIFFERENT
    left_letters, right_letters = (
        vocabulary.values.gather(codes[near_indexes]).str.replace_many(list("0123456789"), [""])
        for codes in (left, right)
    )
    levels[near_indexes[(left_letters == right_letters).to_numpy()]] = NUMBERED
    return levels


def _count_differing_digits(left: Ints, right: Ints) -> Ints:
    """Count the four-bit digits in which two packed numbers differ."""
    changed_bits = left ^ right
    changed_bits |= changed_bits >> 1
    changed_bits |= changed_bits >> 2
    return np.bitwise_count(changed_bits & 0x111111111111111)


def _compare_digits(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    shapes, tails = vocabulary.shapes, vocabulary.packed_suffixes
    levels = np.full(len(left), DIFFERENT, np.int8)
    left_length, right_length = shapes.length.take(left), shapes.length.take(right)
    length_gap, max_length = np.abs(left_length - right_length), np.maximum(left_length, right_length)
    # Among short codes a second changed digit is no similarity, unless the two were transposed.
    mask_change = np.bitwise_count(shapes.mask.take(left) ^ shapes.mask.take(right))
    changed_count = _count_differing_digits(tails.take(left), tails.take(right))
    is_aligned = (changed_count <= 1) | ((changed_count == 2) & ((max_length >= 6) | (mask_change == 0)))
    near_indexes = np.flatnonzero(np.where(length_gap == 0, is_aligned, mask_change <= length_gap) & (max_length > 1))
    edits = count_edits(vocabulary.prefixes.gather(left[near_indexes]), vocabulary.prefixes.gather(right[near_indexes]))
    length_gap, max_length = length_gap[near_indexes], max_length[near_indexes]
    levels[near_indexes] = np.select(
        [edits <= 1, (edits == length_gap) & (max_length - edits >= 7), (edits == 2) & (max_length >= 6)],
        [ONE_EDIT, VARIANT, TWO_EDITS],
        DIFFERENT,
    )
    return levels


def _compare_dates(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    packed_dates, years = vocabulary.dates
    year_gap = np.abs(years.take(left) - years.take(right))
    left, right = packed_dates.take(left), packed_dates.take(right)
    is_generation = (year_gap >= _MIN_GENERATION_GAP) & (year_gap <= _MAX_GENERATION_GAP)
    levels = DIFFERENT + is_generation.view(np.int8)
    changed_count = _count_differing_digits(left, right)
    near_indexes = np.flatnonzero((changed_count <= 3) | (year_gap == 0))
    left, right, changed_count = left[near_indexes], right[near_indexes], changed_count[near_indexes]
    is_transposed = np.zeros(len(near_indexes), bool)
    for shift in range(0, 28, 4):
        flipped_bits = ((left >> shift) ^ (left >> shift + 4)) & 15
        is_transposed |= left ^ (flipped_bits * 0x11 << shift) == right
    is_approximate = (year_gap[near_indexes] == 0) & (
        (left & 0xFFFF == JANUARY_FIRST) | (right & 0xFFFF == JANUARY_FIRST)
    )
    levels[near_indexes] = np.select(
        [
            (left >> 16 << 16 | (left & 0xFF) << 8 | (left >> 8) & 0xFF) == right,
            (changed_count <= 1) | is_transposed,
            is_generation[near_indexes],
            (changed_count == 2) | is_approximate,
            changed_count == 3,
        ],
        [VARIANT, ONE_EDIT, GENERATION, TWO_EDITS, SIMILAR],
        DIFFERENT,
    )
    return levels


def _compare_years(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    """Years that follow from ages are often off by one or two."""
    years = vocabulary.dates[1]
    year_gap = np.abs(years.take(left) - years.take(right))
    conditions = [year_gap == 1, year_gap == 2, year_gap <= 5, year_gap >= _MIN_GENERATION_GAP]
    return np.select(conditions, [ONE_EDIT, TWO_EDITS, SIMILAR, GENERATION], DIFFERENT).astype(np.int8)


def _compare_sexes(vocabulary: Vocabulary, left: Ints, right: Ints) -> Ints:
    """A numeric code cannot be compared with the letter that a title implies."""
    is_letter = vocabulary.shapes.first_byte > ord("9")
    return np.where(is_letter.take(left) == is_letter.take(right), np.int8(DIFFERENT), np.int8(MISSING))


_COMPARATORS = {"words": _compare_words, "digits": _compare_digits, "date": _compare_dates}
_SPECIAL_COMPARATORS = dict.fromkeys(NAME_PARTS, _compare_given_names) | {
    Attribute.FAMILY_NAME: _compare_family_names,
    Attribute.ORGANISATION_NAME: _compare_organisations,
    Attribute.SEX: _compare_sexes,
    Attribute.EMAIL: _compare_emails,
    Attribute.BIRTH_YEAR: _compare_years,
}
