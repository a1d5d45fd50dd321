"""How much likelier a given name is beside a family name than in the whole table.

Both names follow origin and language, so the product of their frequencies understates how common a whole name is. The
estimate is a random walk that leaves out the name in question: from the family name to its other given names, to
their other family names, and to the given names of those.
"""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from linkr_dagster.arrays import Floats, Hashes, Ints
from linkr_dagster.matching.core.encoding import HASH_MULTIPLIER, hash_values, look_up_hashes
from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.matching.people.columns import Column

NAMESAKE_SCHEMA = pl.Schema({"given": pl.String, "family": pl.String, "lift": pl.Float32})
# Namesakes with rarer names are too few to matter, and these limits bound the cost of the walk.
_MAX_GIVEN_COUNT, _MAX_FAMILY_COUNT = 400, 1500
_MIN_LIFT = 1.5


def estimate_namesake_lifts(columns: Mapping[Attribute, Column]) -> pl.DataFrame:
    """Return the table's names for which P(given | family) / P(given) is well above 1, in `NAMESAKE_SCHEMA`."""
    given_names, family_names = columns.get(Attribute.GIVEN_NAME), columns.get(Attribute.FAMILY_NAME)
    if given_names is None or family_names is None:
        return NAMESAKE_SCHEMA.to_frame()
    given_codes, given_ranks = _rank_common_names(given_names, _MAX_GIVEN_COUNT)
    family_codes, family_ranks = _rank_common_names(family_names, _MAX_FAMILY_COUNT)
    is_ranked = (given_ranks >= 0) & (family_ranks >= 0)
    cells = family_ranks[is_ranked] * len(given_codes) + given_ranks[is_ranked]
    shape = len(family_codes), len(given_codes)
    record_counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    # The first few records of a name are mostly one person's.
    counts = np.where(record_counts > 0, np.maximum(record_counts / 1.5, 1), 0)
    family_totals, given_totals = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    given_shares = counts / np.maximum(family_totals, 1)
    # transitions[a, b]: the mass that moves from given name a to given name b, through all family names.
    transitions = counts.T @ given_shares
    np.fill_diagonal(transitions, 0)
    weights = counts / np.maximum(given_totals - counts, 1)
    own_mass = given_shares * ((weights * counts).sum(axis=1, keepdims=True) - weights * counts)
    mass = np.maximum(weights @ transitions - own_mass, 0)
    conditional = mass / (mass.sum(axis=1, keepdims=True) + 1)
    lifts = (conditional / given_names.u_probabilities[given_codes]).round(1)
    family_indexes, given_indexes = np.nonzero((lifts >= _MIN_LIFT) & (counts > 0))
    names = [given_names.decode(given_codes[given_indexes]), family_names.decode(family_codes[family_indexes])]
    table = pl.DataFrame(
        dict(zip(NAMESAKE_SCHEMA, [*names, lifts[family_indexes, given_indexes]], strict=True)), NAMESAKE_SCHEMA
    )
    return table.sort("given", "family")


def look_up_lifts(table: pl.DataFrame, columns: Mapping[Attribute, Column]) -> Floats | None:
    """Return each record's lift, or None if they would all be 1."""
    given_names, family_names = columns.get(Attribute.GIVEN_NAME), columns.get(Attribute.FAMILY_NAME)
    if given_names is None or family_names is None or table.is_empty():
        return None
    table_hashes = _hash_names(hash_values(table["given"]), hash_values(table["family"]))
    order = np.argsort(table_hashes)
    name_hashes = np.append(given_names.vocabulary.hashes, np.uint64(0))
    record_hashes = _hash_names(name_hashes.take(given_names.codes[0]), name_hashes.take(family_names.codes[0]))
    indexes, is_found = look_up_hashes(table_hashes[order], record_hashes)
    return np.where(is_found, table["lift"].to_numpy()[order].take(indexes), np.float32(1))


def _hash_names(given_hashes: Hashes, family_hashes: Hashes) -> Hashes:
    return given_hashes * HASH_MULTIPLIER + family_hashes


def _rank_common_names(column: Column, max_count: int) -> tuple[Ints, Ints]:
    """Return the codes of the commonest names, and each record's index among them or -1. Ties break by spelling."""
    names = pl.DataFrame({"name": column.vocabulary.values, "count": column.counts[:-1]}).with_row_index("code")
    common = names.filter(pl.col("count") > 1, pl.col("name").str.len_bytes() > 1)
    codes = common.sort("count", "name", descending=[True, False])["code"].head(max_count).to_numpy()
    ranks = np.full(len(column.counts), -1, np.int64)
    ranks[codes] = np.arange(len(codes))
    return codes.astype(np.int64), ranks.take(column.codes[0])
