"""Suspension of the configurations whose owner lacks a right to what they read or write.

A suspension is computed from the current shares and never stored, so it ends when the right is granted again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from linkr_dagster.config.connections import Destination
from linkr_dagster.config.files.dependencies import (
    ConfigReference,
    collect_configs,
    iter_dependencies,
    list_dependents,
)
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.errors import LinkrError, Message, mark_admin_only
from linkr_dagster.store.store import Store

if TYPE_CHECKING:
    from linkr_dagster.store.accounts import Right


@dataclass(frozen=True)
class Suspension:
    """`owner` owns `origin`, and lacks `right` to its `dependency`."""

    origin: ConfigReference
    # None if the owner's account was removed.
    owner: str | None
    right: Right
    dependency: ConfigReference


def find_suspensions(store: Store) -> dict[ConfigReference, Suspension]:
    """Return the suspended configurations. One that has no owner, or an administrator as owner, is no `origin`."""
    owners, configs, suspensions = store.accounts.get_restricted_owners(), collect_configs(store.workspace), {}
    for reference, config in configs.items():
        if owner := owners.get(reference):
            for right, dependency in _iter_required_rights(config):
                if not owner.has_right(right, *dependency):
                    suspensions[reference] = Suspension(reference, owner.name, right, dependency)
                    break
    # Reading a standardized table recomputes it, whereas other inputs are read as they were last stored.
    for reference, config in configs.items():
        for dependency, _ in iter_dependencies(config):
            if dependency.kind == "standardization" and dependency in suspensions:
                suspensions.setdefault(reference, suspensions[dependency])
    return suspensions


def check_not_suspended(store: Store, kind: str, name: str) -> None:
    reference = ConfigReference(kind, name)
    if suspension := find_suspensions(store).get(reference):
        raise LinkrError(describe_suspension(reference, suspension))


def list_suspension_notes(store: Store) -> dict[ConfigReference, Message]:
    """Describe each suspended configuration, and each one downstream, which runs but lacks the new records."""
    suspensions = find_suspensions(store)
    notes = {reference: describe_suspension(reference, suspension) for reference, suspension in suspensions.items()}
    for reference in suspensions:
        for dependent in list_dependents(store.workspace, reference):
            notes.setdefault(
                dependent,
                Message.from_template(
                    t"The {dependent.kind} {dependent.name!r} receives no new records from "
                    t"{_describe_config(reference)}, which is stopped until its owner has the right to its inputs."
                ),
            )
    return notes


def describe_suspension(reference: ConfigReference, suspension: Suspension) -> Message:
    dependency = _describe_config(suspension.dependency)
    owner = t"its owner" if suspension.origin == reference else t"the owner of {_describe_config(suspension.origin)}"
    if suspension.owner is None:
        explanation = t" was removed. To resume, an administrator hands it over to a user who may "
        explanation += t"{suspension.right} {dependency}."
    else:
        explanation = t", {suspension.owner!r}, lacks the right to {suspension.right} {dependency}. "
        explanation += t"To resume, share that {suspension.dependency.kind} with {suspension.owner!r}."
    return Message.from_template(t"The {reference.kind} {reference.name!r} is stopped: " + owner + explanation)


def _describe_config(reference: ConfigReference) -> Message:
    return mark_admin_only(t"the {reference.kind} {reference.name!r}", t"a {reference.kind} that it depends on")


def _iter_required_rights(config: Any) -> Iterator[tuple[Right, ConfigReference]]:
    """Yield the rights that `config` exercises on records. A suite holds no records, and so needs none."""
    for dependency, location in iter_dependencies(config):
        if dependency.kind != "suite":
            yield "edit" if isinstance(getattr(config, str(location[0])), Destination) else "view", dependency
    if isinstance(config, MatcherConfig) and config.link and config.link.on_no_match == "create":
        yield "edit", ConfigReference("source", config.link.reference)
