"""The contents of the report on a result."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from linkr_dagster.config.summary import Summary
from linkr_dagster.engine.alignment_summary import group_columns_by_field
from linkr_dagster.engine.config_warnings import collect_config_warnings
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.reporting import report

_NO_EVIDENCE = "it is blank everywhere, so it gave no evidence"


@dataclass(frozen=True)
class FileSummary:
    """The staged row count, the rejected rows and the notes of one input file."""

    source: str
    file: str
    staged_count: int
    rejected: pl.DataFrame
    notes: Sequence[str]


def collect_notes(fitted: FittedMatcher, file_summaries: Sequence[FileSummary]) -> list[str]:
    file_notes = [f"{file_summary.file}: {note}" for file_summary in file_summaries for note in file_summary.notes]
    return [*file_notes, *collect_config_warnings(fitted.resolved_config), *fitted.model.summary.notes]


def build_report(
    name: str,
    fitted: FittedMatcher,
    summary: Summary,
    review_count: int,
    file_summaries: Sequence[FileSummary] = (),
    samples: Sequence[report.Sample] = (),
) -> report.Report:
    model_summary, thresholds = fitted.model.summary, fitted.model.thresholds
    loads = [
        report.LoadSummary(
            file_summary.source,
            file_summary.file,
            file_summary.staged_count + len(file_summary.rejected),
            file_summary.staged_count,
            len(file_summary.rejected),
        )
        for file_summary in file_summaries
    ]
    rule_fields = {rule_field.field for rule in fitted.as_config().rules for rule_field in rule.fields}
    fields = [
        report.FieldSummary(
            field.name,
            field.semantic_type,
            (_NO_EVIDENCE if field.name in rule_fields else "no rule names it")
            if model_summary.rules
            else field.reason,
            weight[0],
            weight[1],
            model_summary.placeholders.get(field.name, {}),
        )
        for field in fitted.resolved_config.fields
        for weight in [model_summary.weights.get(field.name) or (None, None)]
    ]
    report_thresholds, notes = (
        report.Thresholds(thresholds.match, thresholds.review, thresholds.cut),
        collect_notes(fitted, file_summaries),
    )
    alignment = group_columns_by_field(fitted.resolved_config.alignment)
    return report.Report(
        name,
        summary,
        loads,
        review_count,
        fields,
        model_summary.blocking_keys,
        report_thresholds,
        notes,
        samples,
        model_summary.rules,
        alignment,
        fitted.resolved_config.scorer_explanation,
    )
