"""The state of one editor request: the posted configuration draft, and the page that renders it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, Request, Response

from linkr_dagster.administration.choices import list_choices
from linkr_dagster.administration.config_drafts import ConfigDraft, ConfigDraftRepository, diff_lines, mask_secrets
from linkr_dagster.administration.config_publishing import (
    ConfigDraftError,
    EditConflictError,
    ForbiddenSettingError,
    InvalidNameError,
    preview_draft,
)
from linkr_dagster.administration.permissions import ADMIN_ONLY_SETTINGS, Author
from linkr_dagster.config.files import editing
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.store import Store
from linkr_dagster.transfers.suspensions import check_not_suspended
from linkr_dagster.web import forms_layout as layout
from linkr_dagster.web.access import RequestContext
from linkr_dagster.web.forms import build_form
from linkr_dagster.web.forms_reading import FormParser
from linkr_dagster.web.messages import adapt_message
from linkr_dagster.web.pages import render_page


async def _parse_form_body(request: Request) -> dict[str, list[str]]:
    """Parse the body directly: Starlette's parser is limited to 1,000 fields, which a matcher's form exceeds."""
    fields = parse_qs((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: [text.replace("\r\n", "\n") for text in texts] for name, texts in fields.items()}


PostedFields = Annotated[dict[str, list[str]], Depends(_parse_form_body)]


@dataclass
class Editor:
    request_context: RequestContext
    draft: ConfigDraft
    # The top-level settings that the form shows. By default, all.
    included_keys: Collection[str] = ()
    posted: dict[str, list[str]] = field(default_factory=dict)
    view: str = "form"
    error: LinkrError | None = None
    # Columns that a preview has found.
    columns: list[str] = field(default_factory=list)

    @classmethod
    def open_draft(
        cls, request_context: RequestContext, kind: str, name: str | None, included_keys: Collection[str] = ()
    ) -> Editor:
        return cls(
            request_context,
            ConfigDraftRepository(request_context.store, request_context.user.name).open_draft(kind, name),
            included_keys,
        )

    @property
    def author(self) -> Author:
        return Author(self.request_context.user, self.request_context.has_right)

    @property
    def drafts(self) -> ConfigDraftRepository:
        return ConfigDraftRepository(self.request_context.store, self.request_context.user.name)

    @property
    def was_password_entered(self) -> bool:
        """Whether this request or an earlier one from the same form had a password, which no page renders."""
        return bool(self.get_field("password") or self.get_field("password_entered"))

    def get_field(self, name: str, default: str = "") -> str:
        return self.posted.get(name, [default])[0]

    def apply_form(self, posted: dict[str, list[str]]) -> None:
        """Update the draft. `posted` includes its source YAML and base text, so no browser tab overwrites another."""
        self.posted, draft = posted, self.draft
        self.view, text = self.get_field("view", "yaml"), self.get_field("text", draft.text)
        if self.view == "form" and editing.is_editable(text):
            form, parser = (
                build_form(draft.kind, editing.parse_values(text), self.included_keys),
                FormParser(posted, self.get_field("action")),
            )
            text = editing.apply_edits(text, parser.parse_node(form) or {}, FormParser().parse_node(form) or {})
            self.error = next(map(ConfigDraftError, parser.errors), None)
        text = mask_secrets(draft.kind, text)
        if draft.base is None:
            self.draft = replace(draft, text=text, name=self.get_field("name", draft.name).strip())
        else:
            self.draft = replace(draft, text=text, base=self.get_field("base", draft.base))

    def update_settings(self, **settings: Any) -> None:
        """Set these settings, and remove those that are None."""
        self.draft = self.draft.with_settings(settings)

    def validate_draft(self, *, check_data: bool = False, **removed_settings: None) -> Store:
        if self.error:
            raise self.error
        return preview_draft(
            self.request_context.store,
            self.draft.with_settings(removed_settings) if removed_settings else self.draft,
            self.author,
            check_data=check_data,
        )

    def validate_preview(self, **removed_settings: None) -> Store:
        """Validate the draft for an action that reads its inputs, which a suspended configuration may not do."""
        store = self.validate_draft(check_data=False, **removed_settings)
        check_not_suspended(store, self.draft.kind, self.draft.name)
        return store

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Store a `LinkrError` in `error`, so that the page is rendered with the message and the submitted values."""
        try:
            yield
        except LinkrError as error:
            self.error = error

    def render_page(self, template: str, **values: Any) -> Response:
        draft, workspace = self.draft, self.request_context.workspace
        form, choices, invalid_node = None, {}, None
        adapt_for_user = partial(adapt_message, root=workspace.root, is_admin=self.request_context.user.is_admin)
        message = adapt_for_user(str(self.error or ""))
        details = self.error.details if isinstance(self.error, ConfigDraftError) else None
        if self.view == "form" and editing.is_editable(draft.text):
            form = build_form(draft.kind, editing.parse_values(draft.text), self.included_keys)
            choices = (
                list_choices(self.request_context.store, draft, self.author, connect=bool(self.posted))
                | layout.SUGGESTIONS
            )
            choices["column"] = list(dict.fromkeys(self.columns + choices["column"]))
            if details:
                invalid_node = form.attach_error(details, adapt_for_user(details.reason))
        statuses = {EditConflictError: 409, ForbiddenSettingError: 403}
        return render_page(
            self.request_context.request,
            template,
            statuses.get(type(self.error), 422) if self.error and self.posted else 200,
            editor=self,
            draft=draft,
            subject=KINDS[draft.kind],
            form=form,
            choices=choices,
            free_text_categories=layout.FREE_TEXT_CATEGORIES,
            reserved=() if self.request_context.user.is_admin else ADMIN_ONLY_SETTINGS,
            message=message,
            invalid_node=invalid_node,
            error_line=details.line if details else None,
            is_bad_name=isinstance(self.error, InvalidNameError),
            draft_diff=diff_lines(draft.base or "", draft.text),
            is_overtaken=draft.has_conflict(workspace),
            published_diff=diff_lines(draft.base or "", draft.read_published_text(workspace) or ""),
            **values,
        )
