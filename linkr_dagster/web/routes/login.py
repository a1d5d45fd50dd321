"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from linkr_dagster.store.accounts import SESSION_SECONDS
from linkr_dagster.web.access import PublicAccess, UserAccess
from linkr_dagster.web.guard import extract_token, get_cookie_name
from linkr_dagster.web.pages import create_redirect, render_page, sanitize_local_url
from linkr_dagster.web.server import Server

router = APIRouter()
Text = Annotated[str, Form()]


@router.get("/login")
def show_login(server: PublicAccess, request: Request, token: str = "", next: str = "/") -> Response:
    if token and not server.accounts.has_users and server.authenticate_token(token):
        return _redirect_with_session(request, token, next)
    return render_page(
        request, "login.html", has_accounts=server.accounts.has_users, next=sanitize_local_url(next), user="", error=""
    )


@router.post("/login")
def submit_login(
    server: PublicAccess, request: Request, user: Text = "", password: Text = "", next: Text = "/"
) -> Response:
    try:
        return _redirect_with_session(request, open_session(server, request, user, password), next)
    except HTTPException as error:
        return render_page(
            request,
            "login.html",
            error.status_code,
            has_accounts=True,
            next=sanitize_local_url(next),
            user=user,
            error=error.detail,
        )


@router.post("/logout")
def submit_logout(request_context: UserAccess, request: Request) -> Response:
    request_context.server.accounts.sign_out(extract_token(request.headers, request.cookies))
    response = create_redirect("/login")
    response.delete_cookie(get_cookie_name(request.headers))
    return response


def open_session(server: Server, request: Request, user: str, password: str) -> str:
    address = request.client.host if request.client else ""
    if delay_seconds := server.throttle.register_attempt(user, address):
        raise HTTPException(429, f"Too many tries. Wait {delay_seconds} seconds.", {"Retry-After": str(delay_seconds)})
    if (token := server.accounts.sign_in(user, password)) is None:
        raise HTTPException(401, "The name or the password is wrong.")
    server.throttle.record_success(user, address)
    return token


def _redirect_with_session(request: Request, token: str, next_url: str) -> Response:
    response, is_secure = create_redirect(sanitize_local_url(next_url)), request.url.scheme == "https"
    response.set_cookie(get_cookie_name(request.headers), token, SESSION_SECONDS, httponly=True, secure=is_secure)
    return response
