"""The reader of JSON Lines, and of JSON documents that contain an array of objects."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.decoding import decode_to_utf8
from linkr_dagster.connectors.formats.named_records import Field, RowsBuilder
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError, describe_unknown_name


class _Number(str):
    """A JSON number in its original notation."""

    __slots__ = ()


# Objects decode to tuples of pairs, which preserves duplicate keys.
_decode_json = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=_Number,
    parse_float=_Number,
    parse_constant=lambda constant: None if constant == "NaN" else _Number(constant),
    strict=False,
).decode
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DEPTH_EXCEEDED_REASON = f"nested deeper than the limit of {limits.MAX_DEPTH} levels"
_SAMPLED_LINES = 20


def read_json(path: Path, options: ReadOptions) -> Rows:
    raw_bytes, notes = decode_to_utf8(path.read_bytes(), options.encoding)
    if not raw_bytes.strip():
        raise LinkrError("the file is empty.")
    records = RowsBuilder()
    if _is_document(raw_bytes, path, options):
        notes += _read_document(raw_bytes.decode(), options, records)
    else:
        _read_lines(raw_bytes, options, records)
    return records.build_rows().with_notes(*notes)


def _iter_lines(raw_bytes: bytes) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(io.TextIOWrapper(io.BytesIO(raw_bytes), encoding="utf-8"), start=1):
        # Concatenated files retain their byte-order marks.
        if text := line.lstrip("\ufeff").strip():
            yield line_number, text


def _is_document(raw_bytes: bytes, path: Path, options: ReadOptions) -> bool:
    head = [text for _, (_, text) in zip(range(_SAMPLED_LINES), _iter_lines(raw_bytes), strict=False)]
    if options.record or (head and (head[0] == "{" or re.match(r"\[\s*($|[{\]])", head[0]))):
        return True
    object_line_count = sum(text.startswith("{") and text.endswith("}") for text in head)
    return path.suffix.lower() == ".json" and object_line_count < 2


def _read_lines(raw_bytes: bytes, options: ReadOptions, records: RowsBuilder) -> None:
    for line_number, text in _iter_lines(raw_bytes):
        if line_number < (options.start_row or 1):
            continue
        if 0 < options.limit < len(records):
            break
        limits.check_size(f"line {line_number}", len(text), limits.MAX_LINE_BYTES, "characters")
        try:
            records.add_record(line_number, _parse_record(_decode_json(text), bool(_SURROGATE_ESCAPE.search(text))))
        except json.JSONDecodeError as error:
            records.reject_record(line_number, f"not valid JSON at column {error.colno} ({error.msg})", text)
        except RecursionError:
            records.reject_record(line_number, _DEPTH_EXCEEDED_REASON, text)
        except ValueError as error:
            records.reject_record(line_number, str(error), text)


def _read_document(text: str, options: ReadOptions, records: RowsBuilder) -> tuple[str, ...]:
    limits.check_size("the JSON document", len(text), limits.MAX_DOCUMENT_CHARACTERS, "characters")
    has_surrogate_escapes = bool(_SURROGATE_ESCAPE.search(text))
    try:
        name, items = _find_array(_decode_json(text), options.record)
        for item_number, item in enumerate(items, start=1):
            try:
                records.add_record(item_number, _parse_record(item, has_surrogate_escapes))
            except ValueError as error:
                records.reject_record(
                    item_number, str(error), _serialize_value(item).encode(errors="backslashreplace").decode()
                )
    except json.JSONDecodeError as error:
        hint = " Put each record on one line, or all in one array." if error.msg == "Extra data" else ""
        raise LinkrError(t"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise LinkrError(t"the document is {_DEPTH_EXCEEDED_REASON}.") from None
    return (f"Read the array {name!r}, and nothing around it.",) if name else ()


def _find_array(document: Any, array_name: str | None) -> tuple[str, list[Any]]:
    if isinstance(document, list):
        return "", document
    arrays = dict(_iter_object_arrays(document, ""))
    if array_name:
        if array_name not in arrays:
            raise LinkrError(describe_unknown_name("array of records", array_name, arrays))
        return array_name, arrays[array_name]
    if len(arrays) > 1:
        raise LinkrError(
            t"the arrays {', '.join(map(repr, arrays)):record} all hold objects. Name one as the `record`."
        )
    return next(iter(arrays.items()), ("", [document]))


def _iter_object_arrays(value: Any, prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for name, member in value if isinstance(value, tuple) else ():
        if isinstance(member, list) and any(isinstance(item, tuple) for item in member):
            yield prefix + name, member
        yield from _iter_object_arrays(member, f"{prefix}{name}.")


def _parse_record(value: Any, has_surrogate_escapes: bool) -> list[Field]:
    if type(value) is not tuple:
        raise ValueError("not a JSON object")
    fields = _flatten_object(value, "", 1)
    if has_surrogate_escapes and any(re.search("[\ud800-\udfff]", f"{name} {text}") for name, text in fields):
        raise ValueError("an escape stands for half a character")
    return fields


def _flatten_object(pairs: tuple[tuple[str, Any], ...], prefix: str, depth: int) -> list[Field]:
    if depth > limits.MAX_DEPTH:
        raise ValueError(_DEPTH_EXCEEDED_REASON)
    fields: list[Field] = []
    for name, value in pairs:
        if value is None or isinstance(value, str):
            fields.append((prefix + name, value))
        elif type(value) is tuple:
            fields += _flatten_object(value, f"{prefix}{name}.", depth + 1)
        else:
            fields.append((prefix + name, None if value == [] else _serialize_value(value)))
    return fields


def _serialize_value(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(f"{_serialize_value(name)}: {_serialize_value(member)}" for name, member in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_serialize_value, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
