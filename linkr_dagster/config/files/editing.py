"""Editing the settings in a YAML text while preserving its comments, key order and formatting."""

import io
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.tokens import CommentToken

from linkr_dagster.config.files import documents
from linkr_dagster.errors import LinkrError

type Values = dict[str, Any]
_ABSENT = object()


def parse_values(text: str) -> Values:
    try:
        values = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise documents.convert_syntax_error(error) from None
    if not isinstance(values, dict | None):
        raise documents.make_config_error(t"expected settings written as `name: value`", line=1)
    return values or {}


def is_editable(text: str) -> bool:
    """Return whether `text` is valid and has no YAML alias, which would propagate an edit to other settings."""
    try:
        parse_values(text)
    except LinkrError:
        return False
    return not any(isinstance(event, AliasEvent) for event in YAML().parse(text))


def apply_edits(text: str, after: Mapping[str, Any], before: Mapping[str, Any] | None = None) -> str:
    """Return `text` with the differences between `before` and `after` applied.

    `before` holds the values as the caller read them, possibly with defaults that `text` omits.
    """
    before = parse_values(text) if before is None else before
    if before == after:
        return text
    yaml = documents.create_yaml_writer()
    yaml.preserve_quotes = True
    if not (document := yaml.load(text)):
        return _extract_comments(text) + documents.render_yaml(after)
    document.fa.set_block_style()
    _normalize_comments(document)
    final_comments = _pop_trailing_comments(document, list(document)[-1])
    _update_node(document, before, after)
    if not document:
        return _extract_comments(text)
    _append_trailing_comments(document, list(document)[-1], final_comments)
    output = io.StringIO()
    yaml.dump(document, output)
    return output.getvalue()


def merge_edits(base: Any, local: Any, remote: Any) -> Any:
    """Merge two edits of `base`. Where both changed one scalar or list, `local` takes precedence."""
    if not all(isinstance(version, dict) for version in (base, local, remote)):
        return remote if local == base else local
    merged_values = {
        key: merge_edits(*(version.get(key, _ABSENT) for version in (base, local, remote))) for key in remote | local
    }
    return {key: value for key, value in merged_values.items() if value is not _ABSENT}


def _extract_comments(text: str) -> str:
    return "".join(f"{line}\n" for line in text.splitlines() if line.startswith("#"))


def _update_node(node: Any, before: Any, after: Any) -> Any:
    if before == after:
        return node
    if after and isinstance(node, CommentedMap) and isinstance(before, Mapping) and isinstance(after, Mapping):
        _update_mapping(node, before, after)
    elif isinstance(node, CommentedMap) and isinstance(before, Mapping) and after == {}:
        node.clear()
        return documents.to_yaml_node(after)
    elif after and isinstance(node, CommentedSeq) and isinstance(before, list) and isinstance(after, list):
        return _update_sequence(node, before, after) if len(node) == len(before) > 0 else documents.to_yaml_node(after)
    else:
        return documents.to_yaml_node(after)
    return node


def _update_mapping(node: CommentedMap, before: Mapping[Any, Any], after: Mapping[Any, Any]) -> None:
    keys = list(node)
    leading_comments = {key: _pop_trailing_comments(node, previous_key) for previous_key, key in pairwise(keys)}
    # YAML parses some keys as numbers, whereas a form submits them as strings.
    key_by_name = {str(key): key for key in keys}
    preceding_key = None
    for name, value in after.items():
        key = key_by_name.get(str(name), name)
        if key not in node:
            node.insert(
                0 if preceding_key is None else list(node).index(preceding_key) + 1, key, documents.to_yaml_node(value)
            )
        elif (new_value := _update_node(node[key], before.get(name, _ABSENT), value)) is not node[key]:
            _drop_inner_comments(node, key, new_value)
            node[key] = new_value
        preceding_key = key
    for name in before.keys() - after.keys():
        node.pop(key_by_name.get(str(name), name), None)
    remaining_keys = list(node)
    for previous_key, key in pairwise(remaining_keys):
        _append_trailing_comments(node, previous_key, leading_comments.get(key, ""))
    if remaining_keys and (leading_comment := leading_comments.get(remaining_keys[0], "").strip("\n")):
        node.yaml_set_comment_before_after_key(
            remaining_keys[0], leading_comment.replace("# ", "").strip(), indent=node.lc.col
        )


