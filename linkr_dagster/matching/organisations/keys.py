"""Blocking keys for organisations: identifiers, names, and a word of the name with a location."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from linkr_dagster.arrays import Hashes, Ints
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER, hash_values
from linkr_dagster.matching.core.scorer import BlockingKey
from linkr_dagster.matching.organisations.coordinates import hash_grid_cells
from linkr_dagster.matching.organisations.features import Feature, FeatureColumn

# Returns one or more hashes for each of a column's distinct values, with 0 for none.
type KeyPartHasher = Callable[[FeatureColumn], Hashes]
# Up to this many records, a single word or a substring of the name is also a blocking key.
SMALL_TABLE_SIZE = 50_000


def iter_key_plans(
    features: Sequence[Feature], record_count: int
) -> Iterator[tuple[list[str], list[tuple[int, KeyPartHasher]]]]:
    """Yield each key's labels, and its parts as pairs of a feature index and a hash function."""
    # In a large table, a word that occurs in one name in 500 makes oversized blocks even within a city.
    name, hash_rare_words = (
        features[0].name,
        partial(_hash_rare_words, 0 if record_count <= SMALL_TABLE_SIZE else np.log(500)),
    )
    for index, feature in enumerate(features):
        if feature.kind in ("id", "reference", "bank", "domain", "email", "phone", "street"):
            yield [feature.name], [(index, _hash_full_values)]
    yield [f"{name} (its words)"], [(0, _hash_word_sets)]
    location_indexes = [
        index for kind in ("postcode", "city") for index, feature in enumerate(features) if feature.kind == kind
    ]
    for index in location_indexes:
        yield [f"{name} (a rare word)", features[index].name], [(0, hash_rare_words), (index, _hash_full_values)]
    for index in location_indexes[:1] if record_count <= SMALL_TABLE_SIZE else ():
        yield [f"{name} (initials)", features[index].name], [(0, _hash_acronyms), (index, _hash_full_values)]
    for index in (index for index, feature in enumerate(features) if feature.kind == "street"):
        yield (
            [f"{name} (start)", f"{features[index].name} (a rare word)"],
            [(0, partial(_hash_substrings, 0, 3)), (index, hash_rare_words)],
        )
    for index in (index for index, feature in enumerate(features) if feature.kind == "coordinates"):
        yield (
            [f"{name} (start)", f"{features[index].name} (grid cell)"],
            [(0, partial(_hash_substrings, 0, 3)), (index, _hash_grid_cells)],
        )
    if record_count <= SMALL_TABLE_SIZE or not location_indexes:
        yield [f"{name} (start)"], [(0, partial(_hash_substrings, 0, 5 if record_count <= SMALL_TABLE_SIZE else 8))]
        yield [f"{name} (a rare word)"], [(0, hash_rare_words)]
    if record_count <= SMALL_TABLE_SIZE:
        yield [f"{name} (end)"], [(0, partial(_hash_substrings, -7, 7))]
        yield [f"{name} (initials)"], [(0, _hash_acronyms)]


def make_key(
    key_number: int, labels: list[str], parts: list[tuple[int, KeyPartHasher]], columns: Sequence[FeatureColumn]
) -> BlockingKey:
    values = np.full((1, columns[0].codes.shape[1]), key_number + 1, np.uint64)
    for index, hash_part in parts:
        vocabulary_hashes = np.atleast_2d(hash_part(columns[index]))
        part_hashes = np.concatenate(
            [np.pad(vocabulary_hashes, ((0, 0), (0, 1)))[:, codes] for codes in columns[index].codes]
        )
        combined = (values[:, None] * HASH_MULTIPLIER + part_hashes) * ((values[:, None] > 0) & (part_hashes > 0))
        # The row count is explicit because NumPy cannot infer a -1 when the frame has no records.
        values = combined.reshape(len(values) * len(part_hashes), part_hashes.shape[1])
    # A record has several values, and would be paired with itself if two were equal.
    for row in range(1, len(values)):
        values[row] *= (values[:row] != values[row]).all(axis=0)
    rows, positions = np.nonzero(values)
    return BlockingKey(" + ".join(labels), positions, values[rows, positions] * HASH_MULTIPLIER)


def _hash_full_values(column: FeatureColumn) -> Hashes:
    return column.phrases.concatenated_hashes if column.phrases else column.vocabulary.hashes


def _hash_grid_cells(column: FeatureColumn) -> Hashes:
    assert column.degrees is not None
    return hash_grid_cells(column.degrees)


def _hash_words(column: FeatureColumn, words: Ints) -> Hashes:
    assert column.phrases is not None
    return np.append(column.phrases.vocabulary.hashes, np.uint64(0))[words]


def _hash_word_sets(column: FeatureColumn) -> Hashes:
    assert column.phrases is not None
    return np.array([_hash_words(column, column.phrases.words).sum(axis=0), column.phrases.concatenated_hashes])


def _hash_rare_words(min_weight: float, column: FeatureColumn) -> Hashes:
    """Hash the two rarest words, because the rarest is often a typo. Ties go to the earlier word."""
    assert column.phrases is not None
    words = np.pad(column.phrases.words, ((0, 1), (0, 0)), constant_values=-1)
    words = np.take_along_axis(words, np.argsort(-column.phrases.weight[words], axis=0, kind="stable")[:2], axis=0)
    return _hash_words(column, words) * (column.phrases.weight[words] >= min_weight)


def _hash_acronyms(column: FeatureColumn) -> Hashes:
    assert column.phrases is not None
    return np.where(column.phrases.word_counts == 1, column.phrases.concatenated_hashes, column.phrases.initials)


def _hash_substrings(start: int, length: int, column: FeatureColumn) -> Hashes:
    assert column.phrases is not None
    return hash_values(column.phrases.concatenated.str.slice(start, length))
