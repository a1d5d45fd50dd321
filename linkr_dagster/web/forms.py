"""A generic form for every kind of configuration: a tree of controls, built from its JSON Schema and its values."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.errors import ConfigErrorDetails
from linkr_dagster.registries import COMPARATORS
from linkr_dagster.web import forms_layout as layout

type Schema = dict[str, Any]
_SCALAR_WIDGETS = {"string": "text", "integer": "number", "number": "number", "boolean": "flag"}


@dataclass
class FormNode:
    # Built from child indexes, so that it is a safe HTML id and name whatever the YAML keys are.
    id: str
    # The dotted path of the setting, as in the loader's error messages.
    path: str
    # The setting's name, or the key of a mapping's entry.
    key: str
    # One of: text, number, flag, choice, any, words, group, list, mapping.
    widget: str = "any"
    label: str = ""
    help: str = ""
    required: bool = False
    default: Any = None
    # The values of the controls: one string, or several for `words`.
    control_values: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    # The category of name (source, field, ...) that the value, and a mapping's keys, refer to.
    value_category: str = ""
    key_category: str = ""
    children: list[FormNode] = field(default_factory=list)
    model: str = ""
    # The key of the one setting whose value may be written as a shorthand for the entire group.
    shorthand_key: str = ""
    # A group that may also be written as true.
    is_switch: bool = False
    # The label and the initial value of the item that a list's Add button appends.
    item_label: str = ""
    new_item: Any = None
    is_set: bool = False
    error: str = ""

    def iter_nodes(self) -> Iterator[FormNode]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    @property
    def has_error(self) -> bool:
        return any(node.error for node in self.iter_nodes())

    @property
    def sections(self) -> list[tuple[str, list[FormNode]]]:
        """Return (title, nodes) pairs: first the common settings, with an empty title, and then the others."""
        unassigned = {child.key: child for child in self.children}
        sections = [
            (title, [unassigned.pop(name) for name in names.split() if name in unassigned])
            for title, names in layout.SECTIONS.get(self.model, {"": ""}).items()
        ]
        sections[0][1].extend(unassigned.values())
        return [(title, nodes) for title, nodes in sections if nodes]

    def attach_error(self, details: ConfigErrorDetails, reason: str) -> FormNode | None:
        """Attach `reason` to the node of `details.setting`, or else to its nearest ancestor below the root."""
        candidates = [
            node for node in self.iter_nodes() if node.path and f"{details.setting}.".startswith(f"{node.path}.")
        ]
        node = max(candidates, key=lambda candidate: len(candidate.path), default=self)
        if node.path != details.setting:
            reason = f"{details.setting}: {reason}"
        elif missing_node := next((child for child in node.children if child.key == details.missing_key), None):
            node, reason = missing_node, "this is needed"
        if node is self:
            return None
        node.error = reason
        return node


def build_form(kind: str, values: dict[str, Any], included_keys: Collection[str] = ()) -> FormNode:
    """Build the tree deterministically, so that a posted form can be parsed against the YAML that it came from."""
    schema = _get_schema(KINDS[kind].model)
    root = _populate_node(FormNode("f", "", ""), schema, values, schema.get("$defs", {}))
    root.children = [child for child in root.children if not included_keys or child.key in included_keys]
    return root


@cache
def _get_schema(model: Any) -> Schema:
    return dict(model.model_json_schema())


def _get_variants(schema: Schema, definitions: Schema) -> dict[str, Schema]:
    """Return the alternative schemas of a setting, by JSON type."""
    if "$ref" in schema:
        return {"model": definitions[schema["$ref"].rpartition("/")[2]]}
    if "anyOf" in schema:
        return {
            name: variant
            for alternative in schema["anyOf"]
            for name, variant in _get_variants(alternative, definitions).items()
        }
    return {"model" if "properties" in schema else schema.get("type", "any"): schema}


def _populate_node(node: FormNode, schema: Schema, value: Any, definitions: Schema) -> FormNode:
    """Populate `node`. A `value` of the wrong type gets the widget `any`, in which it can be seen and corrected."""
    variants = _get_variants(schema, definitions)
    is_optional = variants.pop("null", None) is not None
    node.is_set = value not in (None, "", [], {})
    node.control_values = [_format_json(value)]
    if "model" in variants:
        node.is_switch = "boolean" in variants
        node.shorthand_key = variants["model"]["required"][0] if len(variants) > 1 and not node.is_switch else ""
        if node.is_switch and isinstance(value, bool | dict | None):
            node.is_set = value not in (None, False)
            node.control_values, value = ["true"] if node.is_set else [], value if isinstance(value, dict) else {}
        elif node.shorthand_key and not isinstance(value, dict):
            value = {node.shorthand_key: value}
        if isinstance(value, dict | None):
            _populate_group(node, variants["model"], value or {}, definitions)
    elif "array" in variants:
        _populate_list(node, variants["array"]["items"], value, definitions)
    elif "object" in variants:
        if isinstance(value, dict | None):
            _populate_mapping(node, variants["object"], value or {}, definitions)
    elif len(variants) == 1 and not isinstance(value, list | dict):
        ((name, variant),) = variants.items()
        if name in _SCALAR_WIDGETS and (name != "boolean" or isinstance(value, bool | None)):
            node.widget, node.control_values, node.options = (
                _SCALAR_WIDGETS[name],
                [_format_scalar(value)],
                variant.get("enum", []),
            )
            if name == "boolean" and is_optional:
                node.widget, node.options = "choice", ["true", "false"]
            elif name == "boolean":
                node.control_values = ["true"] if (node.default if value is None else value) else []
    return node


def _add_child(parent: FormNode, key: object, **details: Any) -> FormNode:
    path = f"{parent.path}.{key}" if parent.path else str(key)
    parent.children.append(child := FormNode(f"{parent.id}-{len(parent.children)}", path, str(key), **details))
    return child


def _populate_group(node: FormNode, schema: Schema, values: dict[Any, Any], definitions: Schema) -> None:
    node.widget, node.model = "group", schema["title"]
    for name, setting in schema["properties"].items():
        value_category, key_category = layout.get_name_categories(node.model, name)
        child = _add_child(
            node,
            name,
            label=layout.get_label(node.model, name),
            value_category=value_category,
            key_category=key_category,
        )
        child.help, child.default = setting.get("description", ""), setting.get("default")
        child.required = name in schema.get("required", ())
        if name == "options" and "compare" in schema["properties"]:
            compare = str(values.get("compare") or "exact")
            if compare in COMPARATORS and (model := COMPARATORS[compare].model):
                setting = _get_schema(model)
        _populate_node(child, setting, values.get(name), definitions)
    for name in values:
        if name not in schema["properties"]:
            child = _add_child(node, name, label=str(name), help="This is not a setting here. Empty it to remove it.")
            child.control_values, child.is_set = [_format_json(values[name]) or "null"], True


def _populate_list(node: FormNode, items: Schema, value: Any, definitions: Schema) -> None:
    if model := _get_variants(items, definitions).get("model"):
        if isinstance(value, list | None):
            node.widget, node.model = "list", model["title"]
            node.new_item = {"fields": [{}]} if "fields" in model.get("required", ()) else {}
            for index, item in enumerate(value or ()):
                _populate_node(
                    _add_child(node, index, label=f"{layout.ITEM_LABELS[node.model]} {index + 1}"),
                    items,
                    item,
                    definitions,
                )
            node.item_label = layout.ITEM_LABELS[node.model].lower()
        return
    words = value if isinstance(value, list) else [value]
    if not any(isinstance(word, list | dict) for word in words):
        node.widget, node.control_values = "words", [text for word in words if (text := _format_scalar(word))]


def _populate_mapping(node: FormNode, schema: Schema, values: dict[Any, Any], definitions: Schema) -> None:
    node.widget = "mapping"
    entry = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
    # The last entry is an empty one, for adding a key.
    for key, value in (*values.items(), ("", None)):
        child = _add_child(
            node, key, label=str(key) or "new entry", value_category=node.value_category, key_category="column"
        )
        _populate_node(child, entry if isinstance(entry, dict) else {}, value, definitions)


def _format_scalar(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _format_json(value: Any) -> str:
    """Format `value` as JSON, but quote a string only where it would otherwise parse as another type."""
    if value is None or (isinstance(value, str) and value and parse_json_or_text(value) == value):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError, RecursionError:
        return text
