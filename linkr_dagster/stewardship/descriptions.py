"""Formatting decisions and actions as text."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from linkr_dagster.engine.decisions import Decision, DecisionKind
from linkr_dagster.stewardship.references import format_references, format_truncated_list
from linkr_dagster.store.ledger import Action

if TYPE_CHECKING:
    from linkr_dagster.stewardship.history import HistoryEntry


def describe_decision(decision: Decision) -> str:
    records = format_references(decision.records)
    return {
        DecisionKind.MUST_LINK: f"{records} belong together",
        DecisionKind.JOINED: f"{records} belong together",
        DecisionKind.MEMBERS: f"{records} belong together",
        DecisionKind.CONFIRMED: f"{records} confirmed as one entity",
        DecisionKind.CANNOT_LINK: f"{records} kept apart from {format_references(decision.others)}",
        DecisionKind.MASTER: f"{records} is the master",
        DecisionKind.OVERRIDE: f"{decision.column} of {records} is {decision.value!r}",
        DecisionKind.IGNORED: f"{records} ignored",
        DecisionKind.SUSPENDED: f"{records} changed its holder, and earlier decisions stay with the earlier holder",
    }[decision.kind]


def describe_reused_key(suspension: Decision) -> str:
    return (
        f"{format_references(suspension.records)} now describes someone else, so earlier decisions and overrides do "
        f"not apply to it. Confirm this entity if that is right. If it is the same person or thing, undo action "
        f"{suspension.origin} in the history."
    )


def format_action_time(action: Action) -> str:
    return f"{datetime.fromtimestamp(action.made_at, UTC):%Y-%m-%d %H:%M}"


def list_action_records(action: Action) -> list[str]:
    """Return the references that `action` named. An undo names none, so return those that it affected."""
    return list(action.details.get("before" if action.undoes else "records", ()))


def describe_action(action: Action) -> tuple[str, ...]:
    """Return the id, time, author, kind and records of `action`, and the entities before and after it."""
    details = action.details
    verdicts = sorted({pair[2] for pair in details.get("pairs", ())})
    extras = [action.undoes, details.get("column"), *verdicts, *details.get("batches", ())]
    summary = " ".join(str(term) for term in (action.kind, *extras) if term)
    if action.kind == "suspend":
        summary += ": the key now describes someone else"
    before, after = (format_truncated_list(sorted(set(details.get(side, {}).values()))) for side in ("before", "after"))
    entities = before if before == after else f"{before} -> {after}"
    return (
        str(action.id),
        format_action_time(action),
        action.author,
        summary,
        format_truncated_list(list_action_records(action)),
        entities,
    )


def describe_history_entry(entry: HistoryEntry) -> tuple[str, ...]:
    """Return the cells of `describe_action`, the names of the records, and the golden values before and after."""

    def format_value(value: str | None, is_known: bool) -> str:
        return repr(value or "") if is_known else "(no longer stored)"

    changes = [
        (f"{change.entity_label}, " if entry.has_several_entities else "")
        + f"{change.column}: {format_value(change.before, change.is_before_known)} -> "
        f"{format_value(change.after, change.is_after_known)}"
        for change in entry.changes or ()
    ]
    names = ", ".join(dict.fromkeys(filter(None, entry.names.values())))
    values = "(no longer stored)" if entry.changes is None else format_truncated_list(changes)
    return (*describe_action(entry.action), names, values)


def summarize_action(action: Action) -> str:
    """Return a past-tense verb phrase for `action`, to follow its author's name."""
    pairs = action.details.get("pairs", ())
    if action.kind == "decide" and len(pairs) == 1:
        return "marked a pair as not duplicates" if pairs[0][2] == "not-duplicates" else "merged a pair"
    return {
        "merge": "merged entities",
        "split": "split records off",
        "move": "moved records",
        "master": "chose the master",
        "confirm": "confirmed",
        "unconfirm": "reopened",
        "ignore": "ignored",
        "resolve": "resolved",
        "override": f"overrode {action.details.get('column')}",
        "decide": f"decided {len(pairs):,} pairs",
        "reset": "reset a pair",
        "undo": f"undid action {action.undoes}",
        "suspend": "found that a key now describes someone else, and suspended the earlier decisions about it",
        "rollback": "rolled back",
        "forget": "erased a record",
        "withdraw": "withdrew a file",
        "discard": "discarded a file",
        "release": "released a file",
        "create": "created records",
    }.get(action.kind, action.kind)
