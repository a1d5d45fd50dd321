"""Conversion to RFC 4180 of two export conventions: backslash escapes, and text formulas such as `="00912"`.

Each conversion retains the line breaks, so that line numbers refer to the original file.
"""

import re
from dataclasses import dataclass

import polars as pl

from linkr_dagster.connectors.formats.delimited_grammar import Dialect, split_lines

_NULL_MARKER = r"\N"
_CONTROL_ESCAPES = {r"\0": "\0", r"\n": "\n", r"\r": "\r", r"\t": "\t"}


@dataclass(frozen=True)
class Escaping:
    """A file's use of backslashes. By default they are ordinary characters, as in a Windows path."""

    has_null_markers: bool = False
    escapes_quotes: bool = False
    # Every backslash starts an escape sequence, as in the exports of MySQL and PostgreSQL.
    escapes_backslashes: bool = False


def detect_escaping(raw_bytes: bytes, dialect: Dialect) -> Escaping:
    r"""Infer escaping only from an unquoted `\N` cell, or from lines that are valid only if `\"` is a quote."""
    if b"\\" not in raw_bytes or not _is_supported(dialect):
        return Escaping()
    separator = _escape_separator(dialect)
    lines = split_lines(raw_bytes, 1, has_bare_cr=False)["text"]
    lines = lines.filter(lines.str.contains("\\", literal=True))
    null_cell = rf"(?:^|{separator})\\N(?:{separator}|\r?\n?$)"
    has_null_markers = lines.str.contains(null_cell).any()

    def match_records(quoted_character: str) -> pl.Series:
        cell = rf'(?:"(?:{quoted_character}|"")*"|[^"{separator}][^{separator}]*|)'
        return lines.str.strip_chars_end("\r\n").str.contains(f"^{cell}(?:{separator}{cell})*$")

    escapes_quotes = b'\\"' in raw_bytes and match_records(r'[^"\\]|\\.').sum() > match_records('[^"]').sum()
    if not (has_null_markers or escapes_quotes):
        return Escaping()
    remainders = lines.str.replace_all(rf'\\(?:[\\"0nrt\r\n{separator}]|N(?:{separator}|\r?\n?$))', "")
    return Escaping(has_null_markers, escapes_quotes, not remainders.str.contains("\\", literal=True).any())


def requote_escaped_cells(raw_bytes: bytes, dialect: Dialect, escaping: Escaping) -> bytes:
    """Double each escaped quote, and quote each cell that has an escaped delimiter or line break."""
    if not (escaping.escapes_quotes or escaping.escapes_backslashes):
        return raw_bytes
    separator = _escape_separator(dialect)
    if not re.search(rf'\\["\r\n{separator}]'.encode(), raw_bytes):
        return raw_bytes
    cell_pattern = r'"(?P<quoted>(?:[^"\\]++|\\.|"")*+)"'
    if escaping.escapes_backslashes:
        cell_pattern += rf"|(?:[^\\\r\n{separator}]*+\\(?:\r\n|.))++[^\r\n{separator}]*+"

    def requote_cell(cell: re.Match[bytes]) -> bytes:
        if b"\\" not in cell[0]:
            return cell[0]
        content, bare_quote = (cell[0], b'"') if cell["quoted"] is None else (cell["quoted"], b'""')
        tokens = re.split(rb"(\\.|" + bare_quote + b")", content, flags=re.DOTALL)
        return b'"' + b"".join(b'""' if token in (b'\\"', bare_quote) else token for token in tokens) + b'"'

    return re.sub(rf"(?<![^\r\n{separator}])(?:{cell_pattern})".encode(), requote_cell, raw_bytes, flags=re.DOTALL)


def unescape_cells(data: pl.DataFrame, dialect: Dialect, escaping: Escaping) -> pl.DataFrame:
    """Resolve the escape sequences that `requote_escaped_cells` leaves in the parsed `data`."""
    if escaping.has_null_markers:
        data = data.select(pl.when(pl.all() != _NULL_MARKER).then(pl.all()))
    if escaping.escapes_backslashes:
        literal_escapes = {"\\" + character: character for character in "\\\r\n" + dialect.separator}
        data = data.select(pl.all().str.replace_many(_CONTROL_ESCAPES | literal_escapes))
    return data


def unwrap_text_formulas(raw_bytes: bytes, dialect: Dialect) -> bytes:
    """Replace each cell `="text"`, quoted or not, by its text. Exports use the form to retain zeros in Excel."""
    if b"=" not in raw_bytes or not _is_supported(dialect):
        return raw_bytes
    separator = _escape_separator(dialect)
    if not re.search(rf'="(?:(?<![^\r\n{separator}]=")|"(?<="=""))'.encode(), raw_bytes):
        return raw_bytes
    # The last alternative consumes other quoted cells, so that no formula is matched within one.
    cell_pattern = r'="((?:[^"]++|"")*+)"|"=""([^"]*+)"""|"((?:[^"]++|"")*+)"'
    return re.sub(rf"(?<![^\r\n{separator}])(?:{cell_pattern})(?![^\r\n{separator}])".encode(), rb'"\1\2\3"', raw_bytes)


def _is_supported(dialect: Dialect) -> bool:
    return dialect.quote == '"' and dialect.separator.isascii() and dialect.separator != "\\"


def _escape_separator(dialect: Dialect) -> str:
    return rf"\x{ord(dialect.separator):02x}"
