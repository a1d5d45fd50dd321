"""Rewording every message, to show that no behaviour depends on its text."""

import codecs
import re

from linkr_dagster import errors


def rewrite_text(text):
    return codecs.encode(text, "rot13")


def reword_messages(monkeypatch):
    """Replace the static text of every message, whether it is a template or a plain string."""
    render_static_text = errors._render_static_text
    monkeypatch.setattr(errors, "_render_static_text", lambda text: render_static_text(rewrite_text(text)))
    initialize_error = errors.LinkrError.__init__
    monkeypatch.setattr(
        errors.LinkrError,
        "__init__",
        lambda error, message: initialize_error(error, _reword_unquoted(message) if type(message) is str else message),
    )


def _reword_unquoted(text):
    """Reword a plain string, except for its quoted spans, which are the user's values."""
    return re.sub(r"""(['"]).*?\1|[A-Za-z]+""", lambda match: match[0] if match[1] else rewrite_text(match[0]), text)
