"""A source's suites as asset checks. They report the results of staging; the store enforces the quarantine."""

from collections.abc import Sequence

import dagster as dg

from linkr_dagster.defs.names import get_asset_key
from linkr_dagster.ingestion.quarantine import list_failed_checks
from linkr_dagster.store.batches import Batch


def build_check_spec(source: str, suite: str) -> dg.AssetCheckSpec:
    # Not blocking in Dagster's sense, which would also stop the valid files of the same run.
    return dg.AssetCheckSpec(
        suite.replace("-", "_"),
        asset=get_asset_key("source", source, "staged"),
        description="A suite of Great Expectations. A batch that fails a blocking one is quarantined.",
    )


def build_check_result(source: str, suite: str, batches: Sequence[Batch]) -> dg.AssetCheckResult:
    failures = [(batch, check) for batch in batches for check in list_failed_checks(batch.loaded, suite)]
    rows = [
        dg.TableRecord({"batch": batch.id, "expectation": check.title, "rows": check.unexpected, "note": check.note})
        for batch, check in failures
    ]
    quarantined = {batch.id for batch, check in failures if check.blocking}
    key = build_check_spec(source, suite).key
    return dg.AssetCheckResult(
        passed=not failures,
        asset_key=key.asset_key,
        check_name=key.name,
        severity=dg.AssetCheckSeverity.ERROR if quarantined else dg.AssetCheckSeverity.WARN,
        metadata={"batches": len(batches), "quarantined": len(quarantined)}
        | ({"failed": dg.MetadataValue.table(rows)} if rows else {}),
    )


def build_check_evaluations(batch: Batch) -> list[dg.AssetCheckEvaluation]:
    """Build the check evaluations of a `batch` that was staged outside its source's op."""
    results = {suite: build_check_result(batch.source, suite, [batch]) for suite in batch.loaded.checks}
    return [
        dg.AssetCheckEvaluation(
            *build_check_spec(batch.source, suite).key, result.passed, result.metadata, severity=result.severity
        )
        for suite, result in results.items()
    ]
