"""Testing unpublished rules, which are read from the user's draft of the matcher."""

from typing import Any

from fastapi import APIRouter, Response

from linkr_dagster.config.files import editing
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.queries.playground import TEMPLATES, expand_template, pick_pair, try_pair, try_table
from linkr_dagster.store.versions import Version
from linkr_dagster.web.access import EditAccess, RequestContext
from linkr_dagster.web.forms_editor import Editor, PostedFields
from linkr_dagster.web.pages import build_url, create_redirect

router = APIRouter()
_SIDES = ("left", "right")


@router.get("/matchers/{name}/playground")
def show_playground(request_context: EditAccess) -> Response:
    return _render_playground(_open_rules_editor(request_context), request_context.results.read_head(), [{}, {}])


@router.post("/matchers/{name}/playground")
def submit_playground(request_context: EditAccess, posted: PostedFields) -> Response:
    (editor := _open_rules_editor(request_context)).apply_form(posted)
    editor.drafts.save_draft(editor.draft)
    action, head, trial_results = editor.get_field("action"), request_context.results.require_head(), dict[str, Any]()
    if action == "review":
        return create_redirect(build_url("matchers", request_context.name, "edit"))
    records = [dict(zip(head.resolved_config.content_columns, posted.get(side, []), strict=False)) for side in _SIDES]
    with editor.capture_errors():
        if action == "template":
            _apply_template(editor, head, editor.get_field("template"))
        elif action == "sizes":
            trial_results["summary"] = try_table(head, _validate_matcher(editor))
        elif action == "pick":
            records = pick_pair(head)
            editor.posted |= {f"{side}_{suffix}": [""] for side in _SIDES for suffix in ("id", "loaded_id")}
        elif action in ("load", "score"):
            if action == "load" and not any(editor.get_field(f"{side}_id").strip() for side in _SIDES):
                raise LinkrError("enter the id of a record, as source:id.")
            records = [
                _resolve_record(editor, head, *side_and_values) for side_and_values in zip(_SIDES, records, strict=True)
            ]
        if action == "score" or (action in ("load", "pick") and all(any(record.values()) for record in records)):
            trial_results["scored"] = try_pair(head, _validate_matcher(editor), *records)
    return _render_playground(editor, head, records, **trial_results)


def _resolve_record(editor: Editor, head: Version, side: str, values: dict[str, str]) -> dict[str, str]:
    """Return the record that the id box of `side` names, or `values` if they were edited after it was loaded."""
    record_id = editor.get_field(f"{side}_id").strip()
    if record_id:
        stored_values = pick_pair(head, record_id)[0]
        if editor.get_field("action") == "load" or record_id != editor.get_field(f"{side}_loaded_id"):
            values = stored_values
        elif any(stored_values.get(name, "") != value for name, value in values.items()):
            record_id = ""
    editor.posted |= {f"{side}_id": [record_id], f"{side}_loaded_id": [record_id]}
    return values


def _open_rules_editor(request_context: RequestContext) -> Editor:
    return Editor.open_draft(request_context, "matcher", request_context.name, ["rules"])


def _validate_matcher(editor: Editor, **removed_settings: None) -> MatcherConfig:
    return editor.validate_draft(check_data=False, **removed_settings).workspace.get_matcher(editor.draft.name)


def _apply_template(editor: Editor, head: Version, template: str) -> None:
    if template not in TEMPLATES:
        raise LinkrError(describe_unknown_name("template", template, TEMPLATES))
    configured_domains = editing.parse_values(editor.draft.text).get("domains") or {}
    rules, domains = expand_template(head, _validate_matcher(editor, rules=None), template)
    editor.update_settings(template=None, rules=rules, domains=domains | configured_domains or None)
    editor.drafts.save_draft(editor.draft)


def _render_playground(
    editor: Editor, head: Version | None, records: list[dict[str, str]], **trial_results: Any
) -> Response:
    editor.view = "form"
    values = {"scored": None, "summary": None} | trial_results
    return editor.render_page("playground.html", head=head, records=records, templates=TEMPLATES, **values)
