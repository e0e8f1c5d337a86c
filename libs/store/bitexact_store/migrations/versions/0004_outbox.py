"""The outbox's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "outbox_state",
        sa.Column("id", NUMBER, primary_key=True, autoincrement=False),
        *_required(NUMBER, "deliveries", "alert_changes"),
        *_required(sa.Text, "request"),
    )
    op.execute("INSERT INTO outbox_state VALUES (1, 0, 0, '')")
    op.create_table(
        "outbox_destinations",
        sa.Column("name", sa.Text, primary_key=True),
        *_required(sa.Text, "format", "origin", "types"),
        *_required(NUMBER, "added_us", "after_fact", "after_alert"),
        *_required(NUMBER, "checkpoint_size", "checkpoint_us"),
        sa.Column("removed_us", NUMBER),
        sa.Column("disabled_us", NUMBER),
        sa.Column("sender", sa.Text),
        *_required(NUMBER, "lease_us", "paused_until_us", "delivered"),
        sa.Column("delivered_us", NUMBER),
        sa.Column("error", sa.Text),
        sa.Column("error_us", NUMBER),
        sa.Column("failing_us", NUMBER),
    )
    op.create_table(
        "outbox_deliveries",
        sa.Column("number", NUMBER, primary_key=True, autoincrement=False),
        *_required(sa.Text, "destination", "event_id", "type"),
        *_required(sa.LargeBinary, "body"),
        *_required(sa.Text, "state"),
        *_required(NUMBER, "attempts", "queued_us", "due_us"),
        sa.Column("error", sa.Text),
    )
    by_due = ["destination", "state", "due_us", "number"]
    op.create_index("outbox_deliveries_by_due", "outbox_deliveries", by_due)
    dead = sa.text("state = 'dead'")
    op.create_index(
        "outbox_deliveries_dead",
        "outbox_deliveries",
        ["number"],
        postgresql_where=dead,
        sqlite_where=dead,
    )


def _required(type_: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name in names]
