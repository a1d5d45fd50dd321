"""The patterns of values. A value's *shape* has one symbol for each character, and every pattern follows from it."""

import re
import string
from itertools import groupby

import polars as pl

# A shape holds no other ASCII letter than these. Digits are 9, and any other character stands for itself.
_UPPERCASE, _LOWERCASE, _OTHER_LETTER, _UPPERCASE_RUN, _TRUNCATED, _NAMED = "AauBZN"
_SYMBOLS = bytes.maketrans(
    (string.ascii_uppercase + string.ascii_lowercase + string.digits).encode(),
    (_UPPERCASE * 26 + _LOWERCASE * 26 + "9" * 10).encode(),
)
# Longer shapes are truncated: free text has as many patterns as values, so the rest is uninformative.
MAX_SHAPE_LENGTH = 80
_REGEX_BY_SYMBOL = {
    _UPPERCASE: "[A-Z]",
    _UPPERCASE_RUN: "[A-Z]+",
    _LOWERCASE: "[a-z]+",
    _OTHER_LETTER: r"[\p{L}\p{M}]+",
    "9": "[0-9]",
    _TRUNCATED: "(?s:.+)",
    " ": " ",
    "-": "-",
    "\n": r"\n",
    "\r": r"\r",
    "\t": r"\t",
}
_NAMED_PATTERNS = {
    "email": "^[a9._%+'-]+@[a9-]+(?:[.][a9-]+)+$",
    "date": "^(?:9{4}[-/.]99?[-/.]99?|99?[-/.]99?[-/.]9{4})$",
    "date and time": "^9{4}-99-99[ a]99:99[-+:.9a]*$",
    "decimal number": "^[-+]?9+[.]9+$",
}
_YEAR_LAST_SHAPE = "^99?[-/.]99?[-/.]9{1,4}(?:,?[ A]99?:99[-+:.9aA ]*)?$"
# Sort codes and version numbers have the shape of a date with a two-digit year, but many are not valid as one.
_MIN_VALID_DATE_SHARE = 0.9
_SYMBOL_NAMES = {
    _LOWERCASE: "letters",
    "9": "digits",
    _TRUNCATED: "and more",
    " ": "space",
    "\u00a0": "no-break space",
    "\t": "tab",
    "\n": "line break",
    "\r": "carriage return",
    "-": "hyphen",
    ".": "dot",
    ",": "comma",
    "'": "apostrophe",
    '"': "quote",
    "/": "slash",
    "_": "underscore",
    ":": "colon",
    ";": "semicolon",
    "+": "plus",
    "@": "at sign",
    "(": "opening bracket",
    ")": "closing bracket",
}


def compute_shapes(values: pl.Series) -> pl.Series:
    """Return the shape of each of `values`, which must have no nulls.

    One `bytes.translate` call on the Arrow buffer is many times faster than string replacement.
    """
    import pyarrow as pa

    text = values.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, data = text.buffers()
    translated = pa.py_buffer(data.to_pybytes().translate(_SYMBOLS))
    return pl.Series("shape", pa.LargeStringArray.from_buffers(len(text), offsets, translated, offset=text.offset))


def classify_date_orders(values: pl.Series, shapes: pl.Series) -> pl.Series:
    """Return the pattern name of each of `values` that is a date with its year last, and null for the others.

    A date that is valid in both orders takes the order of the column's other dates, if those agree on one.
    """
    names = pl.repeat(None, len(values), dtype=pl.String, eager=True).alias("date_order")
    date_indices = shapes.str.contains(_YEAR_LAST_SHAPE).arg_true()
    if date_indices.is_empty():
        return names
    pattern = r"^(?<first>\d+).(?<second>\d+).(?<year>\d+)(?<time>.)?"
    components = values.gather(date_indices).str.extract_groups(pattern).struct.unnest()
    first, second = (components[name].cast(pl.Int8) for name in ("first", "second"))
    can_be_day_first = first.is_between(1, 31) & second.is_between(1, 12)
    can_be_month_first = first.is_between(1, 12) & second.is_between(1, 31)
    year_length = components["year"].str.len_bytes()
    is_valid = (can_be_day_first | can_be_month_first) & year_length.is_in([2, 4])
    if is_valid.sum() < _MIN_VALID_DATE_SHARE * len(is_valid):
        is_valid &= year_length == 4
    can_be_day_first, can_be_month_first = can_be_day_first & is_valid, can_be_month_first & is_valid
    has_time = components["time"].is_not_null()
    masks = {
        "day first": can_be_day_first & ~can_be_month_first,
        "month first": can_be_month_first & ~can_be_day_first,
    }
    observed_names = [name for name, mask in masks.items() if mask.any()]
    ambiguous_name = observed_names[0] if len(observed_names) == 1 else "day or month first"
    for name, mask in (*masks.items(), (ambiguous_name, can_be_day_first & can_be_month_first)):
        names = names.scatter(date_indices.filter(mask & ~has_time), f"date, {name}")
        names = names.scatter(date_indices.filter(mask & has_time), f"date and time, {name}")
    return names


def compute_pattern_keys(shape: pl.Series, date_order: pl.Series) -> dict[str, pl.Series]:
    """For each view, a key that shapes share when they have the same pattern in it. `date_order` overrides a name."""
    column = pl.first()
    truncated = (
        pl.when(column.str.len_chars() > MAX_SHAPE_LENGTH)
        .then(column.str.head(MAX_SHAPE_LENGTH) + _TRUNCATED)
        .otherwise(column)
    )
    cased = shape.to_frame().select(truncated).to_series().str.replace_all(r"[[\p{L}\p{M}]--[:ascii:]]", _OTHER_LETTER)
    caseless = cased.str.replace_many([_UPPERCASE, _OTHER_LETTER], [_LOWERCASE, _LOWERCASE])
    named_pattern = pl.coalesce(
        pl.lit(_NAMED + date_order),
        *(
            pl.when(column.str.contains(pattern)).then(pl.lit(_NAMED + name))
            for name, pattern in _NAMED_PATTERNS.items()
        ),
    )
    name_keys = caseless.to_frame().select(
        name=named_pattern.fill_null(column.str.replace_all("(a)a+|(9)9+|( ) +", "$1$2$3")),
        lengths=pl.format("{} ({})", named_pattern, column.str.len_chars()).fill_null(column),
    )
    regex = cased.str.replace_all("[Aa]*u[Aau]*", _OTHER_LETTER).str.replace_all("AA+", _UPPERCASE_RUN)
    return {
        "regex": regex.str.replace_all("aa+", _LOWERCASE),
        "name": name_keys["name"],
        "lengths": name_keys["lengths"],
    }


def format_pattern(view: str, key: str) -> str:
    """Format a `key` from `compute_pattern_keys` for display."""
    if key.startswith(_NAMED):
        return key[1:]
    runs = [(symbol, len(list(run))) for symbol, run in groupby(key)]
    if view == "regex":
        return "".join(
            (_REGEX_BY_SYMBOL.get(symbol) or re.escape(symbol)) + (f"{{{run_length}}}" if run_length > 1 else "")
            for symbol, run_length in runs
        )
    return ", ".join(
        _describe_symbol(symbol)
        + (f" ({run_length})" if run_length > 1 or (view == "lengths" and symbol in "a9") else "")
        for symbol, run_length in runs
    )


def _describe_symbol(symbol: str) -> str:
    return _SYMBOL_NAMES.get(symbol) or (symbol if symbol.isprintable() else f"U+{ord(symbol):04X}")
