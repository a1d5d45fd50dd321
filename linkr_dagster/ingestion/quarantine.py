"""Checking an arriving batch against its source's suites. One that fails a blocking expectation is held."""

import polars as pl

from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.workspace import SUITES, Workspace
from linkr_dagster.profiling.expectations import ExpectationResult, validate_table
from linkr_dagster.profiling.suites import check_suite
from linkr_dagster.store.batches import Load, StoredExpectationResult
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason


def check_rows(
    workspace: Workspace, source: SourceConfig, rows: pl.DataFrame
) -> dict[str, list[StoredExpectationResult]]:
    results_by_suite = {}
    for name in source.expectations:
        check_suite(workspace.find_config_path(SUITES, name), suite := workspace.get_suite(name))
        results_by_suite[name] = [
            StoredExpectationResult(result.title, result.blocking, result.passed, result.unexpected, result.note)
            for result in validate_table(rows[list_user_columns(rows)], suite)
        ]
    return results_by_suite


def list_failed_checks(load: Load, suite: str | None = None) -> list[ExpectationResult]:
    return [
        ExpectationResult(result.title, result.is_blocking, result.has_passed, result.unexpected_count, result.note)
        for name, results in load.checks.items()
        if suite in (None, name)
        for result in results
        if not result.has_passed
    ]


def get_quarantine_reason(load: Load) -> HoldReason | None:
    titles = [result.title for result in list_failed_checks(load) if result.blocking]
    return HoldReason.from_code(HoldCode.QUARANTINED, "; ".join(titles)) if titles else None
