"""Blocking keys on the person profile, and the choice of a few that find nearly every match."""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Hashes, Ints
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER
from linkr_dagster.matching.core.set_cover import pack_bitset, select_cover
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, GATE_ONLY, PRIORS, Attribute
from linkr_dagster.matching.people.columns import Column
from linkr_dagster.standardize.sampling import sample_positions

_MAX_PART_COUNT, _MAX_KEY_COUNT, _MAX_KEY_LENGTH = 12, 24, 4
_SIMULATED_PAIR_COUNT, _SAMPLE_SIZE = 8000, 20_000
# The pairs that one key may propose in any table, and for each record of a large one.
_PAIR_BUDGET, _PAIR_BUDGET_PER_RECORD = 1_000_000, 3
# A key must find this share of the simulated matches for each million pairs, or for one a record if that is more.
_MIN_GAIN = 0.004
# Below this many records every key is cheap, and none is left out for its cost.
_MIN_COSTLY_RECORD_COUNT = 5000
# Of the values with a typo, the share whose transform is still equal.
_TYPO_TOLERANCE = {"value": 0, "sound": 0.4, "initial": 0.75}


class KeyPart(Settings):
    attribute: Annotated[Attribute, stored_as("attribute")]
    transform: Annotated[Literal["value", "sound", "initial"], stored_as("transform")] = "value"

    def hash_values(self, column: Column) -> Hashes:
        """Return a hash for each value of the column's vocabulary."""
        if self.transform == "initial":
            return column.vocabulary.shapes.first_byte.astype(np.uint64) * HASH_MULTIPLIER
        return column.vocabulary.skeletons if self.transform == "sound" else column.vocabulary.hashes


type KeyParts = tuple[KeyPart, ...]


def compute_key_values(
    columns: Mapping[Attribute, Column], parts: KeyParts, rows: Ints | None = None
) -> tuple[Ints, Hashes]:
    """Return record positions and key values. A record has a value for each combination of its parts' values."""
    if any(part.attribute not in columns for part in parts):
        return np.empty(0, np.intp), np.empty(0, np.uint64)
    codes = [
        columns[part.attribute].codes if rows is None else columns[part.attribute].codes[:, rows] for part in parts
    ]
    hashes = [part.hash_values(columns[part.attribute]) for part in parts]
    # Given and family names count in either order, so that transposed names meet.
    is_name = [part.attribute in (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME) for part in parts]
    salt = np.uint64(zlib.crc32(" ".join(f"{part.attribute}.{part.transform}" for part in parts).encode()))
    all_positions, all_values = [], []
    for slots in itertools.product(*codes):
        positions = np.flatnonzero(np.logical_and.reduce([slot >= 0 for slot in slots]))
        total = np.full(len(positions), salt)
        for index, slot in enumerate(slots):
            total += hashes[index].take(slot.take(positions)) * np.uint64(1 if is_name[index] else 2 * index + 3)
        all_positions.append(positions)
        all_values.append(total * HASH_MULTIPLIER)
    if len(all_positions) == 1:
        return all_positions[0], all_values[0]
    entries = pl.DataFrame({"position": np.concatenate(all_positions), "value": np.concatenate(all_values)})
    entries = entries.sort("position", "value").filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    return entries["position"].to_numpy(), entries["value"].to_numpy()


def select_keys(columns: Mapping[Attribute, Column], record_count: int) -> list[KeyParts]:
    """Of the shortest keys whose pairs fit a budget, greedily select those that find the most for their cost."""
    parts = [
        KeyPart(attribute=attribute) for attribute in columns if attribute not in (*GATE_ONLY, Attribute.BIRTH_MONTH)
    ]
    parts += [
        KeyPart(attribute=attribute, transform=transform)
        for attribute, transform in ((Attribute.FAMILY_NAME, "sound"), (Attribute.GIVEN_NAME, "initial"))
        if attribute in columns and record_count > _MIN_COSTLY_RECORD_COUNT
    ]
    rows = sample_positions(record_count, _SAMPLE_SIZE)
    u_probabilities = {part: _estimate_u_probability(columns[part.attribute], part, rows) for part in parts}
    agreements = _simulate_matches(columns, u_probabilities, record_count)
    useful = sorted(
        (part for part in parts if agreements[part].any()),
        key=lambda part: agreements[part].mean() * math.log(u_probabilities[part]),
    )
    parts = [part for part in parts if part in useful[:_MAX_PART_COUNT]]
    costs = _estimate_costs(columns, {part: u_probabilities[part] for part in parts}, rows, record_count)
    if not costs:
        return []
    keys, match_count = list(costs), len(agreements[parts[0]])
    is_small_table = record_count <= _MIN_COSTLY_RECORD_COUNT

    def is_wasteful(gain: int, cost: float) -> bool:
        return not is_small_table and gain / match_count <= _MIN_GAIN * cost / max(record_count, 1e6)

    selected_indexes = select_cover(
        [pack_bitset(np.logical_and.reduce([agreements[part] for part in key])) for key in keys],
        list(costs.values()),
        (1 << match_count) - 1,
        max_count=_MAX_KEY_COUNT,
        should_stop=is_wasteful,
        overhead=1,
    )
    if is_small_table:
        # A key that adds no simulated match can still find a real one.
        selected_indexes += [index for index in range(len(keys)) if index not in selected_indexes]
    return [keys[index] for index in sorted(selected_indexes[:_MAX_KEY_COUNT])]


