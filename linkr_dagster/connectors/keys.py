"""Record keys, which identify each row within its source."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkr_dagster.config.schemas import KEY, list_user_columns
from linkr_dagster.connectors.formats.headers import make_column_names
from linkr_dagster.connectors.rows import Rows, is_blank
from linkr_dagster.digests import HASH_BATCH_ROWS, UInt64Array, compute_key_digests
from linkr_dagster.errors import LinkrError, describe_unknown_name

_ALPHABET = np.frombuffer(b"0123456789abcdefghjkmnpqrstvwxyz", dtype=np.uint8)
_DIGEST_LENGTH = 12
_UNIQUENESS_PROBE_ROWS = 10_000


def add_record_keys(rows: Rows, key_columns: Sequence[str], origin: str) -> Rows:
    """Add the column `KEY`, derived from `key_columns` or, if there are none, from each row's content.

    A row whose key columns are all empty is rejected. A duplicate key is an error, since either row could be the
    record.
    """
    if not key_columns:
        return replace(rows, data=rows.data.with_columns(_compute_content_keys(rows.data).alias(KEY)))
    columns = [find_column(name, rows.data, origin) for name in key_columns]
    has_empty_key = rows.data.select(pl.all_horizontal(is_blank(pl.col(name)) for name in columns)).to_series()
    rows = rows.reject_rows(has_empty_key, f"the key ({', '.join(columns)}) is blank")
    keys = rows.data.select(_join_key_columns(columns).alias(KEY)).to_series()
    # Distinct hashes imply distinct keys, and are much faster to count.
    if keys.hash().n_unique() < len(keys) and not (is_first_occurrence := keys.is_first_distinct()).all():
        duplicate_key = keys.filter(~is_first_occurrence)[0]
        first_line, second_line = rows.lines.filter(keys == duplicate_key).head(2)
        raise LinkrError(
            t"{origin}: the id {duplicate_key!r:record} ({', '.join(columns)}) is repeated, "
            t"on lines {first_line} and {second_line}. Each row needs an id of its own."
        )
    return replace(rows, data=rows.data.with_columns(keys))


def compute_record_keys(data: pl.DataFrame, key_columns: Sequence[str], origin: str) -> pl.Series:
    """Return each row's record key under `key_columns`, without checking for empty or duplicate keys."""
    if not key_columns:
        return _compute_content_keys(data)
    return data.select(_join_key_columns([find_column(name, data, origin) for name in key_columns])).to_series()


def list_unique_columns(data: pl.DataFrame) -> list[str]:
    """Return the columns that `add_record_keys` accepts as the key without rejecting a row."""
    return [
        values.name
        for values in data
        if not values.has_nulls()
        # The first rows rule out most columns cheaply.
        and values.head(_UNIQUENESS_PROBE_ROWS).is_unique().all()
        and not pl.select(is_blank(pl.lit(values)).any()).item()
        and values.n_unique() == len(values)
    ]


def find_column(name: str, data: pl.DataFrame, origin: str, role: str = "id column") -> str:
    """Resolve `name` to a column of `data`, ignoring case and surrounding whitespace."""
    columns_by_casefold = {column.casefold(): column for column in list_user_columns(data)}
    if name in columns_by_casefold.values():
        return name
    if name.strip() and (matched_column := columns_by_casefold.get(make_column_names([name])[0].casefold())):
        return matched_column
    raise LinkrError(t"{origin}: {describe_unknown_name(role, name, columns_by_casefold.values())}")


def _join_key_columns(columns: Sequence[str]) -> pl.Expr:
    """Join `columns` as in `EU|0071`, escaping each `|` and backslash in a value with a backslash."""
    if len(columns) == 1:
        return pl.col(columns[0])
    escaped_columns = (pl.col(name).fill_null("").str.replace_many(["\\", "|"], ["\\\\", "\\|"]) for name in columns)
    return pl.concat_str(escaped_columns, separator="|")


def _compute_content_keys(data: pl.DataFrame) -> pl.Series:
    """Derive keys such as `r4f0c9x2m7kqa-1`: a prefix, a 60-bit digest of the row and its occurrence number.

    The prefix stops Excel from parsing a key as a number. Stored keys and steward decisions depend on these values, so
    the algorithm must never change.
    """
    if data.is_empty():
        return pl.Series(dtype=pl.String)
    cells = [pl.col(name).fill_null("") for name in sorted(list_user_columns(data), key=str.casefold)]
    content = pl.concat_str(cells, separator="\x1f")
    digests = np.concatenate(
        [compute_key_digests(batch.select(content).to_series()) for batch in data.iter_slices(HASH_BATCH_ROWS)]
    )
    digests >>= np.uint64(64 - 5 * _DIGEST_LENGTH)
    characters = np.empty((len(digests), _DIGEST_LENGTH), dtype=np.uint8)
    for character_index in range(_DIGEST_LENGTH):
        characters[:, character_index] = _ALPHABET[(digests >> np.uint64(5 * character_index)).astype(np.uint8) & 31]
    text = pl.Series(characters.view(f"S{_DIGEST_LENGTH}").ravel()).cast(pl.String)
    return "r" + text + "-" + pl.Series(_compute_occurrence_numbers(digests)).cast(pl.String)


def _compute_occurrence_numbers(digests: UInt64Array) -> NDArray[np.int64]:
    """Return 1 for the first row with each digest, 2 for the second, and so on."""
    numbers = np.ones(len(digests), dtype=np.int64)
    repeats = pl.DataFrame({"digest": digests}).with_row_index().filter(~pl.col("digest").is_first_distinct())
    numbers[repeats["index"].to_numpy()] = repeats.select(pl.int_range(pl.len()).over("digest") + 2).to_series()
    return numbers
