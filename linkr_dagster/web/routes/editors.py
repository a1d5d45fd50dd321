"""Creating and editing every kind of configuration."""

from dataclasses import replace

from fastapi import APIRouter, HTTPException, Response

from linkr_dagster.administration.config_drafts import read_config_text
from linkr_dagster.administration.config_publishing import publish_draft
from linkr_dagster.administration.connections import try_connection
from linkr_dagster.config.files import documents, editing
from linkr_dagster.config.files.kinds import KINDS, KINDS_BY_PLURAL
from linkr_dagster.errors import LinkrError
from linkr_dagster.queries import previews
from linkr_dagster.queries.previews import PREVIEWS, Panel
from linkr_dagster.web.access import EditAccess, RequestContext, UserAccess, ViewAccess
from linkr_dagster.web.forms_editor import Editor, PostedFields
from linkr_dagster.web.pages import build_url, create_redirect
from linkr_dagster.web.routes.jobs import start_job

router = APIRouter()
# These kinds have no page except their settings, which the `view` right allows reading.
_SETTINGS_ONLY_KINDS = ("connection", "suite", "domain", "dictionary")


@router.get("/new/{plural}")
def show_new_editor(
    request_context: UserAccess, plural: str, connection: str = "", namespace: str = "", table: str = ""
) -> Response:
    editor = _open_new_draft(request_context, plural)
    if table:
        table_location = {"connection": connection, "namespace": namespace, "table": table}
        text = documents.render_yaml({"database": {name: value for name, value in table_location.items() if value}})
        editor.draft = replace(editor.draft, text=text)
    return _render_editor(editor, [])


@router.post("/new/{plural}")
def submit_new_editor(request_context: UserAccess, plural: str, posted: PostedFields) -> Response:
    return _handle_submission(_open_new_draft(request_context, plural), posted)


def show_editor(request_context: EditAccess) -> Response:
    editor = Editor.open_draft(request_context, request_context.kind.name, request_context.name)
    if not _can_edit(request_context):
        text = read_config_text(request_context.workspace, request_context.kind.name, request_context.name)
        editor.draft, editor.view = replace(editor.draft, text=text, base=text), "yaml"
        return editor.render_page("editor_readonly.html")
    with editor.capture_errors():
        editor.validate_draft()
    return _render_editor(editor, [])


def show_viewable_editor(request_context: ViewAccess) -> Response:
    return show_editor(request_context)


def submit_editor(request_context: EditAccess, posted: PostedFields) -> Response:
    if not _can_edit(request_context):
        request_context.require_admin("change a connection")
    return _handle_submission(
        Editor.open_draft(request_context, request_context.kind.name, request_context.name), posted
    )


for _plural, _kind in KINDS_BY_PLURAL.items():
    router.get(f"/{_plural}/{{name}}/edit")(show_viewable_editor if _kind.name in _SETTINGS_ONLY_KINDS else show_editor)
    router.post(f"/{_plural}/{{name}}/edit")(submit_editor)


def _can_edit(request_context: RequestContext) -> bool:
    return request_context.user.is_admin or (
        request_context.has_right("edit") and request_context.kind.name != "connection"
    )


def _open_new_draft(request_context: RequestContext, plural: str) -> Editor:
    if plural not in KINDS_BY_PLURAL:
        raise HTTPException(404, "There is no such page.")
    if plural == "connections":
        request_context.require_admin("add a connection")
    return Editor.open_draft(request_context, KINDS_BY_PLURAL[plural].name, None)


def _handle_submission(editor: Editor, posted: dict[str, list[str]]) -> Response:
    editor.apply_form(posted)
    action, panels = editor.get_field("action", "save"), list[Panel]()
    if action == "discard":
        editor.drafts.discard_draft(editor.draft)
        return create_redirect(editor.request_context.request.url.path, "Your draft is discarded.")
    # Connection drafts are saved only after validation: a password in the wrong field must not reach the disk.
    if editor.draft.kind != "connection":
        editor.drafts.save_draft(editor.draft)
    with editor.capture_errors():
        if action in ("publish", "run"):
            return _publish_draft(editor, should_run=action == "run")
        _dispatch_action(editor, action, panels)
        if editor.draft.kind != "connection" or action in ("save", "test"):
            editor.drafts.save_draft(editor.draft)
    return _render_editor(editor, panels)


def _dispatch_action(editor: Editor, action: str, panels: list[Panel]) -> None:
    request_context, kind, name = editor.request_context, editor.draft.kind, editor.draft.name
    match action:
        case "form":
            editor.view = action
            editing.parse_values(editor.draft.text)
        case "yaml":
            editor.view = action
        case "rebase":
            editor.draft = editor.draft.merge_published_changes(request_context.workspace)
        case "save":
            editor.validate_draft(check_data=True)
        case "preview" if _has_preview(editor):
            _preview_draft(editor, panels)
        case "columns" if kind in ("source", "target"):
            editor.columns = previews.list_unmapped_columns(editor.validate_preview(columns=None), kind, name)
            editor.draft = editor.draft.with_columns(editor.columns)
        case "propose" if kind == "suite":
            request_context.require_right("view", "source", source := editor.get_field("source"))
            editor.update_settings(**previews.propose_source_suite(request_context.store, source))
        case "test" if kind == "connection":
            config = editor.validate_draft().workspace.get_connection(name)
            panels.append(
                Panel(
                    "The connection works",
                    note=try_connection(request_context.workspace, name, config, _get_password(editor)),
                )
            )


def _preview_draft(editor: Editor, panels: list[Panel]) -> None:
    store = editor.validate_preview()
    if editor.draft.kind != "source":
        editor.validate_draft(check_data=True)
    try:
        # Append one at a time: the panels produced before an error help to correct it.
        for panel in PREVIEWS[editor.draft.kind](store, editor.draft.name):
            panels.append(panel)
            editor.columns += panel.columns
    finally:
        # A source is checked last, so that its columns are listed even if its mapping is invalid.
        if editor.draft.kind == "source":
            editor.validate_draft(check_data=True)


def _publish_draft(editor: Editor, *, should_run: bool) -> Response:
    request_context, draft = editor.request_context, editor.draft
    if editor.error:
        raise editor.error
    publish_draft(request_context.store, draft, editor.author, _get_password(editor))
    if should_run and draft.kind == "matcher":
        return start_job(request_context, "matcher", draft.name)
    return create_redirect(
        build_url(KINDS[draft.kind].plural, draft.name, "edit"), f"The {draft.kind} {draft.name} is published."
    )


def _get_password(editor: Editor) -> str | None:
    """Return the new password, "" to delete the saved one, or None to retain it."""
    password = editor.get_field("password") or ("" if editor.get_field("forget") else None)
    is_missing = password is None and editor.was_password_entered
    if is_missing and editor.validate_draft().workspace.get_connection(editor.draft.name).uses_saved_password:
        raise LinkrError("the password that you typed earlier was not saved. Type it again, or tick “Use no password”.")
    return password


def _has_preview(editor: Editor) -> bool:
    """A new matcher has no result to compare with."""
    return editor.draft.kind in PREVIEWS and (editor.draft.kind != "matcher" or editor.draft.base is not None)


def _render_editor(editor: Editor, panels: list[Panel]) -> Response:
    return editor.render_page("editor.html", panels=panels, has_preview=_has_preview(editor))
