"""The rule that tells a mixed table's organisations from its people, and its inference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import polars as pl

from linkr_dagster.config.base import stored_as
from linkr_dagster.config.schemas import PREFIX
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.organisations import has_legal_form
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.values import fold_to_ascii
from linkr_dagster.standardize.vocabularies import load_given_names
from linkr_dagster.standardize.wordlists import build_word_pattern

# In the standardized table: each row's kind, and the prefix of the columns that the organisations' scorer reads.
IS_ORGANISATION = f"{PREFIX}is_organisation"
ORGANISATION_PREFIX = f"{PREFIX}organisation:"

_SAMPLE_SIZE = 5000
# Fewer rows cannot train a scorer of their own. The people's scorer then matches organisations by name.
_MIN_ROW_COUNT, _MIN_ROW_SHARE = 50, 0.03
# A column is exclusive to a kind if it is filled in at least and at most these shares of the two kinds' rows.
_MIN_OWN_SHARE, _MAX_OTHER_SHARE = 0.2, 0.02
_MAX_DEFAULT_ERROR_RATE = 0.4
_MAX_FLAG_CARDINALITY = 4
_PERSONAL_TYPES = ("given_name", "family_name", "birth_date", "sex")


@dataclass(frozen=True)
class RoutingRule:
    """A row's kind depends only on that row, so that incremental runs equal a rebuild."""

    # The columns that hold names of either kind.
    name_columns: Annotated[tuple[str, ...], stored_as("name_columns")]
    # The columns in which a value marks a person, or an organisation.
    person_columns: Annotated[tuple[str, ...], stored_as("person_columns")]
    organisation_columns: Annotated[tuple[str, ...], stored_as("organisation_columns")]
    # A column such as `Is a Company`, with its value for organisations and its value for people.
    flag: Annotated[tuple[str, str, str] | None, stored_as("flag")] = None
    # The kind of a row in which nothing marks either kind.
    is_organisation_by_default: Annotated[bool, stored_as("is_organisation_by_default")] = False

    @property
    def deciding_columns(self) -> tuple[str, ...]:
        return self.flag[:1] if self.flag else tuple(dict.fromkeys((*self.name_columns, *self.organisation_columns)))

    def is_organisation(self, data: pl.DataFrame) -> pl.Series:
        """A flag takes precedence over a legal form, and that over the columns that a row fills."""
        names = _fold_names(data, self.name_columns)
        has_trade_word = names.str.contains(rf"\b{build_word_pattern('not_in_names')}\b").fill_null(False)
        is_organisation = _has_organisation_marker(names) | (
            ~_has_any_value(data, self.person_columns)
            & (
                _has_any_value(data, self.organisation_columns)
                | ((has_trade_word | self.is_organisation_by_default) & ~_is_person_name(names))
            )
        )
        if self.flag:
            column, organisation_value, person_value = self.flag
            is_organisation = (is_organisation | data[column].eq_missing(organisation_value)) & data[column].ne_missing(
                person_value
            )
        return is_organisation.alias(IS_ORGANISATION)


def infer_routing_rule(data: pl.DataFrame, fields: Sequence[Field]) -> RoutingRule | None:
    """Return None unless `data` has many rows of each kind. `fields` have the people's semantic types."""

    def list_columns(*semantic_types: str) -> tuple[str, ...]:
        return tuple(field.name for field in fields if field.semantic_type in semantic_types)

    sample = data[sample_positions(len(data), _SAMPLE_SIZE)]
    name_columns, personal_columns = list_columns("full_name"), list_columns(*_PERSONAL_TYPES)
    names = _fold_names(sample, name_columns)
    has_personal_value = _has_any_value(sample, personal_columns)
    # The rows whose kind is certain show which other columns tell the kinds apart.
    company_names = _fold_names(sample, list_columns("organisation_name", "context"))
    is_organisation = _has_organisation_marker(names.fill_null(company_names)) & ~has_personal_value
    is_person = ((has_personal_value & names.is_null()) | _is_person_name(names)) & ~_has_organisation_marker(names)
    if min(is_organisation.sum(), is_person.sum()) < max(_MIN_ROW_COUNT, _MIN_ROW_SHARE * len(sample)):
        return None
    organisations, people = sample.filter(is_organisation), sample.filter(is_person)
    columns = [field.name for field in fields]
    rule = RoutingRule(
        name_columns,
        tuple(name for name in columns if name in personal_columns or _is_exclusive(people[name], organisations[name])),
        tuple(name for name in columns if _is_exclusive(organisations[name], people[name])),
        next(filter(None, (_infer_flag(organisations[name], people[name]) for name in columns)), None),
    )
    # Otherwise the rows are contacts without a name, who have an employer as the others do.
    if rule.is_organisation(organisations).sum() <= 0.8 * len(organisations):
        return None
    unmarked_rows = sample.filter(~rule.is_organisation(sample) & ~is_person)
    return replace(
        rule, is_organisation_by_default=_are_mostly_organisations(unmarked_rows, people, rule.person_columns)
    )


def _are_mostly_organisations(unmarked_rows: pl.DataFrame, people: pl.DataFrame, person_columns: Sequence[str]) -> bool:
    """Whether people with unlisted names explain few of the `unmarked_rows` that fill none of `person_columns`."""
    if not (filled_share := int(_has_any_value(people, person_columns).sum()) / len(people)):
        return False
    filled_count = int(_has_any_value(unmarked_rows, person_columns).sum())
    expected_person_count = filled_count * (1 - filled_share) / filled_share
    return expected_person_count < _MAX_DEFAULT_ERROR_RATE * (len(unmarked_rows) - filled_count)


def _is_exclusive(own_values: pl.Series, other_values: pl.Series) -> bool:
    return own_values.count() >= _MIN_OWN_SHARE * len(own_values) and other_values.count() <= _MAX_OTHER_SHARE * len(
        other_values
    )


def _infer_flag(organisation_values: pl.Series, person_values: pl.Series) -> tuple[str, str, str] | None:
    if pl.concat([organisation_values, person_values]).n_unique() > _MAX_FLAG_CARDINALITY:
        return None
    modes = [values.drop_nulls().mode().sort().first() for values in (organisation_values, person_values)]
    is_flag = (
        None not in modes
        and modes[0] != modes[1]
        and all(
            (values == mode).sum() >= 0.9 * len(values)
            for values, mode in zip((organisation_values, person_values), modes, strict=True)
        )
    )
    return (organisation_values.name, str(modes[0]), str(modes[1])) if is_flag else None


def _fold_names(data: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    names = pl.repeat(None, len(data), dtype=pl.String, eager=True)
    for column in columns:
        names = names.fill_null(data[column])
    return fold_to_ascii(names)


def _has_any_value(data: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    has_value = pl.repeat(False, len(data), eager=True)
    for column in columns:
        has_value |= data[column].is_not_null()
    return has_value


def _has_organisation_marker(names: pl.Series) -> pl.Series:
    """Short legal forms are also family names, as in `Maria Sa`, so they do not count after a lone given name."""
    has_word = names.str.contains(rf" {build_word_pattern('organisation_words')}\b")
    is_two_word_name = names.str.extract("^([a-z]+) [a-z]+$").is_in(load_given_names()).fill_null(False)
    return (has_word | (has_legal_form(names) & ~is_two_word_name)).fill_null(False)


def _is_person_name(names: pl.Series) -> pl.Series:
    first_word, last_word = (names.str.extract(pattern) for pattern in ("^([a-z]+)(?: [a-z.-]+){1,2}$", ", ([a-z]+)$"))
    return first_word.fill_null(last_word).is_in(load_given_names()).fill_null(False)
