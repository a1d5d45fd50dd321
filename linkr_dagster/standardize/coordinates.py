"""Standardization of latitudes and longitudes in decimal degrees."""

import polars as pl

_DEGREES = r"[-+]?[0-9]{1,3}\.[0-9]+"
COORDINATES_PATTERN = rf"^(?:point ?)?[(\[]?({_DEGREES})[,; ]+({_DEGREES})[)\]]?$"
# Units of the second decimal are about a kilometre, which cannot tell two places apart.
_PRECISE_DEGREES = r"\.[0-9]{3}"


def standardize_degrees(text: pl.Series) -> pl.Series:
    """Return decimal degrees with a decimal point, or null for any other value."""
    return text.str.replace(",", ".", literal=True).str.extract(f"^({_DEGREES}|[-+]?[0-9]{{1,3}})$")


def standardize_coordinates(text: pl.Series) -> pl.Series:
    """Return `latitude longitude`. Zeros and imprecise positions give null. WKT has the longitude first."""
    first, second = (text.str.extract(COORDINATES_PATTERN, group) for group in (1, 2))
    return join_degrees(first, second).zip_with(~text.str.starts_with("point"), join_degrees(second, first))


def join_degrees(latitudes: pl.Series, longitudes: pl.Series) -> pl.Series:
    """Return `latitude longitude`, or null for a position that is imprecise or zero."""
    joined = latitudes + " " + longitudes
    is_usable = joined.str.contains(_PRECISE_DEGREES) & joined.str.contains("[1-9]")
    return joined.set(~is_usable.fill_null(False), None)
