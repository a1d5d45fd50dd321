"""Proposing a file's id column.

An id column is left out of matching, and a later file overwrites the records that have its ids. A wrong proposal is
therefore worse than none.
"""

import re
from collections.abc import Sequence

import polars as pl

from linkr_dagster.matching.columns.headers import parse_header
from linkr_dagster.standardize.inference import infer_header_type, infer_semantic_types, normalize_header
from linkr_dagster.standardize.sampling import sample_values

_SAMPLE_SIZE = 600
# Fewer values can form a sequence, or share a prefix, by chance.
_MIN_PATTERN_ROW_COUNT = 5
_KEY_TERM = "(?:id|identifier|key|uu?id|guid|pk)"
_PLAIN_ID_HEADER = re.compile(f"(?:(?:rec|record|row|unique|primary)_?)?{_KEY_TERM}")
_OWNER_ID_HEADER = re.compile(
    "(?:account|customer|cust|client|contact|member|patient|person|user|employee|student|vendor|supplier|company"
    f"|business|org|organi[sz]ation|product|lead|kunden|klant|mitglieds)_?(?:{_KEY_TERM}|no|nr|num|number|nummer|ref)"
)
# A row's position changes in the next export, and a product's barcode is evidence for matching.
_EXCLUDED_HEADER = re.compile(
    "(?:^|_)(?:row|line|index|idx|unnamed|rank|year|isbn|issn|ean|upc|gtin|barcode|doi|model|part)(?:_|$|[0-9])|^$"
)
_UUID_PATTERN = r"^\{?[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}\}?$"


def propose_id_column(data: pl.DataFrame, unique_columns: Sequence[str]) -> str | None:
    """Return the most id-like of `unique_columns`, the leftmost if tied, or None if none is id-like."""
    ranks = {name: rank for name in unique_columns if (rank := _rank_column(data, name))}
    return max(ranks, key=ranks.__getitem__, default=None)


def _rank_column(data: pl.DataFrame, name: str) -> int:
    """Return 0 for a column that is not id-like, and a higher rank for stronger evidence."""
    header, sample = normalize_header(name), sample_values(data[name], _SAMPLE_SIZE).str.strip_chars()
    if sample.str.contains(r"@|^\+|://|^\D+\s\D+$").any():
        return 0
    has_digits = sample.str.contains("[0-9]").any()
    if not has_digits and infer_semantic_types(sample.to_frame("value"))["value"].endswith("_name"):
        return 0
    if _PLAIN_ID_HEADER.fullmatch(header):
        return 4
    if _OWNER_ID_HEADER.fullmatch(header):
        # Several such columns are references to other tables, apart from the first.
        return 3
    if infer_header_type(name) is not None or _EXCLUDED_HEADER.search(header):
        return 0
    if has_digits and "id" in parse_header(name).terms:
        return 2
    return int(sample.str.contains(_UUID_PATTERN).all() or (name == data.columns[0] and _is_serial_number(data[name])))


def _is_serial_number(values: pl.Series) -> bool:
    """Test whether `values` share a prefix, possibly empty, before numbers that fill at least half of their range."""
    if len(values) < _MIN_PATTERN_ROW_COUNT:
        return False
    components = values.str.extract_groups(r"^(?<prefix>[A-Za-z_-]*)(?<number>[0-9]{1,18})$").struct.unnest()
    if components["number"].has_nulls() or components["prefix"].n_unique() > 1:
        return False
    number = pl.col("number").cast(pl.Int64)
    return bool(components.select(number.max() - number.min() < 2 * pl.len()).item())
