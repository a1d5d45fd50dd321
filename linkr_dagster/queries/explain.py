"""Why two records are, or are not, one entity."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from linkr_dagster.arrays import Pairs, find_indices
from linkr_dagster.clustering.ids import format_id
from linkr_dagster.config.schemas import IDENTITY, ROW
from linkr_dagster.engine.constraints import explain_violated_constraints
from linkr_dagster.engine.decisions import MUST_LINK_KINDS, DecisionKind, build_identity_frame
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.errors import LinkrError
from linkr_dagster.matching.core.outdated import OUTDATED_MODEL_MESSAGE, StoredScorer, create_outdated_model_error
from linkr_dagster.matching.core.scorer import DROP, MATCH, REVIEW, Scorer
from linkr_dagster.resolution.incremental_candidates import find_candidates, generate_all_pairs
from linkr_dagster.stewardship.descriptions import describe_decision
from linkr_dagster.stewardship.entities import read_member_rows, resolve_references
from linkr_dagster.stewardship.references import format_reference
from linkr_dagster.stewardship.reused_keys import read_key_holders
from linkr_dagster.store.results import Results
from linkr_dagster.store.versions import Version

MatchStatusLabel = Literal["match", "review", "no match"]
_MATCH_STATUSES: dict[int, MatchStatusLabel] = {MATCH: "match", REVIEW: "review", DROP: "no match"}
_ONLY_PAIR = Pairs(np.array([0]), np.array([1]))


@dataclass(frozen=True)
class ScoredPair:
    score: float
    verdict: MatchStatusLabel
    # In the `EVIDENCE` schema, with `left` and `right` in the order of the request.
    evidence: pl.DataFrame


@dataclass(frozen=True)
class Explanation:
    records: tuple[str, str]
    entities: tuple[str, str]
    scored: ScoredPair
    compared: bool
    # The names of the blocking keys that the two records share.
    keys: list[str]
    # Sentences that explain the outcome.
    reasons: list[str]


def score_single_pair(scorer: Scorer, *, swapped: bool = False) -> ScoredPair:
    """Score the two records that `scorer` is bound to. With `swapped`, the second is on the left of the evidence."""
    pair = _ONLY_PAIR
    match_status = _MATCH_STATUSES[int(scorer.classify_pairs(pair)[1][0])]
    # A non-match failed every rule, each for a different reason, so report them all.
    evidence = scorer.compute_evidence(pair) if match_status == "match" else scorer.explain_non_matches(pair)
    if swapped:
        evidence = evidence.with_columns(left="right", right="left")
    return ScoredPair(round(float(scorer.score_pairs(pair)[0]), 6), match_status, evidence)


def explain_records(results: Results, left: str, right: str) -> Explanation:
    head = results.require_head()
    (left_identity, right_identity), entity = resolve_references(head, [left, right])
    if left_identity == right_identity:
        raise LinkrError("name two different records.")
    rows = head.find_records(build_identity_frame([left_identity, right_identity]))[ROW].to_numpy()
    standardized = head.read_sorted("standardized", rows)
    scorer = head.bind_scorer(standardized)
    with identify_failing_records(standardized):
        scored = score_single_pair(scorer, swapped=standardized[IDENTITY].row(0) != left_identity)
    is_outdated = isinstance(scorer, StoredScorer)
    if isinstance(scorer, StoredScorer) and not scorer.has_stored_score(_ONLY_PAIR).item():
        raise create_outdated_model_error("explaining a pair that has no stored score")
    blocking_keys = (
        ()
        if is_outdated
        else (blocking_key for compute in scorer.get_key_factories() if not (blocking_key := compute()).is_for_lookup)
    )
    keys = [
        blocking_key.name
        for blocking_key in blocking_keys
        if len(blocking_key.values) > len(set(blocking_key.values.tolist()))
    ]
    stored = head["scored_matches"].fetch_rows(rows[:1], "left", "right")
    stored = stored.filter(pl.col("left").is_in(rows.tolist()), pl.col("right").is_in(rows.tolist()))
    compared = is_outdated or len(stored) > 0 or _is_candidate_pair(head, standardized[ROW].to_list())
    uses_neighbour_search = head.resolved_config.scorer == "text" and not head.resolved_config.matcher.has_rules
    is_same_entity = entity[left_identity] == entity[right_identity]
    entity_members = read_member_rows(head, np.array([entity[left_identity], entity[right_identity]]))

    reasons: list[str] = []
    if compared and uses_neighbour_search:
        scored, reasons = _apply_stored_score(scored, stored)
    if not compared:
        cause = "they lie too far apart in an oversized block" if keys else "they agree on no key"
        if uses_neighbour_search and not keys and not head.resolved_config.matcher.keys:
            cause = "neither is among the other's nearest neighbours"
        reasons.append(f"They were never compared: {cause}. The score is what a comparison would give.")
    member_identities = set(entity_members[IDENTITY].rows())
    holders = read_key_holders(head, results.ledger)
    decision_reasons = [
        f"A steward decided: {describe_decision(decision)} (action {decision.origin})."
        for decision in map(holders.drop_absent_holders, results.ledger.find_decisions(member_identities))
        if (decision.kind in MUST_LINK_KINDS and is_same_entity and decision.records & member_identities)
        or (
            decision.kind == DecisionKind.CANNOT_LINK
            and not is_same_entity
            and decision.records & member_identities
            and decision.others & member_identities
        )
    ]
    constraint_reasons = (
        []
        if is_same_entity
        else explain_violated_constraints(head.fitted, head.read_sorted("records", entity_members[ROW].to_numpy()))
    )
    reasons += decision_reasons + constraint_reasons
    is_match = compared and scored.verdict == "match"
    if is_same_entity and not is_match and not decision_reasons:
        reasons.append("They are no match themselves, and are joined through other members of the entity.")
    elif not is_same_entity and is_match and not reasons:
        reasons.append(
            "They match, but grouping keeps their entities apart: too few of their members match, or one of them "
            "matches another entity at least as well. The two entities wait for review."
            if head.resolved_config.matcher.auto_merge
            else "They match, but automatic merging is off, so the pair waits for review."
        )
    elif not is_same_entity and compared and not reasons:
        reasons.append("The pair waits for review." if scored.verdict == "review" else "The score is too low.")
    if is_outdated:
        reasons.append(f"This is the stored score, without the evidence of each field. {OUTDATED_MODEL_MESSAGE}")
    entities = format_id(entity[left_identity]), format_id(entity[right_identity])
    return Explanation(
        (format_reference(left_identity), format_reference(right_identity)),
        entities,
        scored,
        compared,
        list(dict.fromkeys(keys)),
        reasons,
    )


def _apply_stored_score(pairwise: ScoredPair, stored: pl.DataFrame) -> tuple[ScoredPair, list[str]]:
    """Return the run's score, which depends on competing pairs, and a reason if they changed the match status."""
    scored = replace(pairwise, verdict="no match")
    for score, is_match in stored[["score", "is_match"]].iter_rows():
        scored = replace(pairwise, score=score, verdict="match" if is_match else "review")
    if scored.verdict == pairwise.verdict:
        return scored, []
    cause = (
        "neither is in a competing pair" if scored.score > pairwise.score else "one of them has another close candidate"
    )
    return scored, [f"Taken alone they would score {pairwise.score:.2f}, but {cause}."]


def _is_candidate_pair(head: Version, rows: list[int]) -> bool:
    if head.fitted.model.is_local:
        candidates = find_candidates(head, np.array(rows[:1]))
        candidate_rows, pairs = candidates.rows, candidates.pairs
    else:
        candidate_rows, pairs = head.read_sorted("standardized")[ROW].to_numpy(), generate_all_pairs(head)
    if not np.isin(rows, candidate_rows).all():
        return False
    left, right = find_indices(np.array(rows), candidate_rows)
    return any(((chunk.left == left) & (chunk.right == right)).any() for chunk in pairs.iter_partitions())
