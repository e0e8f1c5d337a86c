"""What the corpus report reads: more of each run, and an index of refusals."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for column in (
        sa.Column("tools", sa.Text, nullable=False, server_default=""),
        sa.Column("recording_failures", NUMBER, nullable=False, server_default="0"),
        sa.Column("gap_markers", NUMBER, nullable=False, server_default="0"),
        sa.Column("orphaned", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("run_index", column)
    op.create_table(
        "refusal_index",
        sa.Column("chain_id", NUMBER, primary_key=True, autoincrement=False),
        sa.Column("step", NUMBER, primary_key=True, autoincrement=False),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("ts_us", NUMBER, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("workflow", sa.Text),
        sa.Column("version", sa.Text),
        sa.Column("environment", sa.Text),
    )
    # The index is a cache. Emptied, it follows the facts again from the first.
    op.execute("DELETE FROM run_index")
    op.execute("DELETE FROM consumers WHERE name = 'run-index'")