def _drop_inner_comments(node: CommentedMap, key: Any, new_value: Any) -> None:
    """Drop the comments between `key` and its block when the value becomes inline, or they would split the line."""
    if _is_block(node[key]) and not _is_block(new_value):
        node.ca.items.pop(key, None)


def _update_sequence(node: CommentedSeq, before: list[Any], after: list[Any]) -> CommentedSeq:
    """Update `node` in place. An item retains its comments when it is moved or modified."""
    leading_comments = ["", *(_pop_trailing_comments(node, index) for index in range(len(node) - 1))]
    unmatched_indexes, origins = list(range(len(before))), {}
    for index, item in enumerate(after):
        if (
            origin := next((candidate for candidate in unmatched_indexes if before[candidate] == item), None)
        ) is not None:
            origins[index] = origin
            unmatched_indexes.remove(origin)
    origins |= zip((index for index in range(len(after)) if index not in origins), unmatched_indexes, strict=False)
    items, comments = list(node), dict(node.ca.items)
    node[:] = []
    node.ca.items.clear()
    for index, item in enumerate(after):
        origin = origins.get(index)
        node.append(
            documents.to_yaml_node(item) if origin is None else _update_node(items[origin], before[origin], item)
        )
        if origin in comments:
            node.ca.items[index] = comments[origin]
        if origin is not None and index:
            _append_trailing_comments(node, index - 1, leading_comments[origin])
    if any(isinstance(item, dict) for item in node):
        node.fa.set_block_style()
    return node


def _is_block(node: Any) -> bool:
    return isinstance(node, CommentedMap | CommentedSeq) and len(node) > 0 and not node.fa.flow_style()


def _find_comment_slot(node: Any, key: Any) -> tuple[list[Any], int]:
    """Return the slots and the index at which ruamel stores the comments after an entry: on its last leaf."""
    while _is_block(node[key]):
        node = node[key]
        key = list(node)[-1] if isinstance(node, CommentedMap) else len(node) - 1
    return node.ca.items.setdefault(key, [None] * 4), 2 if isinstance(node, CommentedMap) else 0


def _normalize_comments(node: Any) -> None:
    """Move the comments after a flow sequence, which ruamel stores in two other slots, to the usual slot."""
    keys = list(node) if isinstance(node, CommentedMap) else list(range(len(node)))
    for key in keys:
        if _is_block(node[key]):
            _normalize_comments(node[key])
    for previous_key, key in pairwise(keys):
        if (slots := node.ca.items.get(key)) and slots[1]:
            _append_trailing_comments(node, previous_key, _join_comments(slots[1]))
            slots[1] = None
    _append_trailing_comments(node, keys[-1], _join_comments(node.ca.end))
    node.ca.end = []


def _join_comments(comments: list[CommentToken]) -> str:
    return "".join(
        " " * comment.column + comment.value if comment.value.strip() else comment.value for comment in comments
    )


def _pop_trailing_comments(node: Any, key: Any) -> str:
    """Remove and return the full-line comments after the entry `key`, which describe the next entry."""
    if not _is_block(node):
        return ""
    slots, index = _find_comment_slot(node, key)
    if slots[index] is None or not slots[index].value.startswith(("#", "\n")):
        return ""
    inline_comment, _, trailing_comments = slots[index].value.partition("\n")
    slots[index] = CommentToken(f"{inline_comment}\n", slots[index].start_mark) if inline_comment else None
    return str(trailing_comments)


def _append_trailing_comments(node: Any, key: Any, trailing_comments: str) -> None:
    if trailing_comments:
        slots, index = _find_comment_slot(node, key)
        slots[index] = slots[index] or CommentToken("\n", CommentMark(0))
        slots[index].value += trailing_comments
