"""Keyed hashes of erased records, and a list of exports. The unkeyed digests of format 1 stay, with a null `bucket`."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("linkr_erasures", sa.Column("bucket", sa.Text(), nullable=True))
    op.create_table(
        "linkr_erased_fingerprints",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("bucket", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "linkr_exports",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
