"""The coverage service's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BYTES = sa.LargeBinary
TEXT = sa.Text


def upgrade() -> None:
    _create("alert_changes", position=NUMBER, body=BYTES)
    _create("open_alerts", key=TEXT, body=BYTES)
    _create("coverage_rounds", id=NUMBER, round=NUMBER, evaluated_us=NUMBER)
    op.add_column("coverage_rounds", sa.Column("audit", BYTES))
    op.execute("INSERT INTO coverage_rounds VALUES (1, 0, 0, NULL)")
    _create("coverage_heartbeats", host=TEXT, sent_us=NUMBER, body=BYTES)
    _create("coverage_refusals", chain_id=NUMBER, name=TEXT, count=NUMBER)
    _create(
        "coverage_sources",
        key=TEXT,
        last_evidence_us=NUMBER,
        events=NUMBER,
        runs=NUMBER,
        last_loss_us=NUMBER,
        losses=NUMBER,
    )
    _create("coverage_run_starts", key=TEXT, body=BYTES)
    _create("coverage_open_runs", chain_id=NUMBER, body=BYTES)


def _create(table: str, /, **columns: Any) -> None:
    """The first column is the key, and all are required."""
    key, *others = columns.items()
    op.create_table(
        table,
        sa.Column(*key, primary_key=True, autoincrement=False),
        *(sa.Column(*other, nullable=False) for other in others),
    )
