"""The role of each field in the comparison of two events."""

from enum import StrEnum
from itertools import pairwise

import polars as pl

from linkr_dagster.matching.events.columns import AMOUNT_LABELS, are_complementary, find_header_labels
from linkr_dagster.standardize.fields import Field

_PARTY_TYPES = ("full_name", "given_name", "family_name", "organisation_name")
_MIN_BATCH_COUNT, _MIN_BATCH_DAYS, _MIN_BATCH_ROW_COUNT = 3, 5, 10


class Role(StrEnum):
    """The values are stored."""

    DATE = "date"
    TIME = "time"
    AMOUNT = "amount"
    DEBIT = "debit"
    BALANCE = "balance"
    # A code that identifies one event, and that its second entry repeats.
    REFERENCE = "reference"
    # A code that no two rows share. It may identify the event, or only its entry.
    SERIAL = "serial"
    # A value that two entries of one event share, but so do other events: a currency, an account, an order's number.
    DISCRIMINATOR = "discriminator"
    PARTY = "party"
    DESCRIPTION = "description"
    # A secondary date or a type, in which two entries of one event seldom differ.
    DETAIL = "detail"
    # A secondary date that usually equals the event's. Two exports may agree on it and differ in the posting date.
    VALUE_DATE = "value_date"


def select_date(name: str) -> pl.Expr:
    return pl.col(name).str.extract("^([^@]+)")


def select_time(name: str) -> pl.Expr:
    return pl.col(name).str.extract("@(.+)$")


def select_event_date(roles: dict[str, Role]) -> pl.Expr:
    return pl.coalesce(*(select_date(name) for name in roles if roles[name] == Role.DATE), pl.lit(None, pl.String))


def select_signed_amount(roles: dict[str, Role]) -> pl.Expr:
    """Select the first amount that a record has. A debit is negative, however its column writes it."""
    amounts = (
        "-" + pl.col(name).str.strip_prefix("-") if role == Role.DEBIT else pl.col(name)
        for name, role in roles.items()
        if role in (Role.AMOUNT, Role.DEBIT)
    )
    return pl.coalesce(*amounts, pl.lit(None, pl.String))


def assign_roles(standardized: pl.DataFrame, fields: tuple[Field, ...]) -> dict[str, Role]:
    """Return the role of each field in use. Of several dates or amounts, the earlier takes precedence."""

    def list_names(*semantic_types: str) -> list[str]:
        return [field.name for field in fields if field.semantic_type in semantic_types]

    roles = _assign_date_roles(standardized, list_names("date")) | _assign_amount_roles(
        standardized, list_names("number")
    )
    events = standardized.select(
        date=select_event_date(roles), amount=select_signed_amount(roles).str.strip_prefix("-")
    )
    for name in list_names("identity_number"):
        rows = pl.DataFrame({"code": standardized[name]}).with_columns(**events.to_dict()).drop_nulls("code")
        roles[name] = Role.DETAIL if _is_batch_code(rows) else _classify_code(rows)
    roles |= dict.fromkeys(list_names("category", "account_number", "bank"), Role.DISCRIMINATOR)
    roles |= dict.fromkeys(list_names("context"), Role.DETAIL)
    roles |= dict.fromkeys(list_names(*_PARTY_TYPES) or list_names("text")[:1] or list_names("context")[:1], Role.PARTY)
    return roles | {
        field.name: Role.DESCRIPTION for field in fields if field.name not in roles and field.semantic_type != "ignore"
    }


def _select_primary_columns(standardized: pl.DataFrame, ranked_names: list[str]) -> list[str]:
    """Return the first name, and each later one that fills other rows, as another source's unaligned column does."""
    primary_names: list[str] = []
    is_covered = pl.repeat(False, len(standardized), eager=True)
    for name in ranked_names:
        has_value = standardized[name].is_not_null()
        if (has_value & is_covered).sum() <= 0.5 * standardized[name].count():
            primary_names.append(name)
            is_covered |= has_value
    return primary_names


def _assign_date_roles(standardized: pl.DataFrame, names: list[str]) -> dict[str, Role]:
    times = [name for name in names if standardized[name].str.starts_with("@").sum() > 0.5 * standardized[name].count()]
    dates = sorted(
        (name for name in names if name not in times), key=lambda name: "attribute" in find_header_labels(name)
    )
    primary_dates = _select_primary_columns(standardized, dates)
    roles = {name: Role.DATE if name in primary_dates else Role.DETAIL for name in dates}
    event_date = select_event_date(roles)
    for name in dates:
        if name not in primary_dates and standardized.select((select_date(name) == event_date).mean() > 0.5).item():
            roles[name] = Role.VALUE_DATE
    return roles | dict.fromkeys(times, Role.TIME)


def _assign_amount_roles(standardized: pl.DataFrame, names: list[str]) -> dict[str, Role]:
    labels = {name: find_header_labels(name) for name in names}
    balances = [name for name in names if "balance" in labels[name]]
    amounts = sorted(
        (name for name in names if name not in balances), key=lambda name: not labels[name] & AMOUNT_LABELS
    )
    primary_amounts = _select_primary_columns(standardized, amounts)
    debits = [name for name in primary_amounts if "debit" in labels[name] and "credit" not in labels[name]] or [
        left
        for left, right in pairwise(primary_amounts)
        if not labels[left] & AMOUNT_LABELS and are_complementary(standardized[left], standardized[right])
    ]
    return (
        {name: Role.AMOUNT if name in primary_amounts else Role.DISCRIMINATOR for name in amounts}
        | dict.fromkeys(debits, Role.DEBIT)
        | dict.fromkeys(balances, Role.BALANCE)
    )


def _is_batch_code(rows: pl.DataFrame) -> bool:
    """Whether each `code` covers its own range of `date`, as an import file does, and an account does not."""
    days = rows.select("code", day=pl.col("date").str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)).drop_nulls()
    span = pl.col("day").max() - pl.col("day").min() + 1
    spans = days.group_by("code").agg(span=span)["span"]
    if not _MIN_BATCH_COUNT <= len(spans) <= len(days) / _MIN_BATCH_ROW_COUNT:
        return False
    return bool(_MIN_BATCH_DAYS * len(spans) <= spans.sum() <= 1.5 * days.select(span).item())


def _classify_code(rows: pl.DataFrame) -> Role:
    """`rows` has a `code`, a `date` and an unsigned `amount`."""
    code_count = rows["code"].n_unique()
    if code_count == len(rows):
        return Role.SERIAL
    # The lines of one order share its number, and the debits of one contract share its mandate.
    has_one_amount = code_count >= 0.9 * rows.n_unique(["code", "amount"])
    return (
        Role.REFERENCE
        if has_one_amount and code_count >= 0.5 * len(rows.unique(["code", "date"]))
        else Role.DISCRIMINATOR
    )
