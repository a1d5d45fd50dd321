"""Selection of the columns that take part in matching, and their standardization."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import partial

import polars as pl

from linkr_dagster.config.schemas import SOURCE, list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.executors import Executor
from linkr_dagster.standardize import dates
from linkr_dagster.standardize.inference import infer_header_type, infer_semantic_types, normalize_header
from linkr_dagster.standardize.sampling import sample_positions, sample_values
from linkr_dagster.standardize.values import (
    STANDARDIZERS,
    Standardizer,
    fold_to_ascii,
    map_distinct,
    move_family_name_last,
    standardize_values,
    standardize_words,
)


class IgnoreReason(StrEnum):
    """Why `infer_fields` ignores a column. Control flow reads these codes, never their messages."""

    CONFIGURED = auto()
    BLANK = auto()
    TIMESTAMP = auto()
    SERIAL = auto()
    CONSTANT = auto()
    SOURCE_INDICATOR = auto()
    DUPLICATE = auto()
    DERIVED = auto()


IGNORE_MESSAGES = {
    IgnoreReason.CONFIGURED: "as stated",
    IgnoreReason.BLANK: "it is blank everywhere",
    IgnoreReason.TIMESTAMP: "it says when the record was written",
    IgnoreReason.SERIAL: "it numbers the records",
    IgnoreReason.CONSTANT: "nearly every record has the same value",
    IgnoreReason.SOURCE_INDICATOR: "it says which source the record came from",
    IgnoreReason.DUPLICATE: "it repeats {columns}",
    IgnoreReason.DERIVED: "it follows from {columns}",
}

_SAMPLE_SIZE = 2000
# With fewer values, a column can be constant or duplicate another by chance.
_MIN_VALUE_COUNT = 20
_DATE_TYPES = ("birth_date", "age_date", "date")
_COARSE_TYPES = ("category", "city", "region", "postcode", "country", "number", "date", "text", "sex")
_ID_HEADER = re.compile("(?:^|_)(?:id|key|uu?id|guid|index|row|rowid|recid|pk|unnamed)(?:_|$)")
_AUDIT_HEADER = re.compile("creat|updat|modif|chang|load|import|extract|stamp")
_SOURCE_HEADER = re.compile("(?:^|_)(?:source|src|dataset|origin)(?:_system|_name|_file)?$")


@dataclass(frozen=True)
class Field:
    """A column, its semantic type, and the reason for that type."""

    name: str
    semantic_type: SemanticType
    # Only for display.
    reason: str
    # Whether 04/09/1966 is in September; None if no value of the column determines the order.
    day_first: bool | None = None
    # The sources whose date order differs from `day_first`.
    day_first_by_source: dict[str, bool] = field(default_factory=dict)
    # Whether a full name without a comma starts with the family name.
    family_name_first: bool = False
    # Whether a sex is coded H and M, as in Spanish and Portuguese.
    m_is_female: bool = False
    # Why `infer_fields` ignored the column. Only a scorer's `refine_fields` reads it, so it is not stored.
    ignore_reason: IgnoreReason | None = field(default=None, compare=False, repr=False)


# Returns a scorer-specific function from a field's raw values to its standardized ones, or None for the default.
type OverrideSelector = Callable[[Field], Callable[[pl.Series], pl.Series] | None]


def infer_fields(data: pl.DataFrame, configured_types: Mapping[str, SemanticType]) -> tuple[Field, ...]:
    """Return a field for each user column.

    `configured_types` override inference, and misleading columns are ignored.
    """
    columns = list_user_columns(data)
    for name in configured_types:
        if name not in columns:
            raise LinkrError(t"fields: {describe_unknown_name('field', name, columns)}")
    semantic_types = infer_semantic_types(data) | dict(configured_types)
    sampled_rows = data[sample_positions(len(data), _SAMPLE_SIZE)]
    sample = pl.DataFrame([standardize_values(sampled_rows[name], standardize_words) for name in columns])
    ignored_fields = {
        name: _build_ignored_field(name, IgnoreReason.CONFIGURED)
        for name in configured_types
        if configured_types[name] == "ignore"
    }
    for name in columns:
        if name not in configured_types and (
            reason := _find_ignore_reason(data, sampled_rows, sample[name], semantic_types[name])
        ):
            ignored_fields[name] = _build_ignored_field(name, reason)
    # In reverse order, so that the first of two equal columns is retained.
    for name in reversed(columns):
        other_types = {
            other_name: semantic_types[other_name]
            for other_name in columns
            if other_name != name and other_name not in ignored_fields
        }
        if (
            name not in configured_types
            and name not in ignored_fields
            and (redundant_field := _detect_redundant_field(sample, name, semantic_types[name], other_types))
        ):
            ignored_fields[name] = redundant_field

    def build_field(name: str) -> Field:
        if name in ignored_fields:
            return ignored_fields[name]
        semantic_type = semantic_types[name]
        inference_reason = (
            "from its values and header" if infer_header_type(name) == semantic_type else "from its values"
        )
        reason = "as stated" if name in configured_types else inference_reason
        return (
            Field(name, semantic_type, reason, *infer_date_order(data, name))
            if semantic_type in _DATE_TYPES
            else Field(name, semantic_type, reason)
        )

    return tuple(map(build_field, columns))


def _build_ignored_field(name: str, reason: IgnoreReason, *related_columns: str) -> Field:
    message = IGNORE_MESSAGES[reason].format(columns=" and ".join(related_columns))
    return Field(name, "ignore", message, ignore_reason=reason)


def _find_ignore_reason(
    data: pl.DataFrame, sampled_rows: pl.DataFrame, sample: pl.Series, semantic_type: SemanticType
) -> IgnoreReason | None:
    name, non_null_values = sample.name, sample.drop_nulls()
    header = normalize_header(name)
    if data[name].null_count() == len(data):
        return IgnoreReason.BLANK
    if semantic_type == "date":
        has_times = fold_to_ascii(sampled_rows[name]).str.extract(f"({dates.TIME_PATTERN})").drop_nulls().n_unique() > 1
        if has_times or _AUDIT_HEADER.search(header):
            return IgnoreReason.TIMESTAMP
    if semantic_type in ("identity_number", "number", "text", "postcode", "phone") and _is_record_id(
        data, sampled_rows[name], semantic_type
    ):
        return IgnoreReason.SERIAL
    if semantic_type in _COARSE_TYPES and len(non_null_values) >= _MIN_VALUE_COUNT:
        if non_null_values.unique_counts().sort()[-1] >= 0.97 * len(non_null_values) and semantic_type != "text":
            return IgnoreReason.CONSTANT
        if _SOURCE_HEADER.search(header) or _is_source_indicator(sampled_rows, sample):
            return IgnoreReason.SOURCE_INDICATOR
    return None


def _is_record_id(data: pl.DataFrame, sample: pl.Series, semantic_type: SemanticType) -> bool:
    """Test whether a column is a record id: never null, unique within each source, and not a personal identifier."""
    column, header_type = data[sample.name], infer_header_type(sample.name)
    if column.null_count() or header_type not in (None, "full_name") or sample.str.contains(" ").any():
        return False
    has_id_header = bool(_ID_HEADER.search(normalize_header(column.name)))
    if not has_id_header and (not sample.str.contains("[0-9]").all() or sample.n_unique() < 0.4 * len(sample)):
        return False
    if data.select(pl.selectors.by_name(SOURCE, column.name, require_all=False)).hash_rows().n_unique() < len(data):
        return False
    serial_numbers = column.str.extract("([0-9]{1,18})[^0-9]*$").cast(pl.Int64).drop_nulls().sort()
    if len(serial_numbers) > 2 and (serial_numbers.diff() <= 1).sum() > 0.6 * len(serial_numbers):
        return True
    # A non-sequential number that recurs across sources is a shared key, which is strong evidence.
    return column.n_unique() == len(column) and (
        has_id_header or (len(column) >= _MIN_VALUE_COUNT and semantic_type in ("number", "text"))
    )


def _is_source_indicator(sampled_rows: pl.DataFrame, sample: pl.Series) -> bool:
    if SOURCE not in sampled_rows.columns:
        return False
    source_values = pl.DataFrame({"source": sampled_rows[SOURCE], "value": sample}).drop_nulls().unique()
    return len(source_values) > 1 and source_values["source"].n_unique() == source_values["value"].n_unique() == len(
        source_values
    )


def _detect_redundant_field(
    sample: pl.DataFrame, name: str, semantic_type: SemanticType, other_types: Mapping[str, SemanticType]
) -> Field | None:
    """Return an ignored field if column `name` would double-count the evidence of those in `other_types`."""
    values = sample[name]
    non_null_count = values.count()
    if non_null_count < 3 or values.n_unique() < 3:
        return None
    for other_name in other_types:
        if (values == sample[other_name]).sum() >= 0.95 * non_null_count:
            return _build_ignored_field(name, IgnoreReason.DUPLICATE, other_name)
    if semantic_type in ("full_name", "given_name", "family_name", "street", "text"):
        words = pl.col(name).str.split(" ")
        containment_shares = sample.select(
            pl.col(name).str.contains(pl.col(other_name), literal=True).mean().alias(other_name)
            for other_name in other_types
        )
        contained_names = [share.name for share in containment_shares if (share[0] or 0) > 0.9]
        if len(contained_names) > 1:
            combined_words = pl.concat_str(map(pl.col, contained_names), separator=" ", ignore_nulls=True).str.split(
                " "
            )
            if (
                sample.select((words.list.set_difference(combined_words).list.len() == 0).sum()).item()
                >= 0.95 * non_null_count
            ):
                return _build_ignored_field(name, IgnoreReason.DUPLICATE, *contained_names)
    if (
        semantic_type in ("number", "birth_date")
        and (numbers := values.cast(pl.Int32, strict=False)).count() > 0.9 * non_null_count
    ):
        for other_name in (other_name for other_name in other_types if other_types[other_name] == "birth_date"):
            years = sample[other_name].str.extract("((?:1[6-9]|20)[0-9]{2})").cast(pl.Int32)
            # An age or a birth year. Rank correlation allows for ages that were recorded in different years.
            number_year_pairs = pl.DataFrame({"number": numbers, "year": years}).drop_nulls()
            if (
                len(number_year_pairs) >= 5
                and abs(number_year_pairs.select(pl.corr("number", "year", method="spearman")).item() or 0) > 0.85
            ):
                return _build_ignored_field(name, IgnoreReason.DERIVED, other_name)
    return None


def infer_date_order(data: pl.DataFrame, name: str) -> tuple[bool | None, dict[str, bool]]:
    def infer_order(raw_values: pl.Series) -> bool | None:
        return dates.infer_majority_day_first(fold_to_ascii(sample_values(raw_values, _SAMPLE_SIZE)))

    overall_order = infer_order(data[name])
    if SOURCE not in data.columns or (data[SOURCE] == data[SOURCE].first()).all():
        return overall_order, {}
    partitions = data.select(SOURCE, name).partition_by(SOURCE)
    orders = {partition[SOURCE][0]: infer_order(partition[name]) for partition in partitions}
    return overall_order, {
        source: source_order
        for source, source_order in orders.items()
        if source_order is not None and source_order != overall_order
    }


def _standardize_distinct(raw_values: pl.Series, standardizer: Standardizer) -> pl.Series:
    return map_distinct(raw_values, partial(standardize_values, standardizer=standardizer))


def _standardize_field(data: pl.DataFrame, select_override: OverrideSelector, field: Field) -> pl.Series:
    raw_values = (
        data[field.name] if field.name in data.columns else pl.Series(field.name, [None] * len(data), pl.String)
    )
    if not raw_values.count():
        return raw_values
    if override := select_override(field):
        return map_distinct(raw_values, override).rename(field.name)
    if field.semantic_type == "full_name":
        raw_values = move_family_name_last(raw_values)
    if field.semantic_type not in _DATE_TYPES:
        return _standardize_distinct(raw_values, STANDARDIZERS[field.semantic_type])
    result = _standardize_distinct(raw_values, partial(dates.standardize_date, day_first=field.day_first))
    for source, day_first in field.day_first_by_source.items() if SOURCE in data.columns else ():
        source_indices = (data[SOURCE] == source).arg_true()
        result = result.scatter(
            source_indices,
            _standardize_distinct(
                raw_values.gather(source_indices), partial(dates.standardize_date, day_first=day_first)
            ),
        )
    return result


def standardize_fields(
    data: pl.DataFrame,
    fields: tuple[Field, ...],
    executor: Executor,
    select_override: OverrideSelector = lambda field: None,
) -> pl.DataFrame:
    """Return a column for each field that is not ignored, preceded by the source column if `data` has one.

    A field that `data` lacks is all null.
    """
    active_fields = [field for field in fields if field.semantic_type != "ignore"]
    # Schedule the slowest types first, so that no core is still running one after the others finish.
    scheduled_fields = sorted(
        active_fields, key=lambda field: field.semantic_type not in ("street", "full_name", "phone")
    )
    columns_by_name = dict(
        zip(
            (field.name for field in scheduled_fields),
            executor(partial(_standardize_field, data, select_override), scheduled_fields),
            strict=True,
        )
    )
    columns = [columns_by_name[field.name] for field in active_fields]
    if SOURCE in data.columns or not columns:
        # A frame without columns would lose its row count.
        source = data[SOURCE] if SOURCE in data.columns else pl.Series(SOURCE, [None] * len(data), pl.String)
        columns.insert(0, source)
    return pl.DataFrame(columns)
