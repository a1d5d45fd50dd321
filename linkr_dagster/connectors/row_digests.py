"""Digests by which a delivered row is found again in a table or a file, without storing its values."""

import polars as pl

from linkr_dagster.connectors.keys import compute_record_keys
from linkr_dagster.digests import compute_key_digests


def compute_row_digests(frame: pl.DataFrame) -> pl.Series:
    """Digest each row of `frame` as text. The digest of a record's key columns equals that of its record key."""
    text = pl.DataFrame(
        {str(index): column.cast(pl.String).str.strip_chars().fill_null("") for index, column in enumerate(frame)}
    )
    return compute_text_digests(compute_record_keys(text, text.columns, "the delivered rows"))


def compute_text_digests(text: pl.Series) -> pl.Series:
    return pl.Series(values=compute_key_digests(text), dtype=pl.UInt64)
