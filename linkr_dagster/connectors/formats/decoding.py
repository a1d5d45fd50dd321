"""Decoding a file's bytes. Unicode and Windows-1252 need no option; other code pages are refused until named.

No detector tells code pages apart reliably on a list of names, so chardet's ranking only vetoes Windows-1252.
"""

import codecs
import re
from itertools import islice

from linkr_dagster.errors import LinkrError

LINE_END = re.compile(rb"\r\n?|\n")

_DEFAULT_CODE_PAGE = "cp1252"
_CODE_PAGES = [
    *(f"cp{number}" for number in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 850, 852, 866, 874, 932, 949)),
    *("mac_roman", "gb18030", "big5hkscs"),
]
_WIDE_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Confidences within this ratio are noise: a few Western names often score slightly higher in another code page.
_MAX_CONFIDENCE_RATIO = 1.5
# A `|` after a non-ASCII byte may be the trailing byte of a multibyte character.
_NON_ASCII_CELL = re.compile(rb'(?<![^,;|"\t\r\n])[^,;|"\t\r\n\x80-\xff]*+(?:[\x80-\xff]\|?[^,;|"\t\r\n\x80-\xff]*+)++')
# chardet models letters, so it would take `£12` for a foreign word. Symbols that are not within a word are no evidence.
_SYMBOLS_ONLY = re.compile(
    r"(?:[\0-\x7f]|(?<![A-Za-z])[£€¥§©²³¼½¾±](?![A-Za-z])|[\xa0®™°ºª“”«»…•\N{EN DASH}—](?![a-z]))+"
)
_SAMPLED_CELL_COUNT = 5000
_SAMPLED_BYTES = 2**16
_MAX_SHOWN_READINGS = 4
_MAX_SHOWN_CHARACTERS = 60


def decode_to_utf8(raw_bytes: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """Transcode `raw_bytes` to UTF-8, which Polars requires. Also return a note if a legacy encoding was inferred."""
    notes: tuple[str, ...] = ()
    if not encoding and (b"\0" in raw_bytes[:4] or not (raw_bytes.isascii() or _is_utf8(raw_bytes))):
        encoding = _detect_encoding(raw_bytes)
        if encoding == _DEFAULT_CODE_PAGE:
            notes = (f"Read as {encoding}, since it is not UTF-8.",)
    if encoding:
        try:
            raw_bytes = raw_bytes.decode(encoding).encode()
        except LookupError:
            raise LinkrError(t"unknown encoding {encoding!r}.") from None
        except UnicodeError as error:
            raise LinkrError(t"the file is not {encoding} text ({error}). Set `encoding` to its encoding.") from None
    # Old Windows programs terminate a file with Ctrl-Z.
    return raw_bytes.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), notes


def _is_utf8(raw_bytes: bytes) -> bool:
    """Raise if valid non-ASCII UTF-8 precedes an invalid byte, since no single encoding decodes such a file."""
    try:
        raw_bytes.decode()
    except UnicodeDecodeError as error:
        if raw_bytes[: error.start].isascii():
            return False
        raise LinkrError(
            t"line {_get_line_number(raw_bytes, error.start)} is not UTF-8, though the text before it is. "
            t"Fix that line, or set the file's encoding."
        ) from None
    return True


def _detect_encoding(raw_bytes: bytes) -> str:
    import chardet

    if encoding := chardet.detect(
        raw_bytes[:_SAMPLED_BYTES], include_encodings=_WIDE_ENCODINGS, no_match_encoding=None, compat_names=False
    )["encoding"]:
        return encoding
    if raw_bytes.isascii():
        return "utf-8"
    # Only the non-ASCII cells are ranked, since ids and English labels would outweigh them.
    matches = _NON_ASCII_CELL.finditer(raw_bytes)
    lettered_cells = (
        cell for cell in matches if not _SYMBOLS_ONLY.fullmatch(cell[0].decode(_DEFAULT_CODE_PAGE, "replace"))
    )
    cells = list(islice(lettered_cells, _SAMPLED_CELL_COUNT))
    if not cells:
        return _DEFAULT_CODE_PAGE
    sample = b", ".join([b"", *(cell[0] for cell in cells), b""])
    candidates = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    confidences = {name: candidate["confidence"] for candidate in candidates if (name := candidate["encoding"])}
    if not confidences:
        raise LinkrError("the file is not text in a known encoding. If it is text, set its encoding.")
    default_text = sample.decode(_DEFAULT_CODE_PAGE, "replace")
    default_confidence = max(
        (confidence for name, confidence in confidences.items() if sample.decode(name, "replace") == default_text),
        default=0,
    )
    if default_confidence * _MAX_CONFIDENCE_RATIO > max(confidences.values()):
        return _DEFAULT_CODE_PAGE
    raise _make_ambiguity_error(raw_bytes, cells, list(confidences))


def _make_ambiguity_error(raw_bytes: bytes, cells: list[re.Match[bytes]], ranked_encodings: list[str]) -> LinkrError:
    """Show the first cell that the best-ranked encoding and the default code page decode differently."""

    def decode_cell(cell: re.Match[bytes], encoding: str) -> str:
        return cell[0].decode(encoding, "replace")[:_MAX_SHOWN_CHARACTERS]

    cell = next(
        (cell for cell in cells if decode_cell(cell, ranked_encodings[0]) != decode_cell(cell, _DEFAULT_CODE_PAGE)),
        cells[0],
    )
    encodings_by_text = {decode_cell(cell, _DEFAULT_CODE_PAGE): _DEFAULT_CODE_PAGE}
    for encoding in ranked_encodings:
        encodings_by_text.setdefault(decode_cell(cell, encoding), encoding)
    (default_text, _), *readings = islice(encodings_by_text.items(), _MAX_SHOWN_READINGS)
    template = (
        t"the file is not UTF-8, and its code page is ambiguous. Line {_get_line_number(raw_bytes, cell.start())} has "
    )
    for text, encoding in readings:
        template += t"{text!r:record} in {encoding}, or "
    return LinkrError(
        template + t"{default_text!r:record} in {_DEFAULT_CODE_PAGE}. "
        t"Set `encoding` to the correct code page, or save the file as UTF-8."
    )


def _get_line_number(raw_bytes: bytes, offset: int) -> int:
    return len(LINE_END.findall(raw_bytes, 0, offset)) + 1
