"""Automatic blocking keys for rules.

Where exact fields decide a rule, its logic gives lossless keys. Otherwise duplicates are simulated with synthetic
typos, the rule selects those it would retain, and keys are chosen greedily by their coverage of these per unit of cost.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from linkr_dagster.arrays import Hashes, Ints, Pairs
from linkr_dagster.config.base import stored_as
from linkr_dagster.matching.core.scorer import DROP
from linkr_dagster.matching.core.set_cover import Bitset, pack_bitset, select_cover
from linkr_dagster.matching.rules.evaluation import EncodedColumn, RuleEvaluator, is_exact
from linkr_dagster.matching.rules.signatures import Signature, combine_signatures, list_signatures
from linkr_dagster.standardize.sampling import sample_positions

type Signatures = tuple[Signature, ...]

_SAMPLE_SIZE, _TRIAL_COUNT = 20_000, 6000
_MAX_FIELDS, _MAX_EXACT_FIELDS, _MAX_KEYS = 6, 12, 24
# Pairs that one key may propose in any table, and for each record of a large one.
_MIN_BUDGET, _BUDGET_PER_RECORD = 300_000, 2
# A key must cover this share of a rule's simulated duplicates per million pairs of cost.
_MIN_RECALL_GAIN = 0.002
# A table of up to this many records has all its pairs compared.
_MAX_EXHAUSTIVE_RECORDS = 300
# The maximum size of a completely paired block is the first of these whose pairs fit the block budget.
_BLOCK_SIZE_LIMITS, _MIN_BLOCK_BUDGET, _BLOCK_BUDGET_PER_RECORD = (2000, 300, 60), 5_000_000, 5


@dataclass(frozen=True)
class AutomaticKey:
    signatures: Annotated[Signatures, stored_as("signatures")]
    max_block_size: Annotated[int, stored_as("largest_block")]

    @property
    def labels(self) -> list[str]:
        return [signature.label for signature in self.signatures] or ["all pairs, while the table is small"]


class _CostEstimator:
    """The pairs that keys would make in the whole table, estimated from a sample."""

    def __init__(self, sample: pl.DataFrame, record_count: int, signatures: set[Signature]) -> None:
        self.record_count, self._sample_size = record_count, len(sample)
        self.total_pair_count = math.comb(record_count, 2)
        self.budget = max(_MIN_BUDGET, _BUDGET_PER_RECORD * record_count)
        columns = {
            name: EncodedColumn.from_series(sample[name]) for name in {signature.column for signature in signatures}
        }
        self._hashes = {signature: signature.hash_records(columns[signature.column]) for signature in signatures}
        self._cached_pair_counts: dict[Signatures, float] = {}

    def estimate_pairs(self, key: Signatures) -> float:
        if key not in self._cached_pair_counts:
            self._cached_pair_counts[key] = self._estimate_block_pairs(key, math.inf)
        return self._cached_pair_counts[key]

    def choose_max_block_size(self, key: Signatures) -> int:
        affordable = max(_MIN_BLOCK_BUDGET, _BLOCK_BUDGET_PER_RECORD * self.record_count)
        return next((size for size in _BLOCK_SIZE_LIMITS if self._estimate_block_pairs(key, size) <= affordable), 0)

    def compute_growth_limit(self, key: Signatures) -> int:
        """Return a block size limit that bounds a broad key's cost once the table has more than doubled."""
        return max(
            _BLOCK_SIZE_LIMITS[-1],
            int(2 * self._compute_block_sizes(key).max() * self.record_count / max(self._sample_size, 1)),
        )

    def _compute_block_sizes(self, key: Signatures) -> Ints:
        values = np.sort(combine_signatures(key, self._hashes, self._sample_size)[1])
        return np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True]))

    def _estimate_block_pairs(self, key: Signatures, max_block_size: float) -> float:
        sizes, scale = self._compute_block_sizes(key), self.record_count / max(self._sample_size, 1)
        sizes = sizes[(sizes - 1) * scale < max_block_size]
        return float((sizes * (sizes - 1)).sum() / 2 * scale**2)


