"""Finding the files that refer to a configuration, and rewriting them when it is renamed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from linkr_dagster.config.files import documents, editing
from linkr_dagster.config.files.dependencies import ConfigReference, iter_dependencies
from linkr_dagster.config.files.documents import Location
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.name_checks import iter_name_references
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.errors import LinkrError, mark_admin_only

_KINDS_WITH_DOMAINS = ("matcher", "standardization", "domain")
# The settings that refer to each kind, where that is not only the setting named after the kind.
_REFERENCE_SETTINGS = {
    "source": ("source", "sources", "reference"),
    "suite": ("expectations",),
    "domain": ("domain", "base"),
    "dictionary": ("dictionaries",),
}


def find_config_path(workspace: Workspace, kind: str, name: str) -> Path:
    return workspace.find_config_path(KINDS[kind].directory, name)


def load_raw_config(workspace: Workspace, kind: str, name: str) -> BaseModel:
    """Load one file's settings, without inlining the shared domains and dictionaries."""
    return documents.load_config(find_config_path(workspace, kind, name), KINDS[kind].model)


def find_referrers(workspace: Workspace, kind: str, name: str) -> dict[ConfigReference, list[Location] | None]:
    """Return the locations at which other files refer to `name`. None marks an invalid file that contains `name`."""
    locations_by_referrer: dict[ConfigReference, list[Location] | None] = {}
    for referrer in (
        ConfigReference(config_kind.name, stem)
        for config_kind in KINDS.values()
        for stem in config_kind.list_names(workspace.root)
    ):
        if referrer == (kind, name):
            continue
        try:
            if locations := list(
                _iter_reference_locations(referrer.kind, load_raw_config(workspace, *referrer), kind, name)
            ):
                locations_by_referrer[referrer] = locations
        except LinkrError:
            if re.search(_build_name_pattern(name).encode(), find_config_path(workspace, *referrer).read_bytes()):
                locations_by_referrer[referrer] = None
    return locations_by_referrer


def rewrite_referrers(workspace: Workspace, kind: str, old_name: str, new_name: str) -> dict[Path, str]:
    """Return the text of each file that refers to `old_name`, with only that name replaced by `new_name`."""
    texts = {}
    for referrer, locations in find_referrers(workspace, kind, old_name).items():
        description = mark_admin_only(t"the {referrer.kind} {referrer.name!r}", t"a {referrer.kind}")
        if locations is None:
            raise LinkrError(t"{description} has an error and may name {old_name!r}. Fix it first.")
        if _has_local_definition(load_raw_config(workspace, *referrer), kind, new_name):
            raise LinkrError(t"{description} has its own {kind} {new_name!r}. Choose another name.")
        path = find_config_path(workspace, *referrer)
        text = path.read_bytes().decode("utf-8-sig")
        root = YAML(pure=True).compose(text)
        if not all(any(_iter_matching_scalars(root, location, old_name)) for location in locations):
            raise LinkrError(t"{description} names {old_name!r} through a YAML merge. Write it out first.")
        texts[path] = _replace_scalars(text, locations, old_name, new_name)
    return texts


def rewrite_references(text: str, referrer_kind: str, kind: str, old_name: str, new_name: str) -> str:
    """Return the draft `text` of a `referrer_kind`, with its references to `old_name` replaced by `new_name`.

    The settings may be invalid. `text` is unchanged if it is not YAML, or has a local definition of either name.
    """
    try:
        values = editing.parse_values(text)
    except LinkrError:
        return text
    local_definitions = values.get(KINDS[kind].plural) if kind in ("domain", "dictionary") else None
    if isinstance(local_definitions, dict) and local_definitions.keys() & {old_name, new_name}:
        return text
    try:
        config = KINDS[referrer_kind].model.model_validate(values)
        locations = list(_iter_reference_locations(referrer_kind, config, kind, old_name))
    except ValidationError:
        locations = list(_iter_unvalidated_locations(values, kind, ())) if editing.is_editable(text) else []
    return _replace_scalars(text, locations, old_name, new_name)


