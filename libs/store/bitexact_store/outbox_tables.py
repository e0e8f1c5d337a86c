"""The outbox's tables. It alone writes them, and they hold no secret and no content."""

import sqlalchemy as sa

from bitexact_store.tables import _column, _key, _partial_index, metadata

PENDING, DELIVERED, DEAD = "pending", "delivered", "dead"

# One row. Whoever adds deliveries holds the lock of the outbox's row in `consumers`.
outbox_state = sa.Table(
    "outbox_state",
    metadata,
    _key("id"),
    # The newest delivery's number, and the last alert change that became an event.
    _column("deliveries"),
    _column("alert_changes"),
    # The key of the newest request. Every replica hears it, and the one that writes it here acts.
    _column("request", sa.Text),
)

# The destinations in the file that an outbox last started with.
outbox_destinations = sa.Table(
    "outbox_destinations",
    metadata,
    _key("name", sa.Text),
    _column("format", sa.Text),
    # Scheme, host and port alone: a path or a query may be a secret.
    _column("origin", sa.Text),
    _column("types", sa.Text),
    _column("added_us"),
    # It gets the facts and the alert changes after these.
    _column("after_fact"),
    _column("after_alert"),
    # The last checkpoint that was queued for it, and when.
    _column("checkpoint_size"),
    _column("checkpoint_us"),
    # Null while it is in the file.
    _column("removed_us", nullable=True),
    # When the receiver said that it is gone for good.
    _column("disabled_us", nullable=True),
    # The replica that sends to it, and until when.
    _column("sender", sa.Text, nullable=True),
    _column("lease_us"),
    _column("paused_until_us"),
    _column("delivered"),
    _column("delivered_us", nullable=True),
    _column("error", sa.Text, nullable=True),
    _column("error_us", nullable=True),
    # The first failure since its last success.
    _column("failing_us", nullable=True),
)

# One event for one destination.
outbox_deliveries = sa.Table(
    "outbox_deliveries",
    metadata,
    _key("number"),
    _column("destination", sa.Text),
    _column("event_id", sa.Text),
    _column("type", sa.Text),
    _column("body", sa.LargeBinary),
    _column("state", sa.Text),
    _column("attempts"),
    # When it was queued, or last taken back from the dead letters.
    _column("queued_us"),
    # When it is next tried; once it is delivered or dead, when it became so.
    _column("due_us"),
    _column("error", sa.Text, nullable=True),
    sa.Index("outbox_deliveries_by_due", "destination", "state", "due_us", "number"),
    _partial_index("outbox_deliveries_dead", "number", where="state = 'dead'"),
)
