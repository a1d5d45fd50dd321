"""Training, and its immutable result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.matchers import MatcherConfig, Thresholds
from linkr_dagster.engine.decisions import Decision, DecisionConstraints
from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.executors import Executor
from linkr_dagster.matching.core.scorer import Model
from linkr_dagster.matching.registry import TrainingResult, train_model
from linkr_dagster.matching.rules.templates import resolve_domains, resolve_rules


@dataclass(frozen=True)
class FittedMatcher:
    """Everything that determines a result, apart from the records and the stewards' decisions."""

    resolved_config: ResolvedConfig
    model: Model
    # For each column, the raw values of its placeholders. Survivorship prefers any real value to these.
    placeholders: Mapping[str, Sequence[str]]

    def as_config(self) -> MatcherConfig:
        """Return the matcher's configuration with every inferred setting made explicit."""
        thresholds, matcher = self.model.thresholds, self.resolved_config.matcher
        renamed_columns = {
            source: {
                column: field
                for column, field in columns.items()
                # A column that is configured to map to a field of the same name would otherwise be aligned again.
                if column != field or field in matcher.align.get(source, {}).values()
            }
            for source, columns in self.resolved_config.alignment.items()
        }
        organisation_rows = self.resolved_config.organisation_rows
        organisation_fields = organisation_rows.compared_names if organisation_rows else []
        inferred_settings: dict[str, object] = {
            "align": {source: columns for source, columns in renamed_columns.items() if columns},
            "fields": {
                field.name: field.semantic_type
                for field in self.resolved_config.fields
                # A configured `ignore` would apply to the organisations too.
                if field.semantic_type != "ignore" or field.name not in organisation_fields
            },
        }
        if matcher.has_rules:
            # Automatic blocking keys follow from the rules, and use value fragments that YAML cannot express.
            inferred_settings |= {
                "template": None,
                "rules": resolve_rules(matcher, self.resolved_config.fields),
                "domains": resolve_domains(matcher),
            }
        else:
            inferred_settings["scorer"] = self.resolved_config.scorer
            # Automatic blocking keys are omitted: they use fragments and sets of values, which YAML cannot express.
            # So are the thresholds of a mixed table, in which each kind has its own.
            if not organisation_rows:
                inferred_settings["thresholds"] = Thresholds(
                    match=thresholds.match, review=thresholds.review, cut=thresholds.cut
                )
        return matcher.model_copy(update=inferred_settings)


def fit_matcher(
    resolved_config: ResolvedConfig,
    read_raw_column: Callable[[str], pl.Series],
    standardized: pl.DataFrame,
    executor: Executor,
    decisions: Sequence[Decision] = (),
) -> tuple[FittedMatcher, TrainingResult]:
    """Train a model. `TrainingResult` includes the encoded records and candidate pairs, which a full run reuses.

    `read_raw_column` returns a field's values before standardization.
    """
    matcher = resolved_config.matcher.model_copy(update={"scorer": resolved_config.scorer})
    trained = train_model(
        standardized,
        resolved_config.fields,
        matcher,
        resolved_config.duplicate_free,
        executor,
        DecisionConstraints(decisions, standardized).get_labelled_pairs(),
        resolved_config.organisation_rows.fields if resolved_config.organisation_rows else (),
    )
    placeholders = {
        name: read_raw_column(name).filter(standardized[name].is_in(list(values))).unique().sort().to_list()
        for name, values in trained.model.summary.placeholders.items()
        if values and name in resolved_config.columns
    }
    return FittedMatcher(resolved_config, trained.model, placeholders), trained
