"""Given names, countries and regions, from Faker's locale providers and the word lists that supplement them.

Faker's generator methods return only random samples, so this module reads the providers' public class attributes.
Faker takes 40 ms to import, so it is imported on first use.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from itertools import chain

from linkr_dagster.standardize.wordlists import load_nickname_pairs, load_words

_NAME_LOCALES = (
    *("en_US", "en_GB", "en_IN", "de_DE", "de_AT", "fr_FR", "es_ES", "es_MX", "pt_BR", "pt_PT", "it_IT", "nl_NL"),
    *("nl_BE", "pl_PL", "cs_CZ", "hu_HU", "ro_RO", "sv_SE", "da_DK", "no_NO", "fi_FI", "tr_TR", "ru_RU"),
)
_COUNTRY_LOCALES = ("en", "de", "fr_FR", "es", "pt_BR", "it_IT", "nl_NL")
_REGION_ATTRIBUTES = {
    "en_US": ("states", "states_abbr"),
    "en_CA": ("provinces", "provinces_abbr"),
    "en_AU": ("states", "states_abbr"),
    "en_IN": ("states",),
    "de_DE": ("states",),
}
# Shorter names are also abbreviations, particles and codes.
_MIN_NAME_LENGTH = 4


def _read_terms(category: str, locale: str, attribute: str) -> set[str]:
    """Return the terms in `attribute` of a Faker provider, in lower-case ASCII."""
    from anyascii import anyascii

    terms: Iterable[str] = getattr(import_module(f"faker.providers.{category}.{locale}").Provider, attribute)
    return {(term if term.isascii() else anyascii(term)).lower() for term in terms}


def _remove_separators(terms: Iterable[str]) -> list[str]:
    return sorted({re.sub("[^a-z]+", "", term) for term in terms})


@cache
def load_countries() -> list[str]:
    """Return country names and frequent country codes, without spaces or punctuation."""
    names = (_read_terms("address", locale, "countries") for locale in _COUNTRY_LOCALES)
    return _remove_separators(chain(load_words("countries"), *names))


@cache
def load_regions() -> list[str]:
    """Return the names and abbreviations of states and provinces, without spaces or punctuation."""
    return _remove_separators(
        term
        for locale, attributes in _REGION_ATTRIBUTES.items()
        for attribute in attributes
        for term in _read_terms("address", locale, attribute)
    )


@cache
def _count_locales(attribute: str) -> Counter[str]:
    """Return, for each name, the number of locales whose person provider has it in `attribute`."""
    return Counter(chain.from_iterable(_read_terms("person", locale, attribute) for locale in _NAME_LOCALES))


@cache
def _load_library_given_names() -> frozenset[str]:
    return frozenset(name for name in _count_locales("first_names") if len(name) >= _MIN_NAME_LENGTH and name.isalpha())


def load_all_given_names() -> frozenset[str]:
    """Return every listed given name, including those that are also family names, English words or cities."""
    return _load_library_given_names().union(
        load_words("given_names"), load_words("lookalike_names"), *load_nickname_pairs()
    )


@cache
def load_given_names() -> list[str]:
    """Return the given names that are evidence for a column's type or for the order of a name's parts."""
    given_counts, family_counts = _count_locales("first_names"), _count_locales("last_names")
    names = {name for name in _load_library_given_names() if given_counts[name] > family_counts[name]}
    frequent_words = _read_terms("lorem", "en_US", "word_list")
    names.difference_update(frequent_words, load_words("cities"), load_countries(), load_regions())
    return sorted(names.union(load_words("given_names"), *load_nickname_pairs()).difference(load_words("family_names")))
