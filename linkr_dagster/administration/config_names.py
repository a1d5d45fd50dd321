"""Validating and generating the names of new configurations."""

import itertools
from contextlib import suppress

from linkr_dagster import registries
from linkr_dagster.config.connections import DEFAULT_CONNECTION
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.sources import fold_name, validate_name
from linkr_dagster.connectors import inbox
from linkr_dagster.errors import LinkrError
from linkr_dagster.store.maintenance.deletion import has_entries
from linkr_dagster.store.store import Store


def check_name_available(store: Store, kind: str, name: str) -> None:
    """Raise if `name` is invalid, is in use, or would inherit an earlier configuration's records."""
    validate_name(name)
    existing_names = [
        *KINDS[kind].list_names(store.workspace.root),
        *([DEFAULT_CONNECTION] if kind == "connection" else []),
    ]
    if fold_name(name) in map(fold_name, existing_names) or (kind == "domain" and name in registries.DOMAINS):
        raise LinkrError(t"there is already a {kind} named {name!r}, or one that differs only in case or in - and _.")
    if has_entries(store, kind, name):
        raise LinkrError(t"the store still holds an earlier {kind} {name!r}. Choose another name, or remove that one.")
    if kind == "source" and inbox.list_files(store.workspace.inbox / name):
        raise LinkrError(t"inbox/{name} already holds files. Choose another name.")


def find_available_name(store: Store, kind: str, stem: str, reserved_names: list[str]) -> str:
    """Return `stem`, with a numeric suffix if it is unavailable or in `reserved_names`."""
    for name in itertools.chain([stem], (f"{stem[:90]}_{number}" for number in itertools.count(2))):
        with suppress(LinkrError):
            check_name_available(store, kind, name)
            if fold_name(name) not in map(fold_name, reserved_names):
                break
    return name
