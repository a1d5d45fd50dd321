"""The guard: checks that compare an arriving batch with its source's history, and hold it if it would do damage.

To add a check, write a function from a `BatchContext` to a `HoldCause` or None, and list it in `CHECKS`. A cause's
detail is stored, and outlives an erasure, so it has counts and column names but no record values.
"""

from collections.abc import Callable

from linkr_dagster.ingestion.guard.columns import check_blanked_columns, check_column_changes
from linkr_dagster.ingestion.guard.context import BatchContext
from linkr_dagster.ingestion.guard.deletions import check_excess_deletions
from linkr_dagster.ingestion.guard.erased_people import check_erased_people
from linkr_dagster.ingestion.guard.record_keys import (
    check_reassigned_keys,
    check_reformatted_keys,
    list_reassignment_notes,
)
from linkr_dagster.ingestion.guard.repeated_content import check_repeated_content
from linkr_dagster.store.hold_reasons import HoldCause

type Check = Callable[[BatchContext], HoldCause | None]

CHECKS: tuple[Check, ...] = (
    check_column_changes,
    check_blanked_columns,
    check_repeated_content,
    check_reformatted_keys,
    check_reassigned_keys,
    check_erased_people,
    check_excess_deletions,
)


def run_checks(context: BatchContext) -> list[HoldCause]:
    """Return the causes for which the batch must be held.

    A batch is checked when it is first staged, so that a release is final. Only the deletions of a batch that has
    since become a snapshot are checked later. The rows of a derived source have passed the guard upstream.
    """
    checks = CHECKS if _needs_all_checks(context) else (check_excess_deletions,)
    return [cause for check in checks if (cause := check(context))]


def list_guard_notes(context: BatchContext) -> list[str]:
    """Return the warnings about a batch that passes the checks."""
    return list_reassignment_notes(context) if _needs_all_checks(context) else []


def _needs_all_checks(context: BatchContext) -> bool:
    return context.batch.load is None and not context.source.is_derived
