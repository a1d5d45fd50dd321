"""User management for administrators, and the account page of every user."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Response

from linkr_dagster.administration.accounts import add_account, remove_account
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.accounts import MIN_PASSWORD_LENGTH, User
from linkr_dagster.web.access import AdminAccess, RequestContext, UserAccess
from linkr_dagster.web.pages import create_redirect, render_page
from linkr_dagster.web.routes.login import open_session

router = APIRouter()
Text = Annotated[str, Form()]
Flag = Annotated[bool, Form()]


@router.get("/users")
def show_users(request_context: AdminAccess) -> Response:
    return _render_users(request_context)


@router.post("/users")
def add_user(
    request_context: AdminAccess, user: Text = "", password: Text = "", groups: Text = "", admin: Flag = False
) -> Response:
    is_first = not request_context.server.accounts.has_users
    try:
        new_user = add_account(request_context.store, User(user.strip(), admin, _parse_groups(groups)), password)
    except LinkrError as error:
        return _render_users(request_context, error, form="add", user=user, groups=groups, admin=admin)
    if is_first:
        return create_redirect("/login", f"This workspace now has accounts. Sign in as {new_user.name}.")
    return create_redirect("/users", f"Added {new_user.name}.")


@router.post("/users/change")
def update_user(
    request_context: AdminAccess, user: Text = "", password: Text = "", groups: Text = "", admin: Flag = False
) -> Response:
    try:
        request_context.server.accounts.update_user(
            User(_require_existing_user(request_context, user), admin, _parse_groups(groups)), password or None
        )
    except LinkrError as error:
        return _render_users(request_context, error, form="change", user=user, groups=groups, admin=admin)
    return create_redirect("/" if user == request_context.user.name and not admin else "/users", f"Saved {user}.")


@router.post("/users/remove")
def remove_user(request_context: AdminAccess, user: Text = "") -> Response:
    try:
        if user == request_context.user.name:
            raise LinkrError("you cannot remove yourself. Another administrator can.")
        remove_account(request_context.store, _require_existing_user(request_context, user))
    except LinkrError as error:
        return _render_users(request_context, error, form="remove")
    return create_redirect("/users", f"Removed {user}.")


@router.get("/account")
def show_account(request_context: UserAccess) -> Response:
    return _render_account(request_context)


@router.post("/account")
def change_password(request_context: UserAccess, current: Text = "", password: Text = "", again: Text = "") -> Response:
    accounts = request_context.server.accounts
    if not accounts.has_users:
        return _render_account(request_context, 400)
    try:
        if password != again:
            raise LinkrError("the two new passwords differ.")
        # Verify `current` by opening a session, so that the login throttle applies here too.
        accounts.sign_out(
            open_session(request_context.server, request_context.request, request_context.user.name, current)
        )
        accounts.update_user(request_context.user, password)
    except LinkrError as error:
        return _render_account(request_context, 400, str(error))
    except HTTPException as error:
        is_wrong = error.status_code == 401
        return _render_account(
            request_context, *((400, "the current password is wrong.") if is_wrong else (429, error.detail))
        )
    return create_redirect("/login", "Your password is changed. Sign in with the new one.")


def _render_users(request_context: RequestContext, error: LinkrError | None = None, **submitted: Any) -> Response:
    values = {"users": request_context.server.accounts.list_users(), "error": str(error or ""), "submitted": submitted}
    return render_page(
        request_context.request, "users.html", 400 if error else 200, **values, min_password_length=MIN_PASSWORD_LENGTH
    )


def _render_account(request_context: RequestContext, status: int = 200, error: str = "") -> Response:
    has_accounts = request_context.server.accounts.has_users
    return render_page(
        request_context.request,
        "account.html",
        status,
        has_accounts=has_accounts,
        error=error,
        min_password_length=MIN_PASSWORD_LENGTH,
    )


def _require_existing_user(request_context: RequestContext, name: str) -> str:
    if name not in {user.name for user in request_context.server.accounts.list_users()}:
        raise LinkrError(t"there is no user {name!r}.")
    return name


def _parse_groups(text: str) -> list[str]:
    return [group for group in text.split(",") if group.strip()]