def _iter_unvalidated_locations(value: Any, kind: str, location: Location) -> Iterator[Location]:
    """Yield the location of each setting under `value` that holds the name of a `kind`."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_unvalidated_locations(item, kind, (*location, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            is_reference = key in _REFERENCE_SETTINGS.get(kind, (kind,)) and not isinstance(item, dict)
            if (
                is_reference
                or (kind, (*location, key)) == ("source", ("align",))
                or (kind == "domain" and location == ("standardize",))
            ):
                yield (*location, key)
            elif key not in ("align", "where", "synonyms", "replace"):
                # The keys of the excluded mappings are users' column names and words, not settings.
                yield from _iter_unvalidated_locations(item, kind, (*location, key))


def _replace_scalars(text: str, locations: list[Location], old_name: str, new_name: str) -> str:
    root = YAML(pure=True).compose(text)
    nodes = {
        node.start_mark.index: node
        for location in locations
        for node in _iter_matching_scalars(root, location, old_name)
    }
    for start, node in sorted(nodes.items(), reverse=True):
        # Quote a name that YAML would not parse as a string, such as 007 or true.
        scalar_text = new_name if node.style or YAML(typ="safe").load(new_name) == new_name else f'"{new_name}"'
        before, _, after = text[start : node.end_mark.index].rpartition(old_name)
        text = text[:start] + before + scalar_text + after + text[node.end_mark.index :]
    return text


def rename_source_in_matcher(matcher: MatcherConfig, old_name: str, new_name: str) -> MatcherConfig:
    values: Any = matcher.model_dump(mode="json")
    values["align"] = {
        new_name if source == old_name else source: columns for source, columns in values["align"].items()
    }
    for kind, name, (*parent_location, last_segment) in iter_name_references(matcher):
        if (kind, name) == ("source", old_name):
            node = values
            for segment in parent_location:
                node = node[segment]
            node[last_segment] = new_name
    return MatcherConfig.model_validate(values)


def _iter_reference_locations(referrer_kind: str, config: BaseModel, kind: str, name: str) -> Iterator[Location]:
    yield from (location for dependency, location in iter_dependencies(config) if dependency == (kind, name))
    if referrer_kind in _KINDS_WITH_DOMAINS and not _has_local_definition(config, kind, name):
        yield from (
            location for *kind_and_name, location in iter_name_references(config) if kind_and_name == [kind, name]
        )
    if kind == "source" and isinstance(config, MatcherConfig) and name in config.align:
        yield ("align",)


def _has_local_definition(config: BaseModel, kind: str, name: str) -> bool:
    """Return whether `config` defines a local domain or dictionary `name`, which shadows the shared one."""
    if not isinstance(config, MatcherConfig | StandardizationConfig):
        return False
    return (kind == "domain" and name in config.domains) or (kind == "dictionary" and name in config.dictionaries)


def _iter_matching_scalars(node: Node, location: Location, name: str) -> Iterator[ScalarNode]:
    """Yield the scalars equal to `name` in the setting at `location`: its value, its list items or its keys."""
    if isinstance(node, ScalarNode):
        if node.value == name:
            yield node
    elif isinstance(node, SequenceNode):
        has_index = bool(location) and isinstance(location[0], int)
        for item in [node.value[location[0]]] if has_index else node.value:
            yield from _iter_matching_scalars(item, location[1:], name)
    elif isinstance(node, MappingNode):
        for key, value in node.value:
            if not location:
                yield from _iter_matching_scalars(key, (), name)
            elif key.value == location[0]:
                yield from _iter_matching_scalars(value, location[1:], name)


def _build_name_pattern(name: str) -> str:
    return rf"(?<![\w-]){re.escape(name)}(?![\w-])"
