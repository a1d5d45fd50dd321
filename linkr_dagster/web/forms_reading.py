"""Parsing a posted form into settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Any

from linkr_dagster.errors import ConfigErrorDetails, Message
from linkr_dagster.web.forms import FormNode, parse_json_or_text

_EMPTY_VALUES: dict[str, Any] = {"text": "", "words": [], "list": [], "group": {}, "mapping": {}}


@dataclass
class FormParser:
    """If `posted` is None, parses the values that the form was rendered with. An omitted setting parses to None."""

    posted: Mapping[str, list[str]] | None = None
    # The button that was pressed, such as `up:f-3-1`.
    action: str = ""
    # Errors that YAML cannot represent, so that the loader cannot detect them.
    errors: list[ConfigErrorDetails] = field(default_factory=list)

    def parse_node(self, node: FormNode) -> Any:
        texts = node.control_values if self.posted is None else self.posted.get(node.id, [])
        text = texts[0] if texts else ""
        match node.widget:
            case "group":
                return self._parse_group(node, is_on=bool(text))
            case "list":
                return self._parse_list(node) or None
            case "mapping":
                return self._parse_mapping(node) or None
            case "words":
                return [word for word in texts if word] or None
            case "flag":
                return None if bool(text) == bool(node.default) else bool(text)
            case "text":
                return text or None
            case "number":
                return _parse_number(text.strip()) if text.strip() else None
        return (text if (value := parse_json_or_text(text)) is None else value) if text else None

    def _add_error(self, node: FormNode, reason: Template) -> None:
        self.errors.append(ConfigErrorDetails(Message.from_template(reason), setting=node.path))

    def _parse_group(self, node: FormNode, *, is_on: bool) -> Any:
        values = {child.key: value for child in node.children if (value := self.parse_node(child)) is not None}
        if node.is_switch:
            return (values or True) if is_on else None
        if list(values) == [node.shorthand_key]:
            shorthand = values[node.shorthand_key]
            if isinstance(shorthand, str) or (
                isinstance(shorthand, list) and all(isinstance(item, str) for item in shorthand)
            ):
                return shorthand
        return values or None

    def _parse_list(self, node: FormNode) -> list[Any]:
        verb, _, target = self.action.partition(":")
        children = list(node.children)
        for index, child in enumerate(node.children):
            if child.id == target and verb in ("remove", "up", "down"):
                del children[index]
                if verb != "remove":
                    children.insert(max(index - 1, 0) if verb == "up" else index + 1, child)
        items: list[Any] = [{} if (value := self.parse_node(child)) is None else value for child in children]
        return [*items, node.new_item] if (verb, target) == ("add", node.id) else items

    def _parse_mapping(self, node: FormNode) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for child in node.children:
            key = child.key if self.posted is None else self.posted.get(f"{child.id}-key", [""])[0]
            value = self.parse_node(child)
            if self.action == f"remove:{child.id}" or (not key and value is None):
                continue
            if not key:
                self._add_error(node, t"an entry has no name")
            while key in values:
                self._add_error(node, t"{key!r} is there twice")
                key += " (again)"
            values[key] = _EMPTY_VALUES.get(child.widget) if value is None else value
        return values


def _parse_number(text: str) -> Any:
    """Parse an int or a float. Return other `text` unchanged, for the loader to reject."""
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return text
