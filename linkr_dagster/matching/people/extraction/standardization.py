"""The standardized columns of a table of people. A cell with several emails or phones keeps them all."""

from collections.abc import Callable
from functools import partial

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.executors import Executor
from linkr_dagster.standardize import fields, person_names, values
from linkr_dagster.standardize.fields import Field

VALUE_SEPARATOR = " "
MAX_VALUES_PER_CELL = 4
_EMAIL = r"[^\s@;,:<>|/\"'()]+(?:'[^\s@;,:<>|/\"']+)*@[a-z0-9.-]*[a-z0-9]"
# Two numbers have at least 14 digits, and something between them that no single number holds.
_SEVERAL_PHONES = r"(?:[0-9][^0-9]*){7}(?:[;,|:\n/&]|\b(?:or|ou|oder)\b)(?:[^0-9]*[0-9]){7}"
_PHONE_SEPARATOR = r"[;,|:\n&]|\b(?:or|ou|oder)\b"


def standardize_people(data: pl.DataFrame, table_fields: tuple[Field, ...], executor: Executor) -> pl.DataFrame:
    return fields.standardize_fields(data, table_fields, executor, _select_standardizer)


def _select_standardizer(field: Field) -> Callable[[pl.Series], pl.Series] | None:
    if field.semantic_type == "full_name":
        return partial(person_names.standardize_full_name, family_name_first=field.family_name_first)
    if field.semantic_type == "sex":
        return partial(values.standardize_values, standardizer=partial(_standardize_sex, m_is_female=field.m_is_female))
    return _STANDARDIZERS.get(field.semantic_type)


def _standardize_sex(text: pl.Series, m_is_female: bool) -> pl.Series:
    """Keep `m`, `f` and numeric codes. An answer such as `other` or `prefer not to say` contradicts nothing."""
    return values.standardize_sex(text.replace("m", "f") if m_is_female else text).str.extract("^([mf012])$")


def _standardize_identity_numbers(text: pl.Series) -> pl.Series:
    """Spreadsheets drop leading zeros. A word such as `pending` is no number."""
    codes = values.rewrite_matching(
        values.standardize_code(text), "^0+[1-9].{4}", lambda padded: padded.str.strip_chars_start("0")
    )
    return codes.set(~codes.str.contains("[0-9]").fill_null(True), None)


def _standardize_emails(text: pl.Series) -> pl.Series:
    def normalize_cells(cells: pl.Series) -> pl.Series:
        has_stray_space = cells.str.contains("^[^@<:]* [^@<:]*@[^@]*$|^[^@]*@[^@(]* [^@(]*$")
        cells = cells.str.replace_all(" ", "", literal=True).zip_with(has_stray_space, cells)
        # Mail to `name+tag` reaches `name`.
        cells = cells.str.replace_all(r"\+[^@\s]*@", "@").str.replace_all("@googlemail.", "@gmail.", literal=True)
        return _join_values(cells.str.extract_all(_EMAIL)).replace("", None).fill_null(values.standardize_email(cells))

    return values.rewrite_matching(text, "[^-a-z0-9._@]|@googlemail", normalize_cells)


def _standardize_phones(text: pl.Series) -> pl.Series:
    def standardize_several(cells: pl.Series) -> pl.Series:
        # A slash also follows an area code, so it separates only after a whole number.
        cells = cells.str.replace_all(r"((?:[0-9][-. ()]*){7})/", "${1};").str.replace_all(_PHONE_SEPARATOR, ";")
        parts = cells.str.split(";").list.head(4 * MAX_VALUES_PER_CELL).to_frame("number").with_row_index()
        parts = parts.explode("number")
        numbers = parts.with_columns(values.standardize_phone(parts["number"]).alias("number"))
        is_whole = pl.col("number").str.len_bytes() >= 7
        return _join_values(
            numbers.group_by("index", maintain_order=True).agg(pl.col("number").filter(is_whole))["number"]
        )

    indexes = (text.str.len_bytes() > 14).arg_true()
    indexes = indexes.filter(text.gather(indexes).str.contains(_SEVERAL_PHONES))
    phones = values.standardize_phone(text)
    return phones.scatter(indexes, standardize_several(text.gather(indexes))) if len(indexes) else phones


def _standardize_context(text: pl.Series) -> pl.Series:
    """A relative's phone or email is compared as such, and anything else as an organisation's name."""
    is_phone = text.str.contains(r"^[^a-z]*(?:[0-9][^a-z0-9]*){7}$").fill_null(False)
    names = values.standardize_code(values.standardize_organisation(text))
    return values.standardize_phone(text).zip_with(is_phone, names) if is_phone.any() else names


def _join_values(value_lists: pl.Series) -> pl.Series:
    return value_lists.list.unique(maintain_order=True).list.head(MAX_VALUES_PER_CELL).list.join(VALUE_SEPARATOR)


_STANDARDIZERS: dict[SemanticType, Callable[[pl.Series], pl.Series]] = {
    "given_name": person_names.standardize_given_name,
    "family_name": person_names.standardize_family_name,
    "salutation": person_names.standardize_salutation,
    "email": partial(values.standardize_values, standardizer=_standardize_emails),
    "phone": partial(values.standardize_values, standardizer=_standardize_phones),
    "identity_number": partial(values.standardize_values, standardizer=_standardize_identity_numbers),
    "context": partial(values.standardize_values, standardizer=_standardize_context),
}
