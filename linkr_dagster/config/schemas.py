"""Schemas of the tables that stages exchange. User columns are always text; only system columns have `PREFIX`."""

import polars as pl

PREFIX = "linkr:"
SOURCE = f"{PREFIX}source"
KEY = f"{PREFIX}key"
ROW = f"{PREFIX}row"
CHANGED_AT = f"{PREFIX}changed_at"
# Set in staged rows that rank by arrival: such a row ranks at this time, or with its key's newest earlier row.
MIN_CHANGED_AT = f"{PREFIX}min_changed_at"
DELETED = f"{PREFIX}deleted"
ENTITY = f"{PREFIX}entity"
RECORD_COUNT = f"{PREFIX}record_count"
STATUS = f"{PREFIX}status"
WAS_MASTER = f"{PREFIX}was_master"
REMOVED_IN = f"{PREFIX}removed_in"
IDENTITY = [SOURCE, KEY]

# In `records`, `standardized` and `golden_records`, the user columns follow these.
RECORDS = pl.Schema({ROW: pl.Int64(), SOURCE: pl.String(), KEY: pl.String(), CHANGED_AT: pl.Datetime("us")})
STANDARDIZED = pl.Schema({ROW: pl.Int64, SOURCE: pl.String, KEY: pl.String})
GOLDEN_RECORDS = pl.Schema({ENTITY: pl.Int64, RECORD_COUNT: pl.Int64, STATUS: pl.String})

# A removed record, with its last entity and the version that removed it. Its last values follow.
FORMER_RECORDS = pl.Schema(
    {ROW: pl.Int64, SOURCE: pl.String, KEY: pl.String, ENTITY: pl.Int64, WAS_MASTER: pl.Boolean, REMOVED_IN: pl.Int64}
)

# `left` and `right` are row numbers, the smaller identity first; `pair` packs the two.
SCORED_MATCHES = pl.Schema(
    {"pair": pl.Int64, "left": pl.Int64, "right": pl.Int64, "score": pl.Float64, "is_match": pl.Boolean}
)

# `component` is the row number of the component's first record; `score` and `identical` are against the master.
CLUSTERS = pl.Schema(
    {
        ROW: pl.Int64,
        "entity": pl.Int64,
        "component": pl.Int64,
        "is_master": pl.Boolean,
        "score": pl.Float64,
        "identical": pl.Boolean,
    }
)

# A retired entity id and its successor, which is null when all its records were deleted.
REDIRECTS = pl.Schema({"entity": pl.Int64, "successor": pl.Int64})

# `other` is the entity that a merged one went into, or that a split one came from.
CHANGES = pl.Schema({"entity": pl.Int64, "change": pl.String, "other": pl.Int64})

REJECTED = pl.Schema({"line": pl.Int64, "reason": pl.String, "text": pl.String})

# One row for each field of each pair; `pair` is the pair's index in the request.
EVIDENCE = pl.Schema(
    {
        "pair": pl.Int64,
        "field": pl.String,
        "left": pl.String,
        "right": pl.String,
        "comparison": pl.String,
        "contribution": pl.Float64,
        # The rule that gave the pair its score, and the field's own score under it. Null for a learned matcher.
        "rule": pl.String,
        "score": pl.Float64,
    }
)


def list_user_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the user columns."""
    return [name for name in frame.columns if not name.startswith(PREFIX)]
