"""Checking that the fields, sources and functions that settings refer to exist. Errors give the line number."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from linkr_dagster import registries
from linkr_dagster.config.domains import DomainConfig
from linkr_dagster.config.files import documents
from linkr_dagster.config.files.documents import Location
from linkr_dagster.errors import describe_unknown_config, describe_unknown_name

NameKind = Literal["field", "source", "domain", "dictionary", "comparator", "phonetic", "strategy"]
type NameReference = tuple[NameKind, str, Location]

# The kind of name that each setting holds, at any depth.
_KIND_BY_SETTING: dict[str, NameKind] = {
    **dict.fromkeys(("field", "fields", "by", "column", "order", "non_repeat", "must_match"), "field"),
    **dict.fromkeys(("keys", "extra_keys"), "field"),
    **dict.fromkeys(("source", "sources", "reference"), "source"),
    **dict.fromkeys(("domain", "base"), "domain"),
    "dictionaries": "dictionary",
    "compare": "comparator",
    "phonetic": "phonetic",
    "strategy": "strategy",
}
_REGISTRIES = {
    "domain": registries.DOMAINS,
    "comparator": registries.COMPARATORS,
    "phonetic": registries.PHONETICS,
    "strategy": registries.STRATEGIES,
}


def iter_name_references(value: Any, setting: str = "", location: Location = ()) -> Iterator[NameReference]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if (item := getattr(value, name)) != field.default:
                yield from iter_name_references(item, name, (*location, name))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if setting in ("fields", "standardize", "where"):
                yield "field", key, (*location, key)
            if setting == "standardize":
                yield from iter_name_references(item, "domain", (*location, key))
            elif isinstance(item, BaseModel) or (setting == "options" and key in ("dictionaries", "phonetic")):
                yield from iter_name_references(item, key, (*location, key))
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from iter_name_references(item, setting, (*location, index))
    elif isinstance(value, str) and setting in _KIND_BY_SETTING:
        yield _KIND_BY_SETTING[setting], value, location


def has_user_functions(config: BaseModel) -> bool:
    return any(iter_user_functions(config))


def iter_user_functions(config: BaseModel) -> Iterator[NameReference]:
    for kind, name, location in iter_name_references(config):
        if kind in _REGISTRIES and name in _REGISTRIES[kind] and _REGISTRIES[kind].is_user_defined(name):
            yield kind, name, location


def check_functions(path: Path, config: BaseModel, domains: Collection[str], dictionaries: Collection[str]) -> None:
    """Check the domains, dictionaries, comparators, options, phonetic functions and strategies of one file."""
    for kind, name, location in iter_name_references(config):
        configured_names = {"domain": domains, "dictionary": dictionaries}.get(kind, ())
        if kind in ("field", "source") or name in configured_names:
            continue
        registry = _REGISTRIES.get(kind)
        if registry is None or name not in registry:
            known_names = [*configured_names, *(registry.list_names() if registry else ())]
            describe_unknown = describe_unknown_config if configured_names else describe_unknown_name
            raise documents.make_located_error(
                path, location, describe_unknown(registry.kind if registry else kind, name, known_names)
            )
    for location, comparison in _iter_comparisons(config, ()):
        if model := registries.COMPARATORS[comparison.compare].model:
            try:
                model.model_validate(comparison.options)
            except ValidationError as error:
                raise documents.convert_validation_error(path, model, error, (*location, "options")) from None


def check_names_exist(
    path: Path, config: BaseModel, expected_kind: Literal["field", "source"], known_names: Collection[str]
) -> None:
    """Raise `LinkrError` if `config` refers to a name of `expected_kind` that is not in `known_names`."""
    for kind, name, location in iter_name_references(config):
        spellings = {name}
        if location[0] == "order":
            spellings.add(name.removeprefix("-"))
        elif location[0] in ("keys", "extra_keys"):
            # A learned key may name a part of a field, as in `name (family name)`.
            spellings.add(re.sub(r" \([a-z ]+\)$", "", name))
        is_source_keyword = location[0] == "non_repeat" and name == "source"
        if kind == expected_kind and not is_source_keyword and spellings.isdisjoint(known_names):
            describe_unknown = describe_unknown_config if kind == "source" else describe_unknown_name
            raise documents.make_located_error(path, location, describe_unknown(kind, name, known_names))


def check_base_cycles(path: Path, domains: Mapping[str, DomainConfig], chain: tuple[str, ...] = ()) -> None:
    """Raise `LinkrError` if the `base` settings of `domains` form a cycle."""
    for base in domains[chain[-1]].base if chain else domains:
        if base in chain:
            raise documents.make_located_error(
                path, ("domains", base), t"the domain {base!r} is its own base: {' -> '.join((*chain, base))}"
            )
        if base in domains:
            check_base_cycles(path, domains, (*chain, base))


def _iter_comparisons(value: Any, location: Location) -> Iterator[tuple[Location, Any]]:
    if isinstance(value, BaseModel):
        if {"compare", "options"} & value.model_fields_set:
            yield location, value
        for name in value.model_fields_set:
            yield from _iter_comparisons(getattr(value, name), (*location, name))
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _iter_comparisons(item, (*location, index))
