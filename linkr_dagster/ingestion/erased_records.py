"""Exclusion of erased records from staged files."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import polars as pl

from linkr_dagster.config.schemas import REJECTED, list_user_columns
from linkr_dagster.connectors.keys import compute_record_keys
from linkr_dagster.connectors.rows import Rows
from linkr_dagster.errors import LinkrError
from linkr_dagster.standardize.fingerprints import list_identifiers
from linkr_dagster.store.maintenance.erasure_hashes import ErasureRepository
from linkr_dagster.store.store import Store

ERASED_REASON = "erased on request"
# A malformed row cannot be parsed, so any text between delimiters may be its key.
_CELL_PATTERN = r'[^,;\t|"\r\n]+'
# Cells, also between XML tags, and words, for a row that lacks a delimiter.
_IDENTIFIER_PATTERNS = (r'[^,;\t|"\r\n<>]+', r'[^,;|"<>:=\s]+')


def reject_erased_rows(store: Store, source: str, rows: Rows, origin: str) -> Rows:
    """Reject the rows of erased records without storing their text, and redact the malformed rows that are theirs."""
    erasures = ErasureRepository(store)
    for key_columns, hashes in erasures.read_erased_keys(source).items():
        keys = None
        # A file that lacks `key_columns` cannot contain such a key.
        with suppress(LinkrError):
            keys = compute_record_keys(rows.data[list_user_columns(rows.data)], key_columns, origin)
        if keys is not None:
            is_erased = erasures.match_keys(keys, hashes)
            newly_rejected = pl.DataFrame({"line": rows.lines.filter(is_erased)}).with_columns(
                reason=pl.lit(ERASED_REASON), text=None
            )
            rows = replace(
                rows.drop_rows(is_erased),
                rejected=pl.concat([rows.rejected, newly_rejected.cast(REJECTED)]).sort("line"),
            )
        cells = rows.rejected.select("line", cell=pl.col("text").str.extract_all(_CELL_PATTERN)).explode("cell")
        lines = cells["line"].filter(erasures.match_keys(cells["cell"], hashes))
        rows = replace(rows, rejected=redact_rejected_rows(rows.rejected, pl.col("line").is_in(lines.implode())))
    return replace(rows, rejected=_redact_erased_identifiers(erasures, rows.rejected))


def _redact_erased_identifiers(erasures: ErasureRepository, rejected: pl.DataFrame) -> pl.DataFrame:
    """Redact the `rejected` rows that contain the email address or the identity number of an erased person."""
    if not rejected["text"].count() or not (hashes := erasures.read_fingerprints()).digests:
        return rejected
    tokens = pl.concat_list(pl.col("text").str.extract_all(pattern) for pattern in _IDENTIFIER_PATTERNS)
    cells = rejected.with_row_index().select("index", email=tokens).explode("email").drop_nulls()
    cells = cells.with_columns(number="email")
    indices = [
        index
        for identifiers in list_identifiers(cells, {"email": "email", "number": "identity_number"})
        for index in cells["index"].filter(erasures.match_keys(identifiers.fill_null(""), hashes))
    ]
    return redact_rejected_rows(rejected, pl.int_range(pl.len()).is_in(indices))


def find_keys_in_rejected(rejected: pl.DataFrame, keys: Collection[str]) -> pl.DataFrame:
    """Return `line` and `key` for each `rejected` row whose cells include every component of one of `keys`."""
    cells = rejected.select("line", cell=pl.col("text").str.extract_all(_CELL_PATTERN)).explode("cell").unique()
    key_components = pl.DataFrame({"key": list(keys)}, {"key": pl.String}).with_columns(
        cell=pl.col("key").str.extract_all(_CELL_PATTERN)
    )
    key_components = key_components.explode("cell").unique().with_columns(component_count=pl.len().over("key"))
    match_counts = cells.join(key_components, on="cell").group_by("line", "key", "component_count").len()
    return match_counts.filter(pl.col("len") == pl.col("component_count"))[["line", "key"]]


def redact_rejected_rows(rejected: pl.DataFrame, mask: pl.Expr) -> pl.DataFrame:
    return rejected.with_columns(
        reason=pl.when(mask).then(pl.lit(ERASED_REASON)).otherwise("reason"), text=pl.when(~mask).then("text")
    )
