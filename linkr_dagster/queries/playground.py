"""Evaluating unsaved rules on a matcher's published records. Nothing is stored."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import polars as pl

from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.schemas import ROW, list_user_columns
from linkr_dagster.config.summary import Summary
from linkr_dagster.engine.decisions import build_identity_frame
from linkr_dagster.engine.error_context import identify_failing_records
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.engine.stages import resolve_entities, standardize_records
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import map_in_threads, map_sequentially
from linkr_dagster.matching.rules.templates import resolve_domains, resolve_rules
from linkr_dagster.matching.rules.training import build_rule_model
from linkr_dagster.queries.explain import ScoredPair, score_single_pair
from linkr_dagster.queries.lookup import build_query_record
from linkr_dagster.stewardship.entities import resolve_references
from linkr_dagster.store.versions import Version
from linkr_dagster.survivorship.summary import summarize_clusters

# SOURCE:ID, or values by field.
type RecordInput = str | Mapping[str, str]
TEMPLATES: tuple[str, ...] = get_args(get_args(MatcherConfig.model_fields["template"].annotation)[0])


def try_pair(head: Version, matcher: MatcherConfig, left: RecordInput, right: RecordInput) -> ScoredPair:
    if not matcher.has_rules:
        raise LinkrError("there are no rules to try. Add some, or choose a template.")
    resolved_config, records = (
        _replace_matcher(head, matcher),
        pl.concat([_load_record(head, left), _load_record(head, right)]),
    )
    standardized = standardize_records(resolved_config, records, map_sequentially)
    with identify_failing_records(standardized):
        return score_single_pair(
            build_rule_model(standardized, resolved_config.fields, matcher).bind_records(standardized, map_sequentially)
        )


def try_table(head: Version, matcher: MatcherConfig) -> Summary:
    """Return the counts and cluster sizes that `matcher` yields on the full table, without stewards' decisions."""
    return summarize_clusters(
        resolve_entities(_replace_matcher(head, matcher), head.read_sorted("records"), map_in_threads).clusters
    )


def expand_template(head: Version, matcher: MatcherConfig, template: str) -> tuple[list[Any], dict[str, Any]]:
    """Return the rules of `template` for this table, and the domains that they use, as YAML values."""
    template_matcher = matcher.model_copy(update={"template": template, "rules": (), "domains": {}})
    rules = resolve_rules(
        template_matcher, _replace_matcher(head, template_matcher).infer_fields(head.read_sorted("records")).fields
    )
    used_domains = {name for rule in rules for rule_field in rule.fields for name in rule_field.domain}
    domains = {name: domain for name, domain in resolve_domains(template_matcher).items() if name in used_domains}
    settings = MatcherConfig(rules=rules, domains=domains).model_dump(mode="json", exclude_defaults=True)
    return settings["rules"], settings.get("domains", {})


def pick_pair(head: Version, left: str = "", right: str = "") -> list[dict[str, str]]:
    """Return the values of the records `left` and `right`; if both are empty, those of a random stored pair."""
    if left or right:
        records = [_load_record(head, record) if record else pl.DataFrame() for record in (left, right)]
    else:
        pairs = head["scored_matches"].scan_rows()
        if pairs.is_empty():
            raise LinkrError("the last run found no similar records. Enter the values of two records, or their ids.")
        records = [head["records"].fetch_rows(np.array([row])) for row in pairs[["left", "right"]].sample(1).row(0)]
    return [{name: record[name][0] or "" for name in list_user_columns(record)} for record in records]


def _replace_matcher(head: Version, matcher: MatcherConfig) -> ResolvedConfig:
    return head.resolved_config.model_copy(update={"matcher": matcher})


def _load_record(head: Version, record: RecordInput) -> pl.DataFrame:
    if isinstance(record, str):
        return head.find_records(build_identity_frame(resolve_references(head, [record])[0]))
    return build_query_record(head, record, None, None).with_columns(pl.lit(-1, pl.Int64).alias(ROW))
