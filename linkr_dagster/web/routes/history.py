"""The audit trail."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response

from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.actions import FINAL_KINDS
from linkr_dagster.stewardship.descriptions import list_action_records, summarize_action
from linkr_dagster.stewardship.history import build_history_entries, find_actions
from linkr_dagster.store.ledger import Action
from linkr_dagster.web.access import RequestContext, ViewAccess
from linkr_dagster.web.stewarding import render_steward_page

router = APIRouter(prefix="/matchers/{name}")
ACTIONS_PER_PAGE = 25


@router.get("/history")
def show_history(
    request_context: ViewAccess,
    author: str = "",
    kind: str = "",
    record: str = "",
    before: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    if request_context.results.read_head() is None:
        return render_steward_page(request_context, "unrun", tab="history")
    ledger, actions, error_message = request_context.results.ledger, [], ""
    try:
        actions = find_actions(request_context.results, record, author, kind, ACTIONS_PER_PAGE + 1, before)
    except LinkrError as error:
        error_message = str(error)
    undos = ledger.find_active_undos([action.id for action in actions])
    return render_steward_page(
        request_context,
        "history",
        422 if error_message else 200,
        error=error_message,
        submitted={"author": author, "kind": kind, "record": record},
        filter_options={"author": ledger.list_distinct_values("author"), "kind": ledger.list_distinct_values("kind")},
        entries=[
            (entry, summarize_action(entry.action), undos.get(entry.action.id))
            for entry in build_history_entries(request_context.results, actions[:ACTIONS_PER_PAGE])
        ],
        has_older=len(actions) > ACTIONS_PER_PAGE,
        batch_labels=_build_batch_labels(request_context, actions),
        list_action_records=list_action_records,
        before=before,
        final_kinds=FINAL_KINDS,
    )


def _build_batch_labels(request_context: RequestContext, actions: Sequence[Action]) -> dict[int, str]:
    """Name the file and the source of each batch of `actions` whose source the user may view."""
    if not (batch_ids := {batch_id for action in actions for batch_id in action.details.get("batches", ())}):
        return {}
    return {
        batch.id: f"{request_context.get_batch_label(batch)} of {batch.source}"
        for batch in request_context.store.batches.list_batches()
        if batch.id in batch_ids and request_context.has_right("view", "source", batch.source)
    }
