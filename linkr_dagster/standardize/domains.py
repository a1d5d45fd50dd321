"""Domains: named standardization functions. The result for a value does not depend on the other values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.registries import DOMAINS, FunctionError, wrap_user_function
from linkr_dagster.standardize import dates
from linkr_dagster.standardize import values as standardizers
from linkr_dagster.standardize.dictionaries import apply_dictionaries, collapse_whitespace
from linkr_dagster.standardize.wordlists import load_words

Domain = Callable[[pl.Series], pl.Series]


def apply_domains(
    values: pl.Series, names: Sequence[str], domains: Mapping[str, DomainConfig], dictionaries: Mapping[str, Dictionary]
) -> pl.Series:
    """Apply the domains in `names` in order. Empty or whitespace-only input and output become null."""
    steps = [_resolve_domain(name, domains, dictionaries, ()) for name in names]
    text = values.cast(pl.String)
    return (
        standardizers.map_distinct(text, partial(_apply_steps, steps)) if steps else _replace_empty_with_null(text)
    ).rename(values.name)


def register_domain(name: str, function: Callable[[str], str | None]) -> None:
    """Register the scalar `function` as a domain. It is called once per distinct value, and never with null."""

    def call_and_validate(value: str) -> str | None:
        result: object = function(value)
        if result is None or isinstance(result, str):
            return result
        raise TypeError(f"it must return text or None, not {type(result).__name__}")

    guarded_function = wrap_user_function("domain", name, call_and_validate)

    def apply_domain(text: pl.Series) -> pl.Series:
        distinct_values = text.drop_nulls().unique(maintain_order=True)
        results = pl.Series([guarded_function(value) for value in distinct_values], dtype=pl.String)
        return (
            text.replace_strict(distinct_values, results, default=None, return_dtype=pl.String)
            if len(distinct_values)
            else text
        )

    DOMAINS.add_entry(name, apply_domain, is_user_defined=True)


def _replace_empty_with_null(text: pl.Series) -> pl.Series:
    is_empty = text.str.strip_chars_start() == ""
    return text.set(is_empty, None) if is_empty.any() else text


def _apply_steps(steps: Sequence[Domain], raw_values: pl.Series) -> pl.Series:
    text = _replace_empty_with_null(raw_values)
    for step in steps:
        try:
            text = _replace_empty_with_null(step(text))
        except FunctionError as error:
            # The record is looked up by its raw value, which earlier steps may have changed.
            error.values = tuple(raw_values.filter(text.is_in(error.values)).head(1))
            raise
    return text


def _resolve_domain(
    name: str, domains: Mapping[str, DomainConfig], dictionaries: Mapping[str, Dictionary], ancestors: tuple[str, ...]
) -> Domain:
    if name in ancestors:
        raise LinkrError(
            t"the domain {name!r} is its own base: {' -> '.join((*ancestors[ancestors.index(name) :], name))}."
        )
    if name not in domains:
        try:
            return DOMAINS[name]
        except LinkrError:
            raise LinkrError(describe_unknown_name("domain", name, [*domains, *DOMAINS.list_names()])) from None
    config = domains[name]
    for dictionary_name in config.dictionaries:
        if dictionary_name not in dictionaries:
            raise LinkrError(
                t"the domain {name!r}: {describe_unknown_name('dictionary', dictionary_name, dictionaries)}"
            )
    steps = [_resolve_domain(base, domains, dictionaries, (*ancestors, name)) for base in config.base]
    steps.append(partial(_apply_edits, config))
    active_dictionaries = [config, *(dictionaries[dictionary_name] for dictionary_name in config.dictionaries)]
    if any(dictionary.stop_words or dictionary.synonyms for dictionary in active_dictionaries):
        # A dictionary entry must also match in the base domain's form: `address` turns `street` into `st`.
        base_domains = [_BUILT_IN[base] for base in config.base if base in _BUILT_IN and base not in domains]
        steps += [] if config.base else [_BUILT_IN["text"]]
        steps.append(
            partial(
                apply_dictionaries,
                dictionaries=active_dictionaries,
                normalizers=[_BUILT_IN["text"], partial(_apply_steps, base_domains)],
            )
        )
    return partial(_apply_steps, steps)


def _apply_edits(config: DomainConfig, text: pl.Series) -> pl.Series:
    for old, new in config.replace.items():
        text = text.str.replace_many([old], [new]) if old else text
    for pattern, new in config.patterns.items():
        text = text.str.replace_all(pattern, new)
    return text.str.replace_many(list(config.ignore), [""]) if config.ignore else text


def _standardize_birth_date(text: pl.Series, day_first: bool | None = None) -> pl.Series:
    """Standardize as a date, then replace placeholder dates with null."""
    standardized = dates.standardize_date(text, day_first)
    return standardized.set(standardized.is_in(load_words("blank_dates")), None)


def _wrap_with_folding(standardizer: standardizers.Standardizer) -> Domain:
    return lambda text: standardizer(standardizers.fold_latin(text))


_DAY_FIRST_BY_SUFFIX = {"": None, "_day_first": True, "_month_first": False}
_BUILT_IN: dict[str, Domain] = {
    "person_name": _wrap_with_folding(standardizers.normalize_full_name),
    "organisation_name": _wrap_with_folding(standardizers.standardize_organisation),
    "address": _wrap_with_folding(standardizers.standardize_address),
    **{
        f"birth_date{suffix}": _wrap_with_folding(partial(_standardize_birth_date, day_first=day_first))
        for suffix, day_first in _DAY_FIRST_BY_SUFFIX.items()
    },
    **{
        f"date{suffix}": _wrap_with_folding(partial(dates.standardize_date, day_first=day_first))
        for suffix, day_first in _DAY_FIRST_BY_SUFFIX.items()
    },
    "postal_code": _wrap_with_folding(standardizers.standardize_postcode),
    "email": _wrap_with_folding(standardizers.standardize_email),
    "phone": _wrap_with_folding(standardizers.standardize_phone),
    "identity_number": _wrap_with_folding(standardizers.standardize_code),
    "text": _wrap_with_folding(standardizers.standardize_words),
    "trim": collapse_whitespace,
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "title": lambda text: text.str.to_titlecase(),
    "digits": _wrap_with_folding(lambda text: text.str.replace_all("[^0-9]+", "")),
    "sorted_words": lambda text: collapse_whitespace(text).str.split(" ").list.sort().list.join(" "),
}
for _name, _domain in _BUILT_IN.items():
    DOMAINS.add_entry(_name, _domain)
