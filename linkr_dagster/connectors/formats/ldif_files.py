"""The reader of LDIF directory exports."""

import base64
import io
import re
from collections.abc import Iterator
from pathlib import Path

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.formats.decoding import decode_to_utf8
from linkr_dagster.connectors.formats.named_records import Field, RowsBuilder
from linkr_dagster.connectors.rows import Rows


def read_ldif(path: Path, options: ReadOptions) -> Rows:
    raw_bytes, notes = decode_to_utf8(path.read_bytes(), options.encoding)
    records = RowsBuilder()
    canonical_names: dict[str, str] = {}
    for line, entry in _iter_entries(raw_bytes):
        if 0 < options.limit < len(records):
            break
        try:
            fields = _parse_entry(entry)
        except ValueError as error:
            records.reject_record(line, str(error), entry.decode().rstrip())
        else:
            records.add_record(
                line, [(canonical_names.setdefault(name.lower(), name), value) for name, value in fields]
            )
    return records.build_rows().with_notes(*notes)


def _iter_entries(raw_bytes: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each entry with its first line number. Entries are parsed singly, since `ldif` stops at the first error."""
    lines: list[bytes] = []
    for line_number, line in enumerate(io.BytesIO(raw_bytes + b"\n\n"), start=1):
        if line.strip(b"\r\n"):
            lines.append(line)
        elif lines:
            content_indices = (
                index for index, text in enumerate(lines) if not text.startswith((b"#", b" ", b"version:"))
            )
            # ldapsearch ends its output with a result block, which is not an entry.
            if (first_index := next(content_indices, None)) is not None and not lines[first_index].startswith(
                b"search:"
            ):
                yield line_number - len(lines) + first_index, b"".join(lines[first_index:])
            lines = []


def _parse_entry(entry: bytes) -> list[Field]:
    from ldif import LDIFParser

    if not entry.startswith(b"dn:"):
        raise ValueError("the entry does not start with dn:")
    try:
        name, attributes = next(LDIFParser(io.BytesIO(_convert_urls_to_text(entry))).parse())
    except ValueError:
        raise ValueError("a change, not an entry" if b"\nchangetype:" in entry else "not valid LDIF") from None
    if attributes.pop("changetype", ["add"]) != ["add"]:
        raise ValueError("a change, not an entry")
    return [("dn", name), *((key, _encode_value(value)) for key, values in attributes.items() for value in values)]


def _convert_urls_to_text(entry: bytes) -> bytes:
    """Keep the URL in `photo:< file:///a.jpg` as text, without opening it. `ldif` would drop it."""
    return re.sub(rb"(?m)^([\w;.-]+):<", rb"\1:", entry)


def _encode_value(value: str | bytes) -> str:
    return value if isinstance(value, str) else base64.b64encode(value).decode()
