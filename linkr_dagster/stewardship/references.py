"""Parsing and formatting record references: SOURCE:ID."""

import re
from collections.abc import Collection, Sequence

from linkr_dagster.engine.decisions import Identity
from linkr_dagster.errors import LinkrError, describe_unknown_name

_MAX_LISTED = 4


def parse_reference(text: str, sources: Collection[str]) -> Identity:
    """Split `text` at its first colon, since a source name contains none and a record key may."""
    if re.search("[\ud800-\udfff]", text):
        raise LinkrError(t"{text!r:record} does not name a record: it holds bytes that are not text.")
    source, colon, key = text.partition(":")
    if not colon:
        raise LinkrError(t"{text!r:record} does not name a record. Write SOURCE:ID, with one of: {', '.join(sources)}.")
    if source not in sources:
        raise LinkrError(t"in {text:record}: {describe_unknown_name('source', source, sources)}")
    return source, key


def format_reference(identity: Identity) -> str:
    return ":".join(identity)


def format_references(identities: Collection[Identity]) -> str:
    return format_truncated_list([format_reference(identity) for identity in sorted(identities)])


def format_truncated_list(names: Sequence[str]) -> str:
    prefix = ", ".join(names[:_MAX_LISTED])
    return prefix if len(names) <= _MAX_LISTED else f"{prefix} and {len(names) - _MAX_LISTED:,} more"
