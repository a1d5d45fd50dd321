"""Recognition of a table of events, and the semantic types of its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import polars as pl

from linkr_dagster.config.schemas import SOURCE, list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.events.values import AMOUNT_PATTERN, standardize_amount, standardize_timestamp
from linkr_dagster.standardize.fields import IGNORE_MESSAGES, Field, IgnoreReason, infer_date_order
from linkr_dagster.standardize.inference import compile_header_patterns, infer_header_type, normalize_header
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.wordlists import load_words

AMOUNT_LABELS = frozenset({"amount", "debit", "credit"})
_SAMPLE_SIZE = 1000
_CONTACT_TYPES = {"street", "phone", "email", "website"}
_NAME_TYPES = ("given_name", "family_name", "full_name", "organisation_name", "email")
_DATE_PATTERN = r"^(?:(?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9]|[0-9]{2}/[0-9]{2}/[0-9]{4})(?:@|$)"
_MONEY_PATTERN = r"[0-9][.,][0-9]{2}[^0-9]*$|\p{Sc}"
# With fewer rows, neither recurring values nor a small number of distinct values is evidence.
_MIN_ROW_COUNT = 20


@lru_cache(maxsize=4096)
def find_header_labels(header: str) -> frozenset[str]:
    """Return the labels in `event_headers.txt` whose patterns match `header`."""
    normalized = normalize_header(header)
    return frozenset(label for label, pattern in compile_header_patterns("event_headers") if pattern.search(normalized))


@dataclass(frozen=True)
class _Column:
    """A sample of a column. Each test is computed on demand, because most tables are rejected after a few."""

    sample: pl.Series

    @property
    def labels(self) -> frozenset[str]:
        return find_header_labels(self.sample.name)

    @cached_property
    def values(self) -> pl.Series:
        return self.sample.drop_nulls().str.strip_chars()

    def compute_share(self, pattern: str) -> float:
        return int(self.values.str.contains(pattern).sum()) / max(len(self.values), 1)

    @cached_property
    def is_date(self) -> bool:
        if self.compute_share("^.{0,20}[0-9].{3,40}$") < 0.7 or self.has_reference_header or self.is_money:
            return False
        if "date" in self.labels and self.compute_share(r"^\p{L}*[-/. ]?[0-9]{1,2}(?:[-/. ]\w+)?\.?$") > 0.7:
            # Statements often omit the year.
            return True
        timestamps = standardize_timestamp(self.values.head(100), day_first=None)
        return timestamps.str.contains(_DATE_PATTERN).sum() > 0.7 * len(timestamps)

    @property
    def is_time(self) -> bool:
        return self.compute_share(r"(?i)^[0-9]{1,2}[:h][0-9]{2}[0-9:.]* ?(?:[ap]\.?m\.?|uhr|z)?$") > 0.7

    @property
    def has_reference_header(self) -> bool:
        return bool(self.labels & {"reference", "number"}) and not self.labels & {"date", "amount"}

    @cached_property
    def is_money(self) -> bool:
        if self.has_reference_header or self.labels & {"date", "time"} or self.compute_share(AMOUNT_PATTERN) < 0.7:
            return False
        if self.compute_share(r"[0-9][.,][0-9]{1,2}[.,][0-9]{2,4}$") > 0.5:
            return False
        has_money_header = bool(self.labels & {*AMOUNT_LABELS, "balance", "price"})
        return has_money_header or self.compute_share(_MONEY_PATTERN) > 0.6

    @property
    def is_metadata(self) -> bool:
        """Whether the column describes the entry rather than the event, unlike `Entry Ref` or `Source Account`."""
        return bool(self.labels & {"audit", "label"}) and not self.labels & {"reference", "account", *AMOUNT_LABELS}

    @property
    def is_low_cardinality(self) -> bool:
        return len(self.values) >= _MIN_ROW_COUNT and self.values.n_unique() <= min(len(self.values) / 10, 12)


def _sample_columns(data: pl.DataFrame) -> list[_Column]:
    rows = data[sample_positions(len(data), _SAMPLE_SIZE)]
    return [_Column(rows[name]) for name in list_user_columns(data)]


def is_event_table(data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]) -> bool:
    """Whether each row has its own date and amount, unlike a customer with a creation date and a total spend."""
    columns = [
        column
        for column in _sample_columns(data)
        if "attribute" not in column.labels and configured_types.get(column.sample.name) not in ("ignore", "birth_date")
    ]
    amounts = [column for column in columns if "balance" not in column.labels and column.is_money]
    if not _covers_most_rows(amounts):
        return False
    dates = [column for column in columns if infer_header_type(column.sample.name) != "birth_date" and column.is_date]
    if not _covers_most_rows(dates):
        return False
    event_dates = [column for column in dates if "audit" not in column.labels]
    has_amount_header = any(column.labels & {*AMOUNT_LABELS, "event"} for column in amounts)
    has_event_number = any("event" in column.labels and column.has_reference_header for column in columns)
    semantic_types = {field.semantic_type for field in fields}
    if not event_dates:
        # Payment services and shops call an event's date `created`, as a CRM does a contact's.
        return has_amount_header and (has_event_number or any("currency" in column.labels for column in columns))
    if has_event_number or any("event" in column.labels for column in event_dates):
        return True
    if "sex" in semantic_types and not any(map(_is_direction, columns)):
        return False
    if any(infer_header_type(field.name) == "birth_date" for field in fields):
        return False
    has_contacts = bool(_CONTACT_TYPES & {field.semantic_type for field in fields if not _is_misread(field, amounts)})
    # Beside contact details, a qualified header such as `Contract Date` is more likely to describe the contact.
    if has_amount_header and any(
        "date" in column.labels and not (has_contacts and "_" in normalize_header(column.sample.name))
        for column in event_dates
    ):
        return True
    if any(infer_header_type(field.name) in _CONTACT_TYPES for field in fields) or "email" in semantic_types:
        return False
    return _has_directions(amounts) or (not has_contacts and _has_recurring_parties(columns, event_dates[0]))


def _is_misread(field: Field, amounts: list[_Column]) -> bool:
    """Whether the contact type of `field` is due to a long reference or to an amount with a currency code."""
    return "reference" in find_header_labels(field.name) or any(column.sample.name == field.name for column in amounts)


def _covers_most_rows(columns: list[_Column]) -> bool:
    has_value = pl.DataFrame([column.sample.is_not_null() for column in columns])
    return bool(columns) and has_value.select(pl.any_horizontal(pl.all()).mean()).item() >= 0.8


def _has_directions(amounts: list[_Column]) -> bool:
    """Whether the amounts are often negative, or are split into a debit and a credit column."""
    if any(
        standardize_amount(column.values).str.starts_with("-").sum() > 0.3 * len(column.sample) for column in amounts
    ):
        return True
    return any(
        are_complementary(standardize_amount(left.sample), standardize_amount(right.sample))
        for left, right in pairwise(amounts)
    )


def are_complementary(left: pl.Series, right: pl.Series) -> bool:
    """Whether both columns have values, and nearly every row has exactly one."""
    return bool(left.count() and right.count()) and (left.is_null() != right.is_null()).sum() >= 0.95 * len(left)


def _has_recurring_parties(columns: list[_Column], date: _Column) -> bool:
    """Whether the most varied text column repeats its values on many dates, as no list of names or titles does."""
    texts = [
        column
        for column in columns
        if column.compute_share(r"\p{L}{2}") > 0.8
        and not (column.is_date or column.is_money or column.has_reference_header)
    ]
    if not texts or len(date.values) < _MIN_ROW_COUNT:
        return False
    party = max(texts, key=lambda column: column.values.n_unique())
    rows = pl.DataFrame({"party": party.sample, "date": date.sample}).drop_nulls()
    return len(rows.filter(pl.col("date").n_unique().over("party") >= 4)) > 0.4 * len(date.sample)


def _is_direction(column: _Column) -> bool:
    values = fold_to_ascii(column.values)
    return values.is_in([*load_words("directions"), "+", "-"]).sum() > 0.95 * len(values)


def refine_event_fields(
    data: pl.DataFrame, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> tuple[Field, ...]:
    """Return a field for each column of `data`, including a record key that is absent from `fields`."""
    general_types = {field.name: field.semantic_type for field in fields}
    columns = _sample_columns(data)
    has_event_date = any(column.is_date and "audit" not in column.labels for column in columns)

    def is_row_number(column: _Column) -> bool:
        is_record_key = column.sample.name not in general_types
        return "row" in column.labels or (is_record_key and not column.labels & {"event", "reference"})

    def build_field(column: _Column) -> Field:
        name = column.sample.name
        if name in configured_types:
            semantic_type, reason = configured_types[name], "as stated"
        elif not data[name].count():
            semantic_type, reason = "ignore", IGNORE_MESSAGES[IgnoreReason.BLANK]
        elif is_row_number(column) and not _has_repeats(data, name):
            semantic_type, reason = "ignore", IGNORE_MESSAGES[IgnoreReason.SERIAL]
        elif column.is_metadata and (has_event_date or not column.is_date):
            semantic_type, reason = "ignore", "two entries of one event can differ in it"
        else:
            semantic_type, reason = _infer_type(column, general_types.get(name)), "from its values and header"
        return Field(name, semantic_type, reason, *(infer_date_order(data, name) if semantic_type == "date" else ()))

    return tuple(map(build_field, columns))


def _has_repeats(data: pl.DataFrame, name: str) -> bool:
    return data.select(pl.selectors.by_name(SOURCE, name, require_all=False)).drop_nulls().is_duplicated().any()


def _infer_type(column: _Column, general_type: SemanticType | None) -> SemanticType:
    labels = column.labels
    if column.is_date or column.is_time:
        return "date"
    if column.is_money:
        return "number"
    if "currency" in labels or _is_direction(column):
        return "category"
    is_code = column.compute_share(r"^\S*[0-9]\S*$|^(?:\p{L}{1,4} )?[^\p{Ll}]*[0-9]{3}[^\p{Ll}\s]*$") > 0.7
    if is_code and (labels & {"account", "party"} or general_type == "bank") and "reference" not in labels:
        return "account_number"
    if column.compute_share(r"^\S*[0-9]\S*$") > 0.7 or (is_code and labels & {"reference", "number", "event"}):
        return "text" if general_type == "email" else "identity_number"
    if "account" in labels and "party" not in labels:
        return "category"
    if "party" in labels or general_type in _NAME_TYPES:
        return "full_name"
    return "context" if column.is_low_cardinality else "text"
