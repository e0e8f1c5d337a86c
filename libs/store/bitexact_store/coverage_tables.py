"""The coverage service's tables. All of them are operational state, and none is evidence."""

import sqlalchemy as sa

from bitexact_store.tables import _column, _key, metadata

# Only ever appended to. Each body is an `AlertChange` as JSON.
alert_changes = sa.Table(
    "alert_changes", metadata, _key("position"), _column("body", sa.LargeBinary)
)

# Each body is an `Alert` as JSON. Its key is the same for as long as its cause lasts.
open_alerts = sa.Table(
    "open_alerts", metadata, _key("key", sa.Text), _column("body", sa.LargeBinary)
)

# One row. An evaluation is saved only if `round` is still the one that it read.
coverage_rounds = sa.Table(
    "coverage_rounds",
    metadata,
    _key("id"),
    _column("round"),
    _column("evaluated_us"),
    _column("audit", sa.LargeBinary, nullable=True),
)

coverage_heartbeats = sa.Table(
    "coverage_heartbeats",
    metadata,
    _key("host", sa.Text),
    _column("sent_us"),
    _column("body", sa.LargeBinary),
)

# Each refusal ledger as the facts last told of it, so that one that is deleted can be named.
coverage_refusals = sa.Table(
    "coverage_refusals", metadata, _key("chain_id"), _column("name", sa.Text), _column("count")
)

# The read model of sources, which can be made again from the chains. Keys are `SourceId.key`.

coverage_sources = sa.Table(
    "coverage_sources",
    metadata,
    _key("key", sa.Text),
    _column("last_evidence_us"),
    _column("events"),
    _column("runs"),
    _column("last_loss_us"),
    _column("losses"),
)

coverage_run_starts = sa.Table(
    "coverage_run_starts", metadata, _key("key", sa.Text), _column("body", sa.LargeBinary)
)

# A row lasts until its run is sealed.
coverage_open_runs = sa.Table(
    "coverage_open_runs", metadata, _key("chain_id"), _column("body", sa.LargeBinary)
)
