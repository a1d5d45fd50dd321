"""The Manage tab of every kind of configuration."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Response

from linkr_dagster.administration import deletion, operations
from linkr_dagster.administration.permissions import Author
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.referrers import find_config_path
from linkr_dagster.errors import LinkrError
from linkr_dagster.stewardship.descriptions import describe_decision
from linkr_dagster.store.accounts import Right, User, includes_right, normalize_principal
from linkr_dagster.store.store import raise_store_busy
from linkr_dagster.transfers.suspensions import find_suspensions
from linkr_dagster.web.access import EditAccess, OwnerAccess, RequestContext, ViewAccess
from linkr_dagster.web.pages import build_url, create_redirect, render_page, sanitize_local_url

router = APIRouter()
Text = Annotated[str, Form()]
Flag = Annotated[Literal["0", "1"] | None, Form()]


def show_manage_tab(request_context: ViewAccess) -> Response:
    return _render_manage_tab(request_context)


def save_preferences(
    request_context: ViewAccess, hidden: Flag = None, pinned: Flag = None, back: Text = ""
) -> Response:
    changes = {name: value == "1" for name, value in (("hidden", hidden), ("pinned", pinned)) if value}
    for config_key, preferences in request_context.choices.items():
        if changes.get("pinned") and preferences.get("pinned"):
            request_context.server.accounts.update_preferences(request_context.user, *config_key, pinned=False)
    request_context.server.accounts.update_preferences(
        request_context.user, request_context.kind.name, request_context.name, **changes
    )
    return create_redirect(sanitize_local_url(back, _build_manage_url(request_context)))


def clone_config(request_context: EditAccess, new: Text = "") -> Response:
    try:
        operations.clone_config(
            request_context.store,
            request_context.kind.name,
            request_context.name,
            new.strip(),
            Author(request_context.user, request_context.has_right),
        )
    except LinkrError as error:
        return _render_manage_tab(request_context, "clone", error, new=new)
    return create_redirect(
        _build_manage_url(request_context, new.strip()), f"This is your copy of {request_context.name}."
    )


def share_config(
    request_context: OwnerAccess,
    holder: Annotated[str, Form(pattern=r"^[^\x00]*$")] = "",
    right: Annotated[Right | Literal["none"], Form()] = "view",
) -> Response:
    accounts, config_key, holder = (
        request_context.server.accounts,
        (request_context.kind.name, request_context.name),
        normalize_principal(holder),
    )
    try:
        if right == "own":
            _check_handover(request_context, accounts.get_user(holder))
            accounts.assign_owner(*config_key, holder)
        elif accounts.get_shares(*config_key).get(holder) == "own":
            raise LinkrError(t"{holder} is the owner. Hand it over to someone else first.")
        else:
            accounts.set_share(*config_key, holder, None if right == "none" else right)
    except LinkrError as error:
        return _render_manage_tab(request_context, "share", error, holder=holder, right=right)
    notice_format = {"none": "It is no longer shared with {}.", "own": "{} now owns it."}.get(
        right, f"{{}} may now {right} it."
    )
    return create_redirect(_build_manage_url(request_context), notice_format.format(holder))


def rename_config(request_context: OwnerAccess, new: Text = "") -> Response:
    try:
        operations.rename_config(
            request_context.store, request_context.kind.name, request_context.name, new.strip(), raise_store_busy
        )
    except LinkrError as error:
        return _render_manage_tab(request_context, "rename", error, new=new)
    return create_redirect(
        _build_manage_url(request_context, new.strip()), f"Renamed {request_context.name} to {new.strip()}."
    )


def confirm_removal(request_context: OwnerAccess) -> Response:
    return (
        _render_confirmation(request_context, [])
        if not deletion.list_dependents(request_context.store, request_context.kind.name, request_context.name)
        else _render_manage_tab(request_context)
    )


def remove_config(request_context: OwnerAccess) -> Response:
    try:
        if deletion.list_dependents(request_context.store, request_context.kind.name, request_context.name):
            raise LinkrError("others need it, so it cannot be deleted.")
        _require_steward_rights(request_context)
        operations.remove_config(
            request_context.store, request_context.kind.name, request_context.name, raise_store_busy
        )
    except LinkrError as error:
        return _render_manage_tab(request_context, "remove", error)
    return create_redirect("/", f"Deleted the {request_context.kind.name} {request_context.name}.")


def finish_interrupted_change(request_context: OwnerAccess) -> Response:
    change = operations.finish_pending_change(request_context.store, raise_store_busy)
    return create_redirect("/", "The interrupted change is finished." if change else "")


@router.get("/sources/{name}/key")
def confirm_key_change(request_context: OwnerAccess, key: Annotated[list[str] | None, Query()] = None) -> Response:
    try:
        return _render_confirmation(
            request_context, key or [], deletion.check_new_key(request_context.store, request_context.name, key or [])
        )
    except LinkrError as error:
        return _render_manage_tab(request_context, "key", error, key=key or [])


@router.post("/sources/{name}/key")
def change_key(request_context: OwnerAccess, key: Annotated[list[str] | None, Form()] = None) -> Response:
    try:
        _require_steward_rights(request_context)
        operations.change_key(request_context.store, request_context.name, key or [], raise_store_busy)
    except LinkrError as error:
        return _render_manage_tab(request_context, "key", error, key=key or [])
    return create_redirect(
        _build_manage_url(request_context),
        "The key is changed. The next run of each matcher takes the records in anew.",
    )


_POST_ENDPOINTS: dict[str, Callable[..., Response]] = {
    "choose": save_preferences,
    "clone": clone_config,
    "share": share_config,
    "rename": rename_config,
    "remove": remove_config,
    "finish": finish_interrupted_change,
}
for _kind in KINDS.values():
    _prefix = f"/{_kind.plural}/{{name}}"
    router.get(f"{_prefix}/manage")(show_manage_tab)
    router.get(f"{_prefix}/remove")(confirm_removal)
    for _path, _endpoint in _POST_ENDPOINTS.items():
        router.post(f"{_prefix}/{_path}")(_endpoint)


def _render_manage_tab(
    request_context: RequestContext, form: str = "", error: LinkrError | None = None, **submitted: Any
) -> Response:
    kind, name, accounts = request_context.kind.name, request_context.name, request_context.server.accounts
    is_owner, change = request_context.has_right("own"), request_context.store.read_pending_change()
    users = accounts.list_users() if is_owner else []
    source = request_context.workspace.sources.get(name) if kind == "source" else None
    return render_page(
        request_context.request,
        "manage.html",
        400 if error else 200,
        errors={form: str(error)} if error else {},
        submitted={form: submitted},
        preferences=request_context.choices.get((kind, name), {}),
        has_file=find_config_path(request_context.workspace, kind, name).exists(),
        has_accounts=accounts.has_users,
        shares=accounts.get_shares(kind, name),
        principals=sorted(
            {principal for user in users for principal in (user.name, *(f"@{group}" for group in user.groups))}
        ),
        needed_by=deletion.list_dependents(request_context.store, kind, name) if is_owner else [],
        key=source.key if source else (),
        columns=deletion.list_key_candidates(request_context.store, name) if source else [],
        is_unfinished=change is not None and change.kind == kind and name in (change.name, change.new_name),
    )


def _render_confirmation(request_context: RequestContext, key: list[str], null_key_count: int = 0) -> Response:
    impact = deletion.compute_deletion_impact(request_context.store, request_context.kind.name, request_context.name)
    return render_page(
        request_context.request,
        "manage_confirm.html",
        impact=impact,
        key=key,
        null_key_count=null_key_count,
        describe=describe_decision,
    )


def _check_handover(request_context: RequestContext, new_owner: User) -> None:
    """Refuse a handover that ends a suspension: the former owner retains `edit`, and would see the new records."""
    reference = ConfigReference(request_context.kind.name, request_context.name)
    if not request_context.user.is_admin and (suspension := find_suspensions(request_context.store).get(reference)):
        granted_right = request_context.server.accounts.get_rights(new_owner).get(suspension.dependency)
        if new_owner.is_admin or includes_right(granted_right, suspension.right):
            raise LinkrError("it is stopped, and only an administrator may resume it by handing it over.")


def _require_steward_rights(request_context: RequestContext) -> None:
    for matcher in deletion.compute_deletion_impact(
        request_context.store, request_context.kind.name, request_context.name
    ).decisions:
        if not request_context.has_right("steward", "matcher", matcher):
            raise LinkrError("this would end decisions in a matcher that you may not steward. Ask an administrator.")


def _build_manage_url(request_context: RequestContext, name: str = "") -> str:
    return build_url(request_context.kind.plural, name or request_context.name, "manage")
