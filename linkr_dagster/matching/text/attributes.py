"""Extracts what a text states about an item: its attributes, numbers, model codes and words."""

from functools import cache

import polars as pl

from linkr_dagster.standardize.wordlists import load_canonical_forms, load_lines

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_WORD = r"[a-z0-9]+(?:'s)?"
_ROMAN_NUMERALS = {
    numeral: str(value)
    for value, numeral in enumerate(["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"], 1)
}
_PART_PATTERN = r"\b(?:part|pt|vol|volume|teil|band|tome|partie|parte|deel)\.? ?(?:[0-9]{1,3}|[ivx]{1,4})\b"
_MIN_CODE_LENGTH, _MAX_FRACTION_LENGTH, _MAX_TEXT_LENGTH = 4, 5, 400


@cache
def load_attribute_words() -> dict[str, str]:
    """Map each listed word to `attribute:value`."""
    return (
        {word: f"colour:{value}" for word, value in load_canonical_forms("colours").items()}
        | {word: f"size:{value}" for word, value in load_canonical_forms("sizes").items()}
        | {word: f"{name}:{words[0]}" for name, *words in load_lines("variant_words") for word in words}
    )


@cache
def _load_units() -> dict[str, tuple[str, float]]:
    return {unit: (name, float(factor)) for name, factor, *units in load_lines("units") for unit in units}


def extract_statements(text: pl.Series) -> pl.DataFrame:
    """Return a row of token lists for each standardized value of `text`.

    `attributes` are `attribute:value`, with quantities in their base unit. `numbers` has the quantities in that unit,
    and `all_numbers` has every reading of each number. `compact` is the text without spaces and punctuation.
    """
    quantity_pattern = rf"{_NUMBER}[ -]?(?:{'|'.join(_load_units())})\b"
    normalized, remainder, element = pl.col("normalized"), pl.col("remainder"), pl.element()
    unit = element.str.extract("([a-z]+)$")
    quantity_name = unit.replace_strict({unit: name for unit, (name, _) in _load_units().items()})
    amount = _format_number(
        element.str.extract(f"({_NUMBER})").cast(pl.Float64)
        * unit.replace_strict({unit: factor for unit, (_, factor) in _load_units().items()}, return_dtype=pl.Float64)
    )
    quantities = normalized.str.extract_all(quantity_pattern)
    parts = normalized.str.extract_all(_PART_PATTERN).list.eval(
        "part:" + element.str.extract(r"([0-9]+|\b[ivx]+)$").replace(_ROMAN_NUMERALS)
    )
    dimensions = normalized.str.extract_all(rf"{_NUMBER} ?[x*] ?{_NUMBER}").list.eval(
        "dimension:" + element.str.replace(" ?[x*] ?", "x")
    )
    fractions = normalized.str.extract_all(r"[0-9]+/[0-9]+").list.filter(
        element.str.len_bytes() <= _MAX_FRACTION_LENGTH
    )
    # A suffix such as C3 makes another edition of a part, as `pro` does of a phone.
    suffixes = remainder.str.extract_all(r" [a-z][0-9](?: |$)").list.eval("suffix:" + element.str.strip_chars())
    listed_words = remainder.str.extract_all(_WORD).list.eval(
        element.replace_strict(load_attribute_words(), default=None)
    )
    numbers = pl.concat_list(_extract_numbers(remainder), quantities.list.eval(amount))
    short_years = normalized.str.extract_all(r"\b(?:19|20)[0-9]{2}\b").list.eval(
        _format_number(element.str.tail(2).cast(pl.Float64))
    )
    codes = (
        remainder.str.replace_all(r"[-./]", "")
        .str.extract_all("[a-z0-9]*(?:[a-z][0-9]|[0-9][a-z])[a-z0-9]*")
        .list.filter(element.str.len_bytes() >= _MIN_CODE_LENGTH)
        .list.filter(~element.str.contains("^m?[0-9]+x[0-9x]*$"))
    )
    return (
        text.to_frame("text")
        .lazy()
        .with_columns(normalized=_normalize_notation(pl.col("text").fill_null("").str.head(_MAX_TEXT_LENGTH)))
        .with_columns(remainder=normalized.str.replace_all(quantity_pattern, " "))
        .select(
            attributes=pl.concat_list(
                quantities.list.eval(quantity_name + ":" + amount),
                parts,
                dimensions,
                fractions.list.eval("fraction:" + element),
                listed_words,
            ).list.drop_nulls(),
            numbers=numbers,
            all_numbers=pl.concat_list(
                numbers,
                short_years,
                _extract_numbers(normalized),
                pl.col("text").fill_null("").str.extract_all("[1-9][0-9]*"),
            ),
            codes=codes,
            editions=pl.concat_list(suffixes, listed_words.list.filter(element.str.starts_with("edition:"))).list.eval(
                element.str.extract(":(.*)")
            ),
            words=remainder.str.replace_all(r"'s\b", "s").str.extract_all("[a-z]+"),
            compact=normalized.str.replace_all("[^a-z0-9]+", ""),
        )
        .with_columns(all_words="words")
        .collect()
    )


def compact_identifiers(column: pl.Series) -> pl.Series:
    """Remove punctuation, leading zeros and a URL's host. A value without a digit from 1 to 9 is a placeholder."""
    compact = (
        column.str.replace(r"^https?://[^/]+|\.0$", "").str.replace_all("[^a-z0-9]+", "").str.strip_chars_start("0")
    )
    return compact.set(~compact.str.contains("[1-9]").fill_null(True), None)


def _normalize_notation(text: pl.Expr) -> pl.Expr:
    """Remove thousands separators, and write decimal commas, inch marks and extra-large sizes in one way."""
    return (
        text.str.replace_all(r"\b([1-9][0-9]{0,2}),([0-9]{3})\b", "${1}${2}")
        .str.replace_all("([0-9]),([0-9])", "${1}.${2}")
        .str.replace_all("([0-9]) ?(?:\"|'')", "${1} inch ")
        .str.replace_all(r"\b(?:extra|x)[ -](large|small)\b", "x${1}")
        .str.replace_all(r"\bxx[ -]large\b", "xxl")
        .str.replace_all(r"\b([te])[ -](shirt|mail)", "${1}${2}")
    )


def _extract_numbers(text: pl.Expr) -> pl.Expr:
    return text.str.extract_all(_NUMBER).list.eval(_format_number(pl.element().cast(pl.Float64)))


def _format_number(number: pl.Expr) -> pl.Expr:
    return number.round(4).cast(pl.String).str.strip_suffix(".0")
