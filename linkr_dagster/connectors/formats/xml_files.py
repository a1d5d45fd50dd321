"""A streaming reader of XML records. It resolves no entities and fetches no external resources."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors import limits
from linkr_dagster.connectors.formats.named_records import Field, RowsBuilder
from linkr_dagster.connectors.formats.xml_names import ESCAPED_ATTRIBUTE, unescape_text
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.formatting import format_count

Element = Any

_SAMPLED_ELEMENTS = 50_000
_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
_SCHEMA = "{http://www.w3.org/2001/XMLSchema}schema"
# Database dumps write a column as <field name="town">.
_GENERIC_FIELD_TAGS = {"field", "column", "property", "attribute"}
_ENTITIES_MESSAGE = "the file uses XML entities, which are never resolved. Write their text out in their place."


def read_xml(path: Path, options: ReadOptions) -> Rows:
    from lxml import etree

    try:
        return _read_records(path, options)
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg:
            raise LinkrError(
                t"line {error.lineno} is nested deeper than the limit of {limits.MAX_DEPTH} levels."
            ) from None
        if "amplification" in error.msg:
            raise LinkrError(_ENTITIES_MESSAGE) from None
        if error.code == etree.ErrorTypes.ERR_RESOURCE_LIMIT:
            raise LinkrError(t"line {error.lineno} holds a value longer than the limit of 10 MB.") from None
        # libxml2's message may quote the file's content. The position that lxml appends to it does not.
        message = " ".join(error.msg.split())
        detail = message.removesuffix(f", line {error.lineno}, column {error.position[1]}")
        raise LinkrError(t"the file is not well-formed XML: {detail:record}{message[len(detail) :]}.") from None
    except LookupError:
        raise LinkrError(t"unknown encoding {options.encoding!r}.") from None


def _iter_parsed_elements(path: Path, options: ReadOptions, event: str, tag: str | None = None) -> Iterator[Element]:
    from lxml import etree

    with path.open("rb") as file:
        parser = etree.iterparse(
            file,
            events=(event,),
            tag=tag,
            encoding=options.encoding,
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        for _, element in parser:
            yield element
        if any("ENTITY" in warning.type_name for warning in parser.error_log):
            raise LinkrError(_ENTITIES_MESSAGE)


def _read_records(path: Path, options: ReadOptions) -> Rows:
    sample = _parse_sample(path, options)
    record_name = options.record.strip("<> ").rpartition(":")[2] if options.record else _infer_record_name(sample)
    records, root = RowsBuilder(), None
    # The tag in the file may contain escapes.
    tags = [
        element.tag.rpartition("}")[2]
        for element in _iter_elements(sample)
        if _get_local_name(element.tag) == record_name
    ]
    tag = "{*}" + (tags[0] if tags else record_name)
    for element in _iter_parsed_elements(path, options, "end", tag):
        if next(element.iterancestors(tag), None) is not None:
            continue
        fields: list[Field] = []
        _flatten_element(element, "", fields)
        records.add_record(element.sourceline, fields)
        if 0 < options.limit < len(records):
            return records.build_rows()
        root = element.getroottree().getroot()
        element.clear()
        # The parser still references the current element, so only its predecessor can be freed.
        if (previous := element.getprevious()) is not None and previous.tag == element.tag:
            element.getparent().remove(previous)
    if root is None:
        raise LinkrError(
            describe_unknown_name(
                "record element", record_name, (_get_local_name(candidate.tag) for candidate in _iter_elements(sample))
            )
        )
    if not options.record:
        _require_single_name([record_name, *_iter_repeated_names(root)])
    skipped_value_count = sum(bool(element.text and element.text.strip()) for element in _iter_elements(root))
    rows = records.build_rows()
    return (
        rows.with_notes(
            f"Read the <{record_name}> elements, and not {format_count(skipped_value_count, 'value')} outside them."
        )
        if skipped_value_count
        else rows
    )


def _parse_sample(path: Path, options: ReadOptions) -> Element:
    """Return the root element, populated with the first `_SAMPLED_ELEMENTS` elements."""
    elements = _iter_parsed_elements(path, options, "start")
    root = next(elements)
    internal_dtd = root.getroottree().docinfo.internalDTD
    if internal_dtd is not None and internal_dtd.entities():
        raise LinkrError(_ENTITIES_MESSAGE)
    if root.tag.startswith("{urn:schemas-microsoft-com:office:spreadsheet}"):
        raise LinkrError("this is an Excel 2003 XML spreadsheet. Save it as .xlsx.")
    for _ in zip(range(_SAMPLED_ELEMENTS), elements, strict=False):
        pass
    return root


def _iter_elements(root: Element) -> Iterator[Element]:
    return root.iter("*")


@lru_cache(maxsize=2 * limits.MAX_COLUMNS)
def _get_local_name(tag: str) -> str:
    return unescape_text(tag.rpartition("}")[2])


def _has_fields(element: Element) -> bool:
    attributes = (name for name in element.attrib if not name.startswith(_SCHEMA_INSTANCE))
    is_field = _get_local_name(element.tag) in _GENERIC_FIELD_TAGS and "name" in element.attrib
    has_text = bool(element.text and element.text.strip())
    return element.tag != _SCHEMA and (len(element) > 0 or (any(attributes) and not has_text and not is_field))


def _list_structured_children(element: Element) -> list[Element]:
    return [child for child in element.iterchildren("*") if _has_fields(child)]


def _iter_repeated_names(parent: Element) -> Iterator[str]:
    """Yield the names of the outermost repeated elements with fields, descending into those that only group others."""
    children = _list_structured_children(parent)
    counts = Counter(_get_local_name(child.tag) for child in children)
    for child in children:
        is_repeated = counts[_get_local_name(child.tag)] > 1
        if is_repeated:
            yield _get_local_name(child.tag)
        if not is_repeated or len(child.attrib) + len(child) - len(_list_structured_children(child)) < 2:
            yield from _iter_repeated_names(child)


def _infer_record_name(root: Element) -> str:
    if names := list(_iter_repeated_names(root)):
        return _require_single_name(names)
    element = root
    while len(element) == 1 and _list_structured_children(element):
        element = element[0]
    if element is root and (children := _list_structured_children(root)):
        return _require_single_name([_get_local_name(candidate.tag) for candidate in (root, *children)])
    if element is root and len(root) > 1 and len({child.tag for child in root}) == 1:
        return _get_local_name(root[0].tag)
    return _get_local_name(element.tag)


def _require_single_name(names: list[str]) -> str:
    first_name, *other_names = dict.fromkeys(names)
    if other_names:
        choices = " or ".join(f"<{name}>" for name in [first_name, *other_names[:5]])
        raise LinkrError(t"a record could be {choices}. Name its element as the `record`.")
    return first_name


def _flatten_element(element: Element, column: str, fields: list[Field], name_attribute: str | None = None) -> None:
    """Append the attributes, text and children of `element` to `fields` as `column.child`.

    `column` is empty for the record element.
    """
    prefix = column and f"{column}."
    initial_field_count = len(fields)
    for name, value in element.items():
        if name not in (ESCAPED_ATTRIBUTE, name_attribute) and not name.startswith(_SCHEMA_INSTANCE):
            fields.append((prefix + _get_local_name(name), value))
    text = element.text
    if len(element) == 0:
        if text and element.get(ESCAPED_ATTRIBUTE):
            text = unescape_text(text)
        if (text and text.strip()) or (column and len(fields) == initial_field_count):
            fields.append((column or _get_local_name(element.tag), text))
        return
    is_mixed = bool(text and not text.isspace())
    occurrence_counts: dict[str, int] = {}
    for child in element:
        if not isinstance(tag := child.tag, str):
            raise LinkrError(_ENTITIES_MESSAGE)
        name = _get_local_name(tag)
        if not len(child) and not child.keys():
            fields.append((prefix + name, child.text))
        elif name in _GENERIC_FIELD_TAGS and child.get("name"):
            _flatten_element(child, prefix + child.get("name"), fields, "name")
        else:
            # Number repeated elements, so that the fields of one stay together even if an earlier one lacks some.
            occurrence = occurrence_counts[name] = occurrence_counts.get(name, 0) + 1
            _flatten_element(child, prefix + (f"{name}_{occurrence}" if occurrence > 1 else name), fields)
        is_mixed = is_mixed or bool((tail := child.tail) and not tail.isspace())
    if is_mixed:
        fields.append((column or _get_local_name(element.tag), "".join(element.itertext())))
