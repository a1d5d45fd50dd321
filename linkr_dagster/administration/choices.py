"""The names that a configuration can choose from."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from linkr_dagster import registries
from linkr_dagster.administration.config_drafts import ConfigDraft
from linkr_dagster.administration.connections import browse_database
from linkr_dagster.administration.permissions import Author, to_name_list
from linkr_dagster.config.files import editing
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.schemas import PREFIX
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.store import Store

_REGISTRIES = {
    "domain": registries.DOMAINS,
    "comparator": registries.COMPARATORS,
    "phonetic": registries.PHONETICS,
    "strategy": registries.STRATEGIES,
}


def list_choices(
    store: Store, config_draft: ConfigDraft, author: Author, *, connect: bool = False
) -> dict[str, list[str]]:
    """Return the permitted names by category. `config_draft` may be invalid; only what `author` may view is listed."""
    workspace, values, published_values = store.workspace, editing.parse_values(config_draft.text), {}
    with suppress(LinkrError):
        published_values = editing.parse_values(config_draft.read_published_text(workspace) or "")

    def list_readable_names(setting: str, kind: str) -> list[str]:
        configured_names = (
            name for name in to_name_list(values.get(setting)) if name in workspace.get_configs_by_kind()[kind]
        )
        return [
            name
            for name in configured_names
            if author.can("view", kind, name) or name in to_name_list(published_values.get(setting))
        ]

    choices = {}
    for kind in KINDS.values():
        names = {*kind.list_names(workspace.root), *workspace.get_configs_by_kind().get(kind.name, ())}
        choices[kind.name] = [name for name in sorted(names) if author.can("view", kind.name, name)]
    for name in ("domain", "dictionary"):
        inline_definitions = values.get(KINDS[name].plural)
        choices[name] += map(str, inline_definitions) if isinstance(inline_definitions, dict) else []
    for name, registry in _REGISTRIES.items():
        allowed_names = (
            entry for entry in registry.list_names() if author.user.is_admin or not registry.is_user_defined(entry)
        )
        choices[name] = [*choices.get(name, ()), *allowed_names]

    edited_names = [config_draft.name] if config_draft.base is not None else []
    sources = (
        list_readable_names("sources", "source")
        + list_readable_names("source", "source")
        + (edited_names if config_draft.kind == "source" else [])
    )
    choices["column"] = [column for name in sources for column in list_source_columns(store, name)]
    for name in list_readable_names("standardization", "standardization"):
        table = workspace.standardizations[name]
        choices["column"] += [*list_source_columns(store, table.source), *(column.name for column in table.columns)]
    for name in list_readable_names("matcher", "matcher"):
        choices["column"] += ["entity_id", "record_count", *list_matcher_fields(store, name, [], {})]
    if config_draft.kind == "matcher":
        choices["field"] = list_matcher_fields(store, next(iter(edited_names), ""), sources, {})
    if connect and isinstance(database := values.get("database"), dict):
        choices |= _list_tables(store, database, choices["connection"])
    return {name: list(dict.fromkeys(names)) for name, names in ({"field": choices["column"]} | choices).items()}


def list_source_columns(store: Store, name: str) -> list[str]:
    """Return the columns of the source's staged batches, and those that its column mapping will produce."""
    staged_columns = (column for batch in store.batches.list_active_batches([name]) for column in batch.loaded.columns)
    mapped_columns = (column.name for column in store.workspace.get_source(name).columns)
    return [column for column in dict.fromkeys((*staged_columns, *mapped_columns)) if not column.startswith(PREFIX)]


def list_matcher_fields(
    store: Store, matcher: str, sources: Iterable[str], align: Mapping[str, Mapping[str, str]]
) -> list[str]:
    """Return the current and the possible field names of `matcher`."""
    head = store.get_results(matcher).read_head() if matcher in store.workspace.matchers else None
    columns = (column for source in sources for column in list_source_columns(store, source))
    configured_fields = (field for alignment in align.values() for field in alignment.values())
    return list(dict.fromkeys((*(head.resolved_config.columns if head else ()), *configured_fields, *columns)))


def _list_tables(store: Store, database: Mapping[str, Any], allowed_connections: list[str]) -> dict[str, list[str]]:
    if database.get("connection") in allowed_connections:
        with suppress(LinkrError):
            contents = browse_database(
                store.workspace, database["connection"], next(iter(to_name_list(database.get("namespace"))), None)
            )
            return {"namespace": contents.namespaces, "table": [table.name for table in contents.tables]}
    return {}