def choose_keys(standardized: pl.DataFrame, evaluators: Sequence[RuleEvaluator]) -> list[AutomaticKey]:
    record_count = len(standardized)
    sample = standardized[sample_positions(record_count, _SAMPLE_SIZE)]
    searched = [
        evaluator for evaluator in evaluators if not all(rule_field.skip for rule_field in evaluator.rule.fields)
    ]
    choices = [
        list_signatures(rule_field, evaluator.dictionaries)
        for evaluator in searched
        for rule_field in evaluator.rule.fields
    ]
    costs = _CostEstimator(sample, record_count, set(itertools.chain(*choices)))
    selected_keys: list[Signatures] = []
    approximate_rules = []
    for evaluator in searched:
        lossless_keys = _derive_lossless_keys(evaluator)
        all_exact = all(rule_field.skip or is_exact(rule_field) for rule_field in evaluator.rule.fields)
        if lossless_keys and (
            all_exact
            or (len(lossless_keys) <= _MAX_KEYS and sum(map(costs.estimate_pairs, lossless_keys)) <= costs.budget)
        ):
            selected_keys += lossless_keys
        else:
            approximate_rules.append(evaluator)
    max_block_sizes = {key: costs.choose_max_block_size(key) for key in selected_keys}
    for evaluator in approximate_rules:
        for key in _select_approximate_keys(evaluator, sample, costs, list(max_block_sizes)):
            max_block_sizes.setdefault(key, min(costs.choose_max_block_size(key), costs.compute_growth_limit(key)))
    keys = [AutomaticKey(key, max_block_size) for key, max_block_size in max_block_sizes.items()]
    # The other keys are still selected, and apply once the table has outgrown this one.
    if (
        record_count <= _MAX_EXHAUSTIVE_RECORDS
        and approximate_rules
        and not any(rule_field.skip for evaluator in approximate_rules for rule_field in evaluator.rule.fields)
    ):
        keys.append(AutomaticKey((), 2 * _MAX_EXHAUSTIVE_RECORDS))
    return keys


def _derive_lossless_keys(evaluator: RuleEvaluator) -> list[Signatures]:
    """Return the minimal sets of exact fields such that every retained pair agrees on at least one set.

    The result is empty if a retained pair need not agree on any exact field.
    """
    exact = [
        comparison for comparison in evaluator.comparisons if is_exact(comparison.field) and not comparison.field.skip
    ]
    # Fields beyond the limit are taken to agree, which makes the keys wider and misses nothing.
    exact = sorted(exact, key=lambda comparison: -comparison.share)[:_MAX_EXACT_FIELDS]
    bitmasks = sorted(range(1 << len(exact)), key=int.bit_count)
    differs = (np.array(bitmasks)[:, None] >> np.arange(len(exact)) & 1) == 0
    upper_bounds = 1 - differs @ np.array([comparison.share for comparison in exact])
    passes = ~(differs & np.array([comparison.threshold > 0 for comparison in exact], bool)).any(axis=1)
    minimal_sets: list[int] = []
    for agreeing in itertools.compress(bitmasks, evaluator.can_retain(upper_bounds, passes)):
        if not any(smaller & agreeing == smaller for smaller in minimal_sets):
            minimal_sets.append(agreeing)
    if minimal_sets == [0]:
        return []
    exact_signatures = [list_signatures(comparison.field, {})[0] for comparison in exact]
    return [
        tuple(sorted({signature for index, signature in enumerate(exact_signatures) if agreeing >> index & 1}))
        for agreeing in minimal_sets
    ]


def _select_approximate_keys(
    evaluator: RuleEvaluator, sample: pl.DataFrame, costs: _CostEstimator, selected_keys: Sequence[Signatures]
) -> list[Signatures]:
    searched = sorted(
        (comparison for comparison in evaluator.comparisons if not comparison.field.skip),
        key=lambda comparison: -comparison.share,
    )
    choices = [list_signatures(comparison.field, evaluator.dictionaries) for comparison in searched[:_MAX_FIELDS]]
    shared, duplicate_count = _simulate_duplicates(
        evaluator, sample, {signature for choice in choices for signature in choice}
    )
    if not duplicate_count:
        return [(choice[0],) for choice in choices]

    def get_coverage(key: Signatures) -> Bitset:
        coverage = (1 << duplicate_count) - 1
        for signature in key:
            coverage &= shared.get(signature, 0)
        return coverage

    missed = get_coverage(())
    for key in selected_keys:
        missed &= ~get_coverage(key)
    # Computing a key and finding its blocks costs about as much as scoring one pair per record.
    overhead = costs.record_count + 1000
    conjunctions = list(_iter_conjunctions(choices, costs))
    selected_indexes = select_cover(
        [get_coverage(key) for key, _ in conjunctions],
        [pair_count for _, pair_count in conjunctions],
        missed,
        max_count=_MAX_KEYS,
        should_stop=lambda gain, cost: gain / (cost + overhead) / duplicate_count <= _MIN_RECALL_GAIN / 1e6,
        overhead=overhead,
        refine_cost=lambda index: costs.estimate_pairs(conjunctions[index][0]),
        # Resolving a tie by index would count the pairs of more keys.
        break_ties_by_index=False,
    )
    keys = [conjunctions[index][0] for index in selected_indexes]
    # Real errors are not limited to the simulated kinds, so broad keys are added where the budget allows.
    for choice in choices if costs.record_count <= _SAMPLE_SIZE else ():
        for kinds in (("whole", "head"), ("tail",), ("soundex", "metaphone"), ("band",), ("shifted_band",)):
            affordable = [
                (signature,)
                for signature in choice
                if signature.kind in kinds and costs.estimate_pairs((signature,)) <= costs.budget
            ]
            keys += sorted(affordable, key=lambda key: -get_coverage(key).bit_count())[:1]
    return keys


