"""A record that omits its size or brand matches several variants, and the evidence does not say which one it is."""

from collections.abc import Collection

import numpy as np

from linkr_dagster.arrays import Bools, Floats, Pairs
from linkr_dagster.matching.text.conflicts import Statements

# The log-odds by which a record's best match must exceed an incompatible alternative.
_MIN_MARGIN = 3.0
# A record with more matches is in a large entity, where clustering outvotes a few conflicting members.
_MAX_MATCH_COUNT = 12


def find_ambiguous_matches(
    statements: Statements, matches: Pairs, log_odds: Floats, tolerated_subjects: Collection[str]
) -> Bools:
    """Select each match that conflicts with the record's best match, and all its matches if the two are close."""
    has_identifier = statements.find_shared_identifiers(matches) >= 0
    strength = np.tile(np.where(has_identifier, np.inf, log_odds), 2)
    records, partners = np.r_[matches.left, matches.right], np.r_[matches.right, matches.left]
    order = np.lexsort((partners, -strength, records))
    best = order[np.searchsorted(records[order], records)]
    alternatives = np.flatnonzero((partners != partners[best]) & (np.bincount(records)[records] <= _MAX_MATCH_COUNT))
    partner_pairs = Pairs.from_unordered(partners[alternatives], partners[best[alternatives]])
    alternatives = alternatives[statements.find_conflicts(partner_pairs, tolerated_subjects).exists]
    is_close = strength[alternatives] + _MIN_MARGIN > strength[best[alternatives]]
    is_ambiguous = np.isin(records, records[alternatives[is_close]])
    is_ambiguous[alternatives] = True
    return np.asarray(is_ambiguous.reshape(2, -1).any(axis=0) & ~has_identifier)
