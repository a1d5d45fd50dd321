"""The exception that users see, with messages that keep record values apart from their text.

Write a message as a template string. An interpolation with `!r` is a name or a value that came from the user, and one
with the format spec `record`, as in `{cell!r:record}`, is known to be a record's. Logs that outlive an erasure, or
that have no login, get the message without these. Mark text that only a terminal user can act on with `add_cli_hint` or
`mark_cli_only`, so that pages omit it. Mark the names of other configurations with `mark_admin_only`, since a user
may lack the right to view them.
"""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string.templatelib import Interpolation, Template, convert
from typing import Any, NamedTuple, Self

_OMISSION = "[…]"
_RECORD_SPEC = "record"
# Text that a library composed has no structure but its quotation marks.
_QUOTED_SPAN = re.compile(r"""(?<!\w)['"].*['"]""", re.DOTALL)


@dataclass(frozen=True)
class ConfigErrorDetails:
    """The components of a configuration error's message, so that no caller has to parse its text."""

    # The message without the path, the line and the setting.
    reason: Message
    # None for YAML that was not read from a file.
    path: Path | None = None
    line: int | None = None
    # A dotted path, such as `rules.0.threshold`. Empty if the error concerns the entire file.
    setting: str = ""
    # The required key that `setting` lacks, if that is the error.
    missing_key: str | None = None


class _Forms(NamedTuple):
    """The forms of one message fragment, in the order of `Message`'s parameters."""

    text: str
    without_record_values: str
    redacted: str
    page_text: str
    admin_page_text: str


class Message(str):
    """The full text, which also carries four reduced forms of itself."""

    # With the names of columns and configurations, for the store.
    without_record_values: str
    # Without anything that the user supplied, for Dagster's log.
    redacted: str
    # Without references to CLI commands and options, for the web app.
    page_text: str
    # The same for administrators, with the names that `mark_admin_only` omits from `page_text`.
    admin_page_text: str
    # Set for a configuration error. A message that interpolates this one does not inherit it.
    config_error: ConfigErrorDetails | None = None

    def __new__(
        cls, text: str, without_record_values: str, redacted: str, page_text: str, admin_page_text: str
    ) -> Self:
        message = super().__new__(cls, text)
        message.without_record_values = without_record_values
        message.redacted = redacted
        message.page_text = page_text
        message.admin_page_text = admin_page_text
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[str, ...], dict[str, Any]]:
        """Keep every form and `config_error` when the message is pickled or copied."""
        return type(self), tuple(self._get_forms()), {"config_error": self.config_error}

    @classmethod
    def from_template(cls, template: Template | str) -> Self:
        if isinstance(template, cls):
            return template
        items = template if isinstance(template, Template) else [Interpolation(template, "")]
        forms = [_render_static_text(item) if isinstance(item, str) else _render_interpolation(item) for item in items]
        return cls(*("".join(form[index] for form in forms) for index in range(len(_Forms._fields))))

    def replace_text(self, old: str, new: str) -> Message:
        """Apply `str.replace` to every form. The result has no `config_error`."""
        return Message(*(form.replace(old, new) for form in self._get_forms()))

    def _get_forms(self) -> _Forms:
        return _Forms(str(self), self.without_record_values, self.redacted, self.page_text, self.admin_page_text)


def _render_static_text(text: str) -> _Forms:
    """A template's own text contains no user data, so it is the same in every form."""
    return _Forms(text, text, text, text, text)


def _render_interpolation(interpolation: Interpolation[Any]) -> _Forms:
    value = interpolation.value
    if isinstance(value, LinkrError):
        value = value.message
    if isinstance(value, Message) and not interpolation.conversion and not interpolation.format_spec:
        return value._get_forms()
    value = convert(value, interpolation.conversion)
    if interpolation.format_spec == _RECORD_SPEC:
        return _Forms(str(value), _OMISSION, _OMISSION, str(value), str(value))
    text = format(value, interpolation.format_spec)
    return _Forms(
        text, text, _OMISSION if interpolation.conversion == "r" else _QUOTED_SPAN.sub(_OMISSION, text), text, text
    )


def mark_cli_only(template: Template, page_template: Template = t"") -> Message:
    """Return a fragment to interpolate into a message. Pages show `page_template` instead of it."""
    message = Message.from_template(template)
    page_message = Message.from_template(page_template)
    message.page_text, message.admin_page_text = page_message.page_text, page_message.admin_page_text
    return message


def mark_admin_only(template: Template, page_template: Template = t"") -> Message:
    """Return a fragment to interpolate into a message. Pages show `page_template` instead, except to administrators."""
    message = Message.from_template(template)
    message.page_text = Message.from_template(page_template).page_text
    return message


def add_cli_hint(template: Template, hint: Template) -> Message:
    """Return `template` followed by the sentence `hint`, which pages omit."""
    return Message.from_template(template + t"{mark_cli_only(t' ' + hint)}")


def get_page_text(message: str, *, is_admin: bool = False) -> str:
    if not isinstance(message, Message):
        return message
    return message.admin_page_text if is_admin else message.page_text


class LinkrError(Exception):
    """An error in the input or the configuration. Its message names the cause and is shown without a traceback."""

    def __init__(self, message: Template | str) -> None:
        self.message = Message.from_template(message)
        super().__init__(self.message)

    def __str__(self) -> Message:
        """Return the `Message` itself, so that `str(error)` retains its other forms."""
        return self.message


class CombinedError(LinkrError):
    """Several independent errors, reported together and followed by an optional `summary` line."""

    def __init__(self, messages: Sequence[str], summary: str = "") -> None:
        self.messages = [Message.from_template(message) for message in messages]
        self.summary = summary
        template = t"{self.messages[0]}"
        for message in self.messages[1:]:
            template += t"\nError: {message}"
        super().__init__(template + t"\n{summary}" if summary else template)

    def __reduce__(self) -> tuple[type[Self], tuple[list[Message], str]]:
        return type(self), (self.messages, self.summary)


def describe_missing_setting(key: str) -> Message:
    """Say that the required setting `key` is missing, with `key` as the `missing_key` of `config_error`."""
    template = t"the setting {key!r} is missing"
    message = Message.from_template(template)
    message.config_error = ConfigErrorDetails(Message.from_template(template), missing_key=key)
    return message


def describe_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> Message:
    """Say that `name` does not exist, and suggest the nearest of `known_names`."""
    choices = {choice.casefold(): choice for choice in known_names}
    template = t"unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(name.casefold(), choices, n=1):
        template += t" Did you mean {choices[nearest[0]]!r}?"
    elif choices:
        # The columns of a file without a header are a record's values.
        template += t" Choose from: {', '.join(choices.values()):record}."
    return Message.from_template(template)


def describe_unknown_config(kind: str, name: str, known_names: Iterable[str]) -> Message:
    """Like `describe_unknown_name`, where `known_names` are configurations that a user may be unable to view."""
    return mark_admin_only(
        t"{describe_unknown_name(kind, name, known_names)}", t"{describe_unknown_name(kind, name, ())}"
    )
