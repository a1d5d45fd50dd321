"""Middleware that checks the host, origin and body size of each request, and adds security headers to responses."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linkr_dagster.connectors.limits import MAX_FILE_BYTES
from linkr_dagster.web.server import LOOPBACK, Server

MAX_FORM_BYTES = 4 * 2**20
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def extract_token(headers: Headers, cookies: dict[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    return bearer if scheme.lower() == "bearer" else cookies.get(get_cookie_name(headers), "")


def get_cookie_name(headers: Headers) -> str:
    """Browsers share cookies between the ports of a host, on which other workspaces may run."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"linkr_{port}" if port.isdecimal() else "linkr"


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, server: Server) -> None:
        self._app, self._server = app, server
        serving = server.serving
        local_hostnames = () if serving.host in LOOPBACK else (serving.host, socket.gethostname())
        self._allowed_hostnames = {name.lower() for name in (*LOOPBACK, *serving.names, *local_hostnames)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, received = Headers(scope=scope), 0
        limit = self._get_body_limit(scope, headers)

        async def receive_with_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                response_headers = MutableHeaders(scope=message)
                response_headers.update(
                    _SECURITY_HEADERS
                    | {"Cache-Control": "no-cache" if scope["path"].startswith("/static/") else "no-store"}
                )
            await send(message)

        rejection_reason = self._get_rejection_reason(scope["method"], headers)
        await (PlainTextResponse(rejection_reason, 403) if rejection_reason else self._app)(
            scope, receive_with_limit, send_with_headers
        )

    def _get_body_limit(self, scope: Scope, headers: Headers) -> int:
        """Return the limit in bytes. The body is read before authorization, so anonymous requests get a small one."""
        if not headers.get("content-type", "").startswith("multipart/"):
            return MAX_FORM_BYTES
        return (
            MAX_FILE_BYTES
            if self._server.authenticate_token(extract_token(headers, Request(scope).cookies))
            else MAX_FORM_BYTES
        )

    def _get_rejection_reason(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "")
        if not self._is_allowed_host(host):
            return "This server does not answer to that name. `linkr up --name` adds one."
        if method in ("GET", "HEAD"):
            return None
        # Non-browser clients send neither header, and every current browser sends at least one.
        fetch_site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        is_same_origin = (
            fetch_site in ("same-origin", "none")
            if fetch_site
            else origin is None or origin.partition("://")[2] == host
        )
        return None if is_same_origin else "Requests from other sites are refused."

    def _is_allowed_host(self, host: str) -> bool:
        """Prevent DNS rebinding: another site can point its own hostname at this server, but not an IP address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._allowed_hostnames or (
                bool(ipaddress.ip_address(name)) and not self._server.serving.is_private
            )
        except ValueError:
            return False
