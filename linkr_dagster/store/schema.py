"""The catalog's tables. Each needs an erasure policy in `store.maintenance.erasure`.

The catalog holds no bulk rows, so that write transactions are short.
"""

import sqlalchemy as sa

metadata = sa.MetaData()

# A file that arrived for a source. Ids give the order of arrival.
batches = sa.Table(
    "linkr_batches",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("source", sa.Text, nullable=False, index=True),
    sa.Column("file", sa.Text, nullable=False),
    sa.Column("arrived_as", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("arrived_at", sa.Float, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("load", sa.JSON(none_as_null=True)),
    sqlite_autoincrement=True,
)

# Excludes a batch from the runs of `matcher`, or of all if that is empty. `store.hold_reasons` encodes `reason`.
holds = sa.Table(
    "linkr_holds",
    metadata,
    sa.Column("batch", sa.ForeignKey(batches.c.id), primary_key=True),
    sa.Column("matcher", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, nullable=False),
)

# A matcher's highest number is its published result. The manifest is dropped once the version's files may be deleted.
versions = sa.Table(
    "linkr_versions",
    metadata,
    sa.Column("matcher", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("published_at", sa.Float, nullable=False),
    sa.Column("counts", sa.JSON, nullable=False),
    sa.Column("changes", sa.Text, nullable=False),
    sa.Column("manifest", sa.Text),
)

# The audit trail.
actions = sa.Table(
    "linkr_actions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("matcher", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("made_at", sa.Float, nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("undoes", sa.ForeignKey("linkr_actions.id"), index=True),
    sa.Column("details", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)

# Each record reference and entity id under `before` and `after` in an action's details.
action_terms = sa.Table(
    "linkr_action_terms",
    metadata,
    sa.Column("action", sa.ForeignKey(actions.c.id), primary_key=True),
    sa.Column("term", sa.Text, primary_key=True, index=True),
)

decisions = sa.Table(
    "linkr_decisions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("matcher", sa.Text, nullable=False),
    sa.Column("action", sa.ForeignKey(actions.c.id), nullable=False, index=True),
    sa.Column("origin", sa.ForeignKey(actions.c.id), nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False, index=True),
    sa.Column("column", sa.Text),
    sa.Column("value", sa.Text),
    sa.Column("basis", sa.Text),
    sa.Column("pair_index", sa.Integer),
    sqlite_autoincrement=True,
)

decision_records = sa.Table(
    "linkr_decision_records",
    metadata,
    sa.Column("decision", sa.ForeignKey(decisions.c.id), primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True, index=True),
    sa.Column("is_other", sa.Boolean, nullable=False),
)

revocations = sa.Table(
    "linkr_revocations",
    metadata,
    sa.Column("decision", sa.ForeignKey(decisions.c.id), primary_key=True),
    sa.Column("action", sa.ForeignKey(actions.c.id), nullable=False, index=True),
)

# For each entity that an action regrouped, its rows of the `clusters` table before that action.
earlier_ids = sa.Table(
    "linkr_earlier_ids",
    metadata,
    sa.Column("action", sa.ForeignKey(actions.c.id), primary_key=True),
    sa.Column("row", sa.BigInteger, primary_key=True, index=True),
    sa.Column("matcher", sa.Text, nullable=False),
    sa.Column("entity", sa.BigInteger, nullable=False),
    sa.Column("is_master", sa.Boolean, nullable=False),
)

# Erased records, which are never staged again. The key itself may be personal, so only its hash is kept.
erasures = sa.Table(
    "linkr_erasures",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    # The key's columns at the time, by which the record is known even if the source gets another key.
    sa.Column("key_columns", sa.JSON, nullable=False),
    # See `store.maintenance.erasure_hashes.HashSet`. Null in rows of format 1, whose `digest` is unkeyed.
    sa.Column("bucket", sa.Text),
)

# Keyed hashes of the values that identify erased people. They apply to every source, and outlive its removal.
erased_fingerprints = sa.Table(
    "linkr_erased_fingerprints",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("bucket", sa.Text, nullable=False),
)

# Files that commands wrote within the workspace, by their relative path.
exports = sa.Table(
    "linkr_exports",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
)

# Settings that a rollback undid. While the YAML still has this digest, runs keep the published settings.
held_settings = sa.Table(
    "linkr_held_settings",
    metadata,
    sa.Column("matcher", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
)

# One row, which pairs the catalog with the directory of files that it describes.
identity = sa.Table("linkr_identity", metadata, sa.Column("id", sa.Text, primary_key=True))

users = sa.Table(
    "linkr_users",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("password_hash", sa.Text, nullable=False),
    sa.Column("is_admin", sa.Boolean, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
)

# Only a digest of each token is kept, so that a copy of the catalog signs nobody in.
sessions = sa.Table(
    "linkr_sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("expires_at", sa.Float, nullable=False),
)

# A right to one configuration and its results. The holder is a user, or a group with @ before its name.
shares = sa.Table(
    "linkr_shares",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("right", sa.Text, nullable=False),
)

# One user's display settings for one configuration, as `store.accounts.Preferences`.
preferences = sa.Table(
    "linkr_preferences",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("choices", sa.JSON, nullable=False),
)
