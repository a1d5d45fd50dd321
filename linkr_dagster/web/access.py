"""Authentication and authorization. Every route declares one of the dependencies at the end of this module."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from linkr_dagster.config.connections import DEFAULT_CONNECTION
from linkr_dagster.config.files.dependencies import ConfigReference
from linkr_dagster.config.files.kinds import KINDS, KINDS_BY_PLURAL, ConfigKind
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.planning.overview import ConfigState, get_config_state
from linkr_dagster.store.accounts import Right, User, includes_right
from linkr_dagster.store.batches import Batch, format_created_label
from linkr_dagster.store.results import Results
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.suspensions import list_suspension_notes
from linkr_dagster.web.guard import extract_token
from linkr_dagster.web.server import Server


@dataclass
class RequestContext:
    """One authenticated request. Under /KINDS/NAME or /api/KINDS/NAME, `kind` and `name` identify a configuration."""

    request: Request
    server: Server
    store: Store
    user: User

    @property
    def workspace(self) -> Workspace:
        return self.store.workspace

    @property
    def kind(self) -> ConfigKind:
        plural = self.request.url.path.removeprefix("/api").split("/")[1]
        if plural not in KINDS_BY_PLURAL:
            raise HTTPException(404, "There is no such page.")
        return KINDS_BY_PLURAL[plural]

    @property
    def name(self) -> str:
        return str(self.request.path_params["name"])

    @cached_property
    def results(self) -> Results:
        return self.store.get_results(self.name)

    @cached_property
    def choices(self) -> dict[tuple[str, str], dict[str, Any]]:
        return self.server.accounts.get_preferences(self.user)

    @cached_property
    def account_id(self) -> str:
        return self.server.accounts.get_account_id(self.user.name)

    def has_right(self, right: Right, kind: str | None = None, name: str | None = None) -> bool:
        granted_right = "own" if self.user.is_admin else self._rights.get((kind or self.kind.name, name or self.name))
        return includes_right(granted_right, right)

    def get_state(self, kind: str, name: str) -> ConfigState:
        return get_config_state(self.store, kind, name, partial(self.has_right, "view"))

    def get_suspension_note(self) -> str | None:
        return list_suspension_notes(self.store).get(ConfigReference(self.kind.name, self.name))

    def get_batch_label(self, batch: Batch) -> str:
        """Return `batch.file`, without the name of a matcher that created the batch and that the user may not view."""
        visible_labels = tuple(map(format_created_label, self.list_visible_names("matcher")))
        is_visible = self.user.is_admin or batch.stamp or batch.file.startswith(visible_labels)
        return batch.file if is_visible else "created by a matcher"

    def require_right(self, right: Right, kind: str, name: str) -> None:
        """Raise 403 if the user lacks `right`, or 404 if they lack `view`, to hide that the configuration exists."""
        if name not in self.list_visible_names(kind):
            raise HTTPException(404, f"There is no {kind} {name!r}, or it is not shared with you.")
        if not self.has_right(right, kind, name):
            raise HTTPException(
                403, f"You need the right to {right} the {kind} {name!r}. Its owner can share it with you."
            )

    def require_admin(self, operation: str = "do this") -> None:
        if not self.user.is_admin:
            raise HTTPException(403, f"Only an administrator may {operation}.")

    def list_visible_names(self, kind: str) -> list[str]:
        names = {*KINDS[kind].list_names(self.workspace.root), *([DEFAULT_CONNECTION] if kind == "connection" else [])}
        return [name for name in sorted(names) if self.has_right("view", kind, name)]

    def list_datasets(self) -> dict[str, list[str]]:
        """Return the sources that the user may view, by dataset."""
        sources_by_dataset: dict[str, list[str]] = {}
        for name, source in sorted(self.workspace.sources.items()):
            if source.dataset and self.has_right("view", "source", name):
                sources_by_dataset.setdefault(source.dataset, []).append(name)
        return sources_by_dataset

    @property
    def can_edit_a_source(self) -> bool:
        return any(self.has_right("edit", "source", name) for name in self.workspace.sources)

    @cached_property
    def _rights(self) -> dict[tuple[str, str], Right]:
        return self.server.accounts.get_rights(self.user)


def get_server(request: Request) -> Server:
    return request.app.state.server


def authenticate_request(request: Request) -> RequestContext:
    server = get_server(request)
    if (user := server.authenticate_token(extract_token(request.headers, request.cookies))) is None:
        raise HTTPException(401, "Sign in first.", {"WWW-Authenticate": "Bearer"})
    request.state.request_context = request_context = RequestContext(request, server, server.store, user)
    # The catalog may be in PostgreSQL, which rejects NUL characters.
    if "%00" in request.url.query:
        raise HTTPException(422, "The address holds a NUL character.")
    return request_context


def _authorize_admin(request: Request) -> RequestContext:
    (request_context := authenticate_request(request)).require_admin()
    return request_context


@dataclass(frozen=True)
class Authorizer:
    """A dependency that requires `right` to the configuration that the request's path names."""

    right: Right

    def __call__(self, request: Request, name: str) -> RequestContext:
        (request_context := authenticate_request(request)).require_right(self.right, request_context.kind.name, name)
        return request_context


PublicAccess = Annotated[Server, Depends(get_server)]
UserAccess = Annotated[RequestContext, Depends(authenticate_request)]
AdminAccess = Annotated[RequestContext, Depends(_authorize_admin)]
ViewAccess = Annotated[RequestContext, Depends(Authorizer("view"))]
StewardAccess = Annotated[RequestContext, Depends(Authorizer("steward"))]
EditAccess = Annotated[RequestContext, Depends(Authorizer("edit"))]
OwnerAccess = Annotated[RequestContext, Depends(Authorizer("own"))]
