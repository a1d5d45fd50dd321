"""The parts of a standardized address. Each value's part depends on that value alone."""

import polars as pl

from linkr_dagster.standardize.sampling import sample_values
from linkr_dagster.standardize.wordlists import build_word_pattern

_POSTCODE = "[ ,]([0-9]{4,6}|[a-z]{1,2}[0-9][a-z0-9]? ?[0-9][a-z]{2}|[a-z][0-9][a-z] ?[0-9][a-z][0-9])(?:[ ,]|$)"
_STREET_TYPE = build_word_pattern("street_types")
_HOUSE_NUMBER = "[0-9]{1,4}[a-z]?"
_STREET = (
    f"^(?:[^,]{{0,12}}[0-9][a-z]?, )?(?:[^,]*?[a-z0-9]{{2}} {_STREET_TYPE}\\b(?: {_HOUSE_NUMBER}(?:,|$))?"
    f"|[^,]+(?:, (?:[a-z]{{1,2}} )?{_HOUSE_NUMBER}(?:,|$))?)"
)
# A building or a flat, named before a numbered street.
_BUILDING = f"^(?:.*, |[a-z ]+ )([0-9]+[a-z]? (?:[a-z0-9]+ ){{1,3}}{_STREET_TYPE}\\b)"
_UNIT = r"\b(?:apt|apto|appt|ap|kv) (?:no |number )?([a-z0-9]+)"
# "12 Elm St 9B": the street has its house number already.
_TRAILING_UNIT = f"^([0-9].* {_STREET_TYPE}),? ([0-9]+[a-z]?)$"
_IRREGULAR = ",|(?:^| )(?:ap|kv)|[0-9][a-z]?$"
_SAMPLE_SIZE = 500


def extract_street_and_unit(addresses: pl.Series, is_full_address: bool) -> tuple[pl.Series, pl.Series]:
    """Return the street, as its house number and then its name, and the unit."""
    streets = addresses.str.replace(_BUILDING, "${1}").str.extract(_STREET, 0) if is_full_address else addresses
    units = addresses.clear(len(addresses))
    # Most values are a house number and a name already, and one search finds the others.
    indexes = (
        addresses.str.contains(_IRREGULAR).arg_true() if not is_full_address else addresses.is_not_null().arg_true()
    )
    if not len(indexes):
        return streets, units
    irregular = addresses.gather(indexes)
    units.scatter(indexes, irregular.str.extract(_UNIT).fill_null(irregular.str.extract(_TRAILING_UNIT, 2)))
    bare = streets.gather(indexes).str.replace(_TRAILING_UNIT, "${1}").str.replace_all(_UNIT, "")
    bare = (
        bare.str.replace_all("[ ,]+", " ").str.strip_chars().str.replace(f"^([^0-9]+) ({_HOUSE_NUMBER})$", "${2} ${1}")
    )
    return streets.clone().scatter(indexes, _null_empty(bare)), units


def extract_postcode(addresses: pl.Series) -> pl.Series:
    return _strip_street(addresses).str.extract(_POSTCODE).str.replace(" ", "", literal=True)


def extract_city(addresses: pl.Series) -> pl.Series:
    locality = _strip_street(addresses).str.replace(_POSTCODE, " ").str.replace_all("[ ,]+", " ").str.strip_chars()
    # Without a state's code, the city agrees with one in a column of its own.
    return _null_empty(locality.str.replace(" [a-z]{2}$", ""))


def has_full_addresses(column: pl.Series) -> bool:
    """Whether the values of `column` go on past the street, to a city or a postcode."""
    sample = sample_values(column, _SAMPLE_SIZE)
    has_postcode = extract_postcode(sample).is_not_null()
    has_city = extract_city(sample).str.contains("[a-z]{4}").fill_null(False)
    # A few words after a street's type may be no more than a building's name.
    return (has_postcode | has_city).sum() > 0.5 * len(sample) or (has_postcode & has_city).sum() > 0.05 * len(sample)


def _strip_street(addresses: pl.Series) -> pl.Series:
    return " " + addresses.str.replace(_BUILDING, "${1}").str.replace(_STREET, "").str.replace(_UNIT, "")


def _null_empty(values: pl.Series) -> pl.Series:
    return values.set(values == "", None)
