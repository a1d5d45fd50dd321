"""Indexes of actions by record reference and entity id, and of decisions by kind."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    action_terms = op.create_table(
        "linkr_action_terms",
        sa.Column("action", sa.Integer(), sa.ForeignKey("linkr_actions.id"), nullable=False),
        sa.Column("term", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("action", "term"),
    )
    actions = sa.table("linkr_actions", sa.column("id", sa.Integer()), sa.column("details", sa.JSON()))
    rows = [
        {"action": action_id, "term": term}
        for action_id, details in op.get_bind().execute(actions.select())
        for term in {term for side in ("before", "after") for entry in details.get(side, {}).items() for term in entry}
    ]
    if rows:
        op.bulk_insert(action_terms, rows)
    op.create_index("ix_linkr_action_terms_term", "linkr_action_terms", ["term"])
    op.create_index("ix_linkr_decisions_kind", "linkr_decisions", ["kind"])
