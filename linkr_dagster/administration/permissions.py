"""Which settings a user may configure, and which error messages they may read."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from linkr_dagster.config.base import Settings
from linkr_dagster.config.connections import DEFAULT_CONNECTION, Destination, Selection
from linkr_dagster.config.files import editing
from linkr_dagster.config.files.dependencies import ConfigReference, collect_configs, iter_dependencies
from linkr_dagster.config.files.documents import Location
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.name_checks import iter_name_references, iter_user_functions
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.registries import DOMAINS
from linkr_dagster.store.accounts import Right, User

# Settings that access data outside the workspace.
ADMIN_ONLY_SETTINGS = ("file", "query", "asset")
_MATCHING_STEPS = ("model", "candidate_pairs", "scored_matches", "clusters", "golden_records")


@dataclass(frozen=True)
class Author:
    user: User
    # Whether the user has a right to the configuration with a given kind and name.
    can: Callable[[Right, str, str], bool]


def find_forbidden_settings(
    author: Author, config: Settings, published: str | None, workspace: Workspace
) -> Iterator[tuple[Location, str]]:
    """Yield the location and message of each setting in `config` that `author` may not set.

    A setting that is unchanged from the `published` text is permitted, even if that text is invalid.
    """
    if author.user.is_admin:
        return
    published_values: dict[str, Any] = {}
    published_config: Any = None
    with suppress(LinkrError, ValidationError):
        published_values = editing.parse_values(published or "")
        published_config = type(config).model_validate(published_values)
    published_functions = {(kind, name) for kind, name, _ in iter_user_functions(published_config)}
    for setting in ADMIN_ONLY_SETTINGS:
        if (value := getattr(config, setting, None)) and to_name_list(value) != to_name_list(
            published_values.get(setting)
        ):
            yield [setting], f"only an administrator may set or change the {setting}"
    for role, name, location in iter_user_functions(config):
        if (role, name) not in published_functions:
            yield location, f"only an administrator may name the Python function {name!r}"
    for (kind, name), location in iter_dependencies(config):
        value, published_value = getattr(config, str(location[0])), published_values.get(str(location[0]))
        if isinstance(value, Destination):
            if not author.can("edit", kind, name):
                yield location, f"you need the right to edit the connection {name!r}, to write to it"
            continue
        is_new = (
            not _is_same_selection(value, published_value)
            if isinstance(value, Selection)
            else name not in to_name_list(published_value)
        )
        is_new |= getattr(config, "content", "golden") != published_values.get("content", "golden")
        if is_new and isinstance(value, Selection) and value.query is not None:
            yield [location[0], "query"], "only an administrator may set or change a query, or where it runs"
        if is_new and not author.can("view", kind, name):
            yield location, f"there is no {kind} {name!r}, or it is not shared with you"
    published_names = {(kind, name) for kind, name, _ in iter_name_references(published_config)}
    for role, name, location in iter_name_references(config):
        if role in ("domain", "dictionary") and (role, name) not in published_names:
            # Built-in and inline definitions need no right.
            known_names = [
                *(DOMAINS.list_names() if role == "domain" else ()),
                *getattr(config, KINDS[role].plural, ()),
                *(shared for shared in KINDS[role].list_names(workspace.root) if author.can("view", role, shared)),
            ]
            if name not in known_names:
                yield location, describe_unknown_name(role, name, known_names)
    if isinstance(config, MatcherConfig):
        link, is_unchanged = (
            config.link,
            published_config and (published_config.link, published_config.sources) == (config.link, config.sources),
        )
        if (
            link
            and link.on_no_match == "create"
            and not is_unchanged
            and not author.can("edit", "source", link.reference)
        ):
            yield ["link", "on_no_match"], f"you need the right to edit {link.reference!r}, to create records in it"
        # The loader's own message would list every source.
        for role, name, location in iter_name_references(config):
            if role == "source" and name not in config.sources:
                yield location, describe_unknown_name("source", name, config.sources)


def can_view_run_error(
    author: Author,
    workspace: Workspace,
    run_subject: ConfigReference,
    step: str | None,
    suspended: Collection[ConfigReference],
) -> bool:
    """Return whether `author` may view every input of a failed run, since its error message may quote any of them."""
    configs, involved = collect_configs(workspace), [run_subject]
    if run_subject.kind == "source":
        involved += [
            ConfigReference("source", name)
            for name, config in workspace.sources.items()
            if config.dataset == run_subject.name
        ]
    elif run_subject.kind == "matcher":
        if step in _MATCHING_STEPS:
            return True
        involved += [
            ConfigReference("target", name)
            for name, config in workspace.targets.items()
            if config.matcher == run_subject.name
        ]
        # A run of every active matcher refreshes every other asset too.
        if not any(
            config.active and ("matcher", name) not in suspended
            for name, config in workspace.matchers.items()
            if name != run_subject.name
        ):
            involved += [
                reference for reference in configs if reference.kind in ("standardization", "profile", "target")
            ]
    for reference in involved:
        inputs = (dependency for dependency, _ in iter_dependencies(configs.get(reference, ())))
        involved += [dependency for dependency in inputs if dependency not in involved]
    # An error may also name a connection, suite or matcher. The settings of `run_subject` show its own to `author`.
    named = [
        dependency for reference in involved[1:] for dependency, _ in iter_dependencies(configs.get(reference, ()))
    ]
    return all(author.can("view", *reference) for reference in (*involved, *named))


def to_name_list(value: Any) -> list[str]:
    """Return an unvalidated YAML `value`, which may be one name or several, as a list of names."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) for item in items if isinstance(item, str | int)]


def _is_same_selection(selection: Selection, published_value: Any) -> bool:
    return isinstance(published_value, dict) and {
        "connection": DEFAULT_CONNECTION
    } | published_value == selection.model_dump(exclude_none=True)