def _estimate_u_probability(column: Column, part: KeyPart, rows: Ints) -> float:
    codes = column.codes[:, rows]
    codes = codes[codes >= 0]
    if not len(codes):
        return 1
    u_probability = float(column.u_probabilities[codes].mean(dtype=np.float64))
    if part.transform == "value":
        return u_probability
    counts = np.unique(part.hash_values(column)[codes], return_counts=True)[1]
    return max(u_probability, float((counts * (counts - 1)).sum()) / len(codes) ** 2)


def _estimate_costs(
    columns: Mapping[Attribute, Column], u_probabilities: Mapping[KeyPart, float], rows: Ints, record_count: int
) -> dict[KeyParts, float]:
    """Return the cost, in pairs, of each key that fits the budget and has no shorter key within it that does."""
    budget, scale = max(_PAIR_BUDGET, _PAIR_BUDGET_PER_RECORD * record_count), record_count / max(len(rows), 1)
    fill_rates = {part: columns[part.attribute].is_filled[rows].mean() ** 2 for part in u_probabilities}
    costs: dict[KeyParts, float] = {}
    affordable: list[set[int]] = []
    parts = list(u_probabilities)
    for length in range(1, _MAX_KEY_LENGTH + 1):
        for indexes in itertools.combinations(range(len(parts)), length):
            if any(shorter.issubset(indexes) for shorter in affordable):
                continue
            key = tuple(parts[index] for index in indexes)
            attributes = {
                Attribute.BIRTH_DATE if part.attribute == Attribute.BIRTH_YEAR else part.attribute for part in key
            }
            if len(attributes) < length or math.prod(u_probabilities[part] for part in key) > 0.05:
                continue
            if (
                math.comb(record_count, 2) * math.prod(u_probabilities[part] * fill_rates[part] for part in key)
                >= budget / 2
            ):
                continue
            # Parts that go together, as city and postcode do, agree more often than their probabilities multiply to.
            block_sizes = np.unique(compute_key_values(columns, key, rows)[1], return_counts=True)[1] * scale
            pair_count = (block_sizes * np.minimum(block_sizes - scale, 40 * scale)).sum() / 2
            if pair_count < budget or length == 1 or scale <= 1:
                costs[key] = pair_count + record_count / 3
                affordable.append(set(indexes))
    return costs


def _simulate_matches(
    columns: Mapping[Attribute, Column], u_probabilities: Mapping[KeyPart, float], record_count: int
) -> dict[KeyPart, Bools]:
    """Whether each part is equal in simulated true pairs, with the table's own nulls, that hold enough to match."""
    generator = np.random.default_rng(0)
    left, right = generator.integers(record_count, size=(2, _SIMULATED_PAIR_COUNT))
    has_same_address = generator.random(_SIMULATED_PAIR_COUNT) < 0.7
    agreements, evidence = {}, np.zeros(_SIMULATED_PAIR_COUNT)
    for attribute, parts in itertools.groupby(
        sorted(u_probabilities, key=lambda part: part.attribute), lambda part: part.attribute
    ):
        prior, is_filled = PRIORS[attribute], columns[attribute].is_filled
        is_repeated = (
            is_filled[left] & is_filled[right] & (generator.random(_SIMULATED_PAIR_COUNT) > prior.change_probability)
        )
        if attribute in ADDRESS_PARTS:
            is_repeated &= has_same_address
        draws, typo_rate = generator.random(_SIMULATED_PAIR_COUNT), 0.25 if prior.encoding == "words" else 0.12
        for part in parts:
            agreements[part] = is_repeated & (draws > typo_rate * (1 - _TYPO_TOLERANCE[part.transform]))
            if part.transform == "value" and attribute != Attribute.BIRTH_YEAR:
                evidence -= is_repeated * math.log(u_probabilities[part])
    if (year := KeyPart(attribute=Attribute.BIRTH_YEAR)) in agreements:
        # The year is missing or wrong wherever a complete date is.
        has_dates = columns[Attribute.BIRTH_DATE].is_filled
        agreements[year] |= agreements[KeyPart(attribute=Attribute.BIRTH_DATE)] & has_dates[left]
    is_sufficient = evidence >= min(math.log(record_count), np.quantile(evidence, 0.7))
    return {part: is_equal[is_sufficient] for part, is_equal in agreements.items()}


def hash_records(columns: Mapping[Attribute, Column], rows: Ints) -> Hashes:
    """Return a hash of all the values of each record. It does not depend on which slots a frame has."""
    total = np.zeros(len(rows), np.uint64)
    for attribute, column in columns.items():
        hashes = np.append(column.vocabulary.hashes, np.uint64(0)).take(column.codes[:, rows])
        total += hashes.sum(axis=0) * np.uint64(zlib.crc32(attribute.encode()) | 1)
    return total * HASH_MULTIPLIER


def describe_key(parts: Sequence[KeyPart], labels: Mapping[Attribute, str]) -> list[str]:
    return [
        labels[part.attribute] if part.transform == "value" else f"{part.transform} of {labels[part.attribute]}"
        for part in parts
    ]