def _iter_conjunctions(
    choices: Sequence[Sequence[Signature]], costs: _CostEstimator
) -> Iterator[tuple[Signatures, float]]:
    """Yield conjunctions of up to three fields, with estimated pair counts. A selective key is not extended.

    The estimate assumes independence. It is far cheaper than a count, but too low for correlated fields, such as city
    and postcode.
    """
    u_probabilities = [
        [(signature, costs.estimate_pairs((signature,)) / max(costs.total_pair_count, 1)) for signature in choice]
        for choice in choices
    ]
    broad_keys: list[tuple[Signatures, float, int]] = [((), costs.total_pair_count, 0)]
    for _ in range(3):
        extended_keys = [
            ((*key, signature), pairs * u_probability, index + 1)
            for key, pairs, start in broad_keys
            for index in range(start, len(choices))
            for signature, u_probability in u_probabilities[index]
        ]
        yield from ((tuple(sorted(key)), pairs) for key, pairs, _ in extended_keys)
        broad_keys = [entry for entry in extended_keys if entry[1] > costs.record_count / 10]


def _simulate_duplicates(
    evaluator: RuleEvaluator, sample: pl.DataFrame, signatures: set[Signature]
) -> tuple[Mapping[Signature, Bitset], int]:
    """Return each signature's bitset of the retained duplicates that share it with their original, and their count."""
    if sample.is_empty():
        return {}, 0
    rng = np.random.default_rng(0)
    names = list(dict.fromkeys(comparison.column for comparison in evaluator.comparisons))
    originals = sample[names][rng.integers(len(sample), size=_TRIAL_COUNT)]
    columns = {
        column.name: EncodedColumn.from_series(pl.concat([column, _add_typos(column, rng)])) for column in originals
    }
    pairs = Pairs(np.arange(_TRIAL_COUNT), np.arange(_TRIAL_COUNT) + _TRIAL_COUNT)
    retained_pairs = pairs[evaluator.classify_pairs(columns, pairs)[1] != DROP]

    def pack_agreements(hashes: Hashes) -> Bitset:
        is_same = (hashes[retained_pairs.left] == hashes[retained_pairs.right]) & (hashes[retained_pairs.left] != 0)
        return pack_bitset(is_same)

    return {
        signature: pack_agreements(signature.hash_records(columns[signature.column])) for signature in signatures
    }, len(retained_pairs)


def _add_typos(values: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Return `values` with the errors that a duplicate record might have. About half are unchanged."""
    corrupted = values
    for share in (0.4, 0.15):
        value, other_value, random_character = pl.col("value"), pl.col("other"), pl.col("other").str.slice(-1)
        offset = (pl.col("relative_offset") * value.str.len_chars()).cast(pl.Int64)
        before, current, after = value.str.slice(0, offset), value.str.slice(offset, 1), value.str.slice(offset + 1)
        words = value.str.split(" ")
        typos = [
            before + random_character + after,
            before + after,
            before + random_character + current + after,
            before + after.str.head(1) + current + after.str.slice(1),
            value.str.head(offset + 1),
            words.list.reverse().list.join(" "),
            words.list.slice(1).list.join(" "),
            value + " " + other_value.str.extract(r"(\S+)$"),
            other_value,
            pl.lit(None, pl.String),
        ]
        # Keyboard errors, the first four, are the most frequent.
        typo_weights = np.r_[np.full(4, 2.0), np.ones(len(typos) - 4)]
        kinds = rng.choice(len(typos), len(values), p=typo_weights / typo_weights.sum())
        frame = pl.DataFrame(
            {
                "value": corrupted,
                "other": values.gather(rng.permutation(len(values))).fill_null("x"),
                "relative_offset": rng.random(len(values)),
            }
        )
        kinds[rng.random(len(values)) > share] = -1
        corrupted = corrupted.clone()
        for kind, typo in enumerate(typos):
            if len(rows := np.flatnonzero(kinds == kind)):
                corrupted.scatter(rows, frame[rows].with_columns(value=typo)["value"])
    return corrupted.replace("", None)
