"""Standardization of the locations of organisations. All functions take text from `fold_to_ascii`."""

from functools import cache

import polars as pl

from linkr_dagster.standardize.values import (
    rewrite_matching,
    standardize_address,
    standardize_code,
    standardize_locality,
)
from linkr_dagster.standardize.wordlists import load_canonical_forms

PO_BOX = "pobox"
_PO_BOX_PATTERN = (
    "^(?:g?p ?o ?box|post office box|box|pob|postfach|pf|postbus|postboks|b ?p|cs|boite postale|case postale"
    "|apartado(?: de correos| postal)?|apdo|casella postale|caixa postal|locked bag) ?([0-9])"
)
# A postcode after the street would conflict with a unit number in another record.
_POSTCODE_PATTERN = r"^([^ ]+ [^ ]+.*?) [0-9]{5,6}(?: [0-9]{4})?\b"


def reduce_umlauts(text: pl.Series) -> pl.Series:
    """Make Mueller equal to Muller, the other ASCII spelling of Müller."""
    return text.str.replace_many({"ae": "a", "oe": "o", "ue": "u"})


def standardize_business_street(text: pl.Series) -> pl.Series:
    """Like `standardize_address`, with one spelling for post office boxes and for street types in other languages."""
    street = rewrite_matching(
        standardize_address(text),
        _PO_BOX_PATTERN,
        lambda matched: matched.str.replace(_PO_BOX_PATTERN, f"{PO_BOX} ${{1}}"),
    )
    street = rewrite_matching(street, " .* [0-9]{5}", lambda matched: matched.str.replace(_POSTCODE_PATTERN, "${1}"))
    replacements = {f" {word} ": f" {preferred} " for word, preferred in load_canonical_forms("street_words").items()}
    return rewrite_matching(
        street,
        "^[^0-9]|(?: bd| rte| chem) ",
        lambda matched: (
            (" " + matched.str.replace("^c ", "calle ").str.replace(" (?:no?|nr|num) ([0-9])", " ${1}") + " ")
            .str.replace_many(replacements)
            .str.strip_chars()
        ),
    )


def standardize_city(text: pl.Series) -> pl.Series:
    """Use the local name, without a postal district or a river: `Frankfurt am Main` becomes `frankfurt`."""
    qualifier = " (?:(?:am|an der|im|ob der|upon|cedex)(?: .*)?|[0-9].*)$"
    city = rewrite_matching(standardize_locality(text), qualifier, lambda matched: matched.str.replace(qualifier, ""))
    local_names = load_canonical_forms("city_names")
    return reduce_umlauts(city).replace(
        {name.replace("_", " "): local_name.replace("_", " ") for name, local_name in local_names.items()}
    )


@cache
def _load_country_codes() -> dict[str, str]:
    from faker.providers.date_time import Provider

    codes = {"uk": "gb", "greatbritain": "gb", "unitedstatesofamerica": "us"}
    for country in Provider.countries:
        for spelling in (country.name, country.alpha_2_code, country.alpha_3_code):
            codes["".join(filter(str.isalpha, spelling.lower()))] = country.alpha_2_code.lower()
    return codes


def standardize_country(text: pl.Series) -> pl.Series:
    """Return the ISO 3166 code for a code or an English name. Other spellings give null, so they never conflict."""
    return standardize_code(text).replace_strict(_load_country_codes(), default=None, return_dtype=pl.String)
