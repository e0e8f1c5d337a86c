"""The schema as it stands. `migrations/` builds it, and a test holds the two equal.

Headers and values are bytes, because hashes cover them and text columns refuse or rewrite some.
Times are microseconds since 1970.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# SQLite keeps a table in key order only if the key is declared as INTEGER.
_Number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _key(name: str, type_: Any = _Number) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def _column(name: str, type_: Any = _Number, *, nullable: bool = False) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=nullable)


def _partial_index(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


# Evidence. The recorder owns these, and triggers refuse to change what it wrote.

entries = sa.Table(
    "entries",
    metadata,
    _key("chain_id"),
    _key("step"),
    _column("ts_us"),
    _column("hash", sa.LargeBinary),
    _column("header", sa.LargeBinary),
    # For a host's header: its batch, and a copy of its id, by which `caused_by` is resolved.
    _column("batch_id", nullable=True),
    _column("batch_index", sa.Integer, nullable=True),
    _column("source", sa.Text, nullable=True),
    _column("seq", nullable=True),
)

batches = sa.Table(
    "batches",
    metadata,
    _key("id"),
    _column("hash", sa.LargeBinary),
    _column("host_key", sa.Text),
    _column("note", sa.LargeBinary),
    _column("digests", sa.LargeBinary),
    sa.Index("batches_by_hash", "hash", unique=True),
)

log_leaves = sa.Table(
    "log_leaves",
    metadata,
    _key("position"),
    _column("chain_id"),
    _column("leaf", sa.LargeBinary),
    sa.Index("log_leaves_by_chain", "chain_id", "position"),
)

log_nodes = sa.Table(
    "log_nodes", metadata, _key("tier"), _key("position"), _column("hash", sa.LargeBinary)
)

checkpoints = sa.Table("checkpoints", metadata, _key("size"), _column("note", sa.LargeBinary))

facts = sa.Table("facts", metadata, _key("position"), _column("body", sa.LargeBinary))

# Content. It stands beside the chains, so that it can be erased.

openings = sa.Table(
    "openings",
    metadata,
    _key("chain_id"),
    _key("step"),
    _key("name", sa.Text),
    _column("salt", sa.LargeBinary),
    _column("value", sa.LargeBinary),
)

# The recorder's working state.

writer = sa.Table(
    "writer",
    metadata,
    _key("id"),
    # Raised by each recorder that takes over, which makes its predecessor's commits fail.
    _column("term"),
    _column("recorder_key", sa.Text, nullable=True),
    _column("chains"),
    _column("batches"),
    _column("leaves"),
    _column("facts"),
    # The number of rows in that table, which is not read while it is empty.
    _column("fork_waits"),
)

chains = sa.Table(
    "chains",
    metadata,
    _key("id"),
    _column("name", sa.Text),
    _column("count"),
    _column("head", sa.LargeBinary),
    _column("ts_us"),
    _column("leaf"),
    sa.Index("chains_by_name", "name", unique=True),
)

runs = sa.Table(
    "runs",
    metadata,
    _key("run_id", sa.Text),
    _key("exec", sa.Text),
    _column("opened_us"),
    _column("state", sa.LargeBinary),
    # When it is sealed if nothing more arrives; null once it is.
    _column("due_us", nullable=True),
    _partial_index("runs_by_due", "due_us", where="due_us IS NOT NULL"),
)

sources = sa.Table(
    "sources",
    metadata,
    _key("run_id", sa.Text),
    _key("source", sa.Text),
    _key("exec", sa.Text),
    _column("tally", sa.LargeBinary),
    # 1 until it is over with every number there, then null.
    _column("unsettled", sa.Integer, nullable=True),
    _partial_index("sources_unsettled", "run_id", "exec", where="unsettled IS NOT NULL"),
)

# Each run whose fork is not linked yet, under every id that its parent's name may stand for.
fork_waits = sa.Table(
    "fork_waits",
    metadata,
    _key("run_id", sa.Text),
    _key("exec", sa.Text),
    _key("parent_id", sa.Text),
    sa.Index("fork_waits_by_parent", "parent_id"),
)

host_keys = sa.Table(
    "host_keys",
    metadata,
    _key("vkey", sa.Text),
    _column("host", sa.Text),
    _column("enrolled_us"),
    _column("revoked_us", nullable=True),
    sa.Index("host_keys_by_host", "host"),
)

spools = sa.Table(
    "spools",
    metadata,
    _key("spool", sa.Text),
    _key("host", sa.Text),
    _column("next_number"),
    _column("announced"),
    _column("state", sa.Text),
)

refused_batches = sa.Table(
    "refused_batches",
    metadata,
    _key("hash", sa.Text),
    _key("cause", sa.Text),
    _column("host", sa.Text, nullable=True),
)

commands = sa.Table(
    "commands",
    metadata,
    _key("key", sa.Text),
    _column("command", sa.LargeBinary),
    _column("reply", sa.LargeBinary),
)

# Each consumer of facts owns its own row.

consumers = sa.Table("consumers", metadata, _key("name", sa.Text), _column("position"))

# viewer-api owns these.

run_index = sa.Table(
    "run_index",
    metadata,
    _key("chain_id"),
    _column("run_id", sa.Text),
    _column("exec", sa.Text),
    _column("opened_us"),
    _column("updated_us"),
    _column("entries"),
    _column("custody_entries"),
    _column("head", sa.Text),
    _column("sealed", sa.Boolean),
    _column("gaps"),
    _column("late_events"),
    _column("models", sa.Text),
    _column("opener", sa.Text, nullable=True),
    _column("status", sa.Text, nullable=True),
    _column("workflow", sa.Text, nullable=True),
    _column("version", sa.Text, nullable=True),
    _column("environment", sa.Text, nullable=True),
    _column("agent_id", sa.Text, nullable=True),
    _column("interaction_mode", sa.Text, nullable=True),
    _column("workflow_instance", sa.Text, nullable=True),
    _column("principal", sa.Text, nullable=True),
    _column("on_behalf_of", sa.Text, nullable=True),
    # The identity's values with their case folded, which the two databases would do differently.
    _column("folded_identity", sa.Text),
    # For a linked fork: the parent as `<id>/<exec>`, and the length of the prefix it continues.
    _column("parent", sa.Text, nullable=True),
    _column("parent_steps", nullable=True),
    _column("tools", sa.Text),
    _column("recording_failures"),
    _column("gap_markers"),
    _column("orphaned", sa.Boolean),
    *(
        _partial_index(f"run_index_by_{name}", name, "chain_id", where=f"{name} IS NOT NULL")
        for name in ("workflow", "workflow_instance", "principal", "on_behalf_of", "parent")
    ),
    sa.Index("run_index_by_run_id", "run_id", "chain_id"),
    sa.Index("run_index_by_execution", "run_id", "exec"),
)

refusal_index = sa.Table(
    "refusal_index",
    metadata,
    _key("chain_id"),
    _key("step"),
    # Empty for a refusal that had no usable id.
    _column("run_id", sa.Text),
    _column("ts_us"),
    _column("cause", sa.Text),
    _column("workflow", sa.Text, nullable=True),
    _column("version", sa.Text, nullable=True),
    _column("environment", sa.Text, nullable=True),
)

tokens = sa.Table(
    "tokens",
    metadata,
    _key("name", sa.Text),
    _column("hash", sa.LargeBinary),
    _column("role", sa.Text),
    _column("created_us"),
    _column("revoked_us", nullable=True),
    sa.Index("tokens_by_hash", "hash", unique=True),
)
