"""Term frequencies of a training table, with its placeholders and the values that many people share."""

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints, sort_distinct
from linkr_dagster.matching.core.encoding import Frequencies
from linkr_dagster.matching.people.attributes import CONTACT_KEYS, NAME_PARTS, PRIORS, Attribute
from linkr_dagster.matching.people.columns import Encoded, TermFrequencies, find_placeholders, mask_repeats
from linkr_dagster.standardize.placeholders import is_frequency_outlier

# A contact key under more given names than this is context: a switchboard, a shared mailbox or a family's landline.
MAX_GIVEN_NAMES = 3
_MIN_DOMINANT_RECORD_COUNT = 200
# Context that more records than this share is a provider or a default, and no evidence.
_MAX_CONTEXT_SHARE, _MIN_IGNORED_CONTEXT_COUNT = 0.03, 50


def count_terms(attribute: Attribute, encoded: Encoded) -> tuple[TermFrequencies, Ints, dict[str, int]]:
    """Return the frequencies, the marked count of each value of the vocabulary, and the placeholders' record counts."""
    vocabulary, codes = encoded[attribute].vocabulary, _get_counted_codes(attribute, encoded)
    counts: Ints = np.bincount(codes.ravel() + 1, minlength=len(vocabulary.hashes) + 1)[1:].astype(np.int32)
    is_present = counts > 0
    is_spelled_placeholder = find_placeholders(attribute, vocabulary)
    is_common = np.zeros(len(counts), bool)
    if attribute != Attribute.STREET:
        is_common[is_present] = is_frequency_outlier(
            pl.Series(counts[is_present]), PRIORS[attribute].semantic_type
        ).to_numpy()
    is_placeholder, is_shared = is_spelled_placeholder.copy(), np.zeros(len(counts), bool)
    is_suspect = is_common | ((counts > MAX_GIVEN_NAMES) & (attribute in CONTACT_KEYS))
    witnesses = (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME, Attribute.BIRTH_DATE)
    witness = next((encoded[other] for other in witnesses if other in encoded and other != attribute), None)
    if witness is not None and len(suspects := np.flatnonzero(is_suspect & ~is_placeholder)):
        # An initial survives most typos and nicknames.
        initials = np.append(witness.vocabulary.shapes.first_byte.astype(np.int32), np.int32(-1)).take(witness.codes[0])
        name_counts, is_one_person = _count_distinct_witnesses(codes, suspects, initials, len(counts))
        is_shared[suspects] = (name_counts > MAX_GIVEN_NAMES) & ~is_one_person & (attribute in CONTACT_KEYS)
        is_placeholder[suspects] = is_common[suspects] & ~is_one_person
    is_reported = is_placeholder & is_present
    placeholders = zip(vocabulary.values.filter(is_reported), counts[is_reported].tolist(), strict=True)
    if attribute == Attribute.CONTEXT:
        is_placeholder |= counts > max(_MAX_CONTEXT_SHARE * codes.shape[1], _MIN_IGNORED_CONTEXT_COUNT)
    counts[is_placeholder] = 0
    filled_count = min(int(counts.sum()), int(encoded[attribute].is_filled.sum()))
    counts = _discount_dominant_people(attribute, encoded, counts)
    counts[is_shared] *= -1
    # A value that is absent from the table counts once.
    counts[~is_present & ~is_placeholder] = 1
    is_stored = (counts != 1) & is_present
    table = pl.DataFrame({"value": vocabulary.values.filter(is_stored), "count": counts[is_stored]})
    frequencies = TermFrequencies(Frequencies(table, filled_count))
    return frequencies, counts, dict(sorted(placeholders, key=lambda entry: (-entry[1], entry[0])))


def _get_counted_codes(attribute: Attribute, encoded: Encoded) -> Ints:
    codes = encoded[attribute].codes
    return codes[:1] if attribute in NAME_PARTS else mask_repeats(codes)


def _discount_dominant_people(attribute: Attribute, encoded: Encoded, counts: Ints) -> Ints:
    """Count people rather than records for a value that is common only because one person has very many records."""
    witnesses = (Attribute.BIRTH_DATE, Attribute.IDENTITY_NUMBER, Attribute.EMAIL, Attribute.PHONE)
    witness = next((other for other in witnesses if other in encoded and other != attribute), None)
    codes = _get_counted_codes(attribute, encoded)
    min_count = max(_MIN_DOMINANT_RECORD_COUNT, codes.shape[1] // 1000)
    if witness is None or counts.max(initial=0) < min_count:
        return counts
    vocabulary, witness_codes = encoded[witness].vocabulary, encoded[witness].codes[0]
    frequent_codes = np.flatnonzero(np.bincount(witness_codes + 1)[1:] >= min_count / 2)
    if not len(frequent_codes) or find_placeholders(witness, vocabulary)[frequent_codes].all():
        return counts
    suspects = np.flatnonzero(counts >= min_count)
    person_counts, is_one_person = _count_distinct_witnesses(codes, suspects, witness_codes, len(counts))
    is_dominated = is_one_person & (person_counts > 0)
    counts[suspects[is_dominated]] = np.maximum(person_counts[is_dominated], 2)
    return counts


def _count_distinct_witnesses(codes: Ints, suspects: Ints, witness_codes: Ints, value_count: int) -> tuple[Ints, Bools]:
    """For each suspect value, count its records' distinct witness codes, and say whether most have one code."""
    suspect_indexes = np.full(value_count + 1, -1, np.int32)
    suspect_indexes[suspects] = np.arange(len(suspects))
    groups = suspect_indexes.take(codes)
    slots, rows = np.nonzero((groups >= 0) & (witness_codes >= 0))
    packed = np.sort(groups[slots, rows].astype(np.int64) << 32 | witness_codes[rows])
    combinations = sort_distinct(packed)
    combination_counts = np.diff(np.searchsorted(packed, combinations), append=len(packed))
    max_counts = np.zeros(len(suspects), np.int64)
    np.maximum.at(max_counts, combinations >> 32, combination_counts)
    record_counts = np.bincount(packed >> 32, minlength=len(suspects))
    return np.bincount(combinations >> 32, minlength=len(suspects)), 2 * max_counts >= record_counts
