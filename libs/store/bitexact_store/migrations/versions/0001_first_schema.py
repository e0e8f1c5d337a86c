"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BYTES = sa.LargeBinary
TEXT = sa.Text

APPEND_ONLY = ("entries", "batches", "log_leaves", "log_nodes", "checkpoints", "facts")


def upgrade() -> None:
    _create_tables()
    op.execute("INSERT INTO writer VALUES (1, 0, NULL, 0, 0, 0, 0, 0)")
    if op.get_bind().dialect.name == "postgresql":
        _guard_postgres()
    else:
        _guard_sqlite()


def _create_tables() -> None:
    op.create_table(
        "entries",
        _key("chain_id", NUMBER),
        _key("step", NUMBER),
        _required("ts_us", NUMBER),
        _required("hash", BYTES),
        _required("header", BYTES),
        _optional("batch_id", NUMBER),
        _optional("batch_index", sa.Integer),
        _optional("source", TEXT),
        _optional("seq", NUMBER),
    )
    op.create_table(
        "batches",
        _key("id", NUMBER),
        _required("hash", BYTES),
        _required("host_key", TEXT),
        _required("note", BYTES),
        _required("digests", BYTES),
    )
    op.create_index("batches_by_hash", "batches", ["hash"], unique=True)
    op.create_table(
        "log_leaves",
        _key("position", NUMBER),
        _required("chain_id", NUMBER),
        _required("leaf", BYTES),
    )
    op.create_index("log_leaves_by_chain", "log_leaves", ["chain_id", "position"])
    op.create_table(
        "log_nodes", _key("tier", NUMBER), _key("position", NUMBER), _required("hash", BYTES)
    )
    op.create_table("checkpoints", _key("size", NUMBER), _required("note", BYTES))
    op.create_table("facts", _key("position", NUMBER), _required("body", BYTES))
    op.create_table(
        "openings",
        _key("chain_id", NUMBER),
        _key("step", NUMBER),
        _key("name", TEXT),
        _required("salt", BYTES),
        _required("value", BYTES),
    )
    op.create_table(
        "writer",
        _key("id", NUMBER),
        _required("term", NUMBER),
        _optional("recorder_key", TEXT),
        _required("chains", NUMBER),
        _required("batches", NUMBER),
        _required("leaves", NUMBER),
        _required("facts", NUMBER),
        _required("fork_waits", NUMBER),
    )
    op.create_table(
        "chains",
        _key("id", NUMBER),
        _required("name", TEXT),
        _required("count", NUMBER),
        _required("head", BYTES),
        _required("ts_us", NUMBER),
        _required("leaf", NUMBER),
    )
    op.create_index("chains_by_name", "chains", ["name"], unique=True)
    op.create_table(
        "runs",
        _key("run_id", TEXT),
        _key("exec", TEXT),
        _required("opened_us", NUMBER),
        _required("state", BYTES),
        _optional("due_us", NUMBER),
    )
    _partial_index("runs_by_due", "runs", ["due_us"], "due_us IS NOT NULL")
    op.create_table(
        "sources",
        _key("run_id", TEXT),
        _key("source", TEXT),
        _key("exec", TEXT),
        _required("tally", BYTES),
        _optional("unsettled", sa.Integer),
    )
    _partial_index("sources_unsettled", "sources", ["run_id", "exec"], "unsettled IS NOT NULL")
    op.create_table("fork_waits", _key("run_id", TEXT), _key("exec", TEXT), _key("parent_id", TEXT))
    op.create_index("fork_waits_by_parent", "fork_waits", ["parent_id"])
    op.create_table(
        "host_keys",
        _key("vkey", TEXT),
        _required("host", TEXT),
        _required("enrolled_us", NUMBER),
        _optional("revoked_us", NUMBER),
    )
    op.create_index("host_keys_by_host", "host_keys", ["host"])
    op.create_table(
        "spools",
        _key("spool", TEXT),
        _key("host", TEXT),
        _required("next_number", NUMBER),
        _required("announced", NUMBER),
        _required("state", TEXT),
    )
    op.create_table(
        "refused_batches", _key("hash", TEXT), _key("cause", TEXT), _optional("host", TEXT)
    )
    op.create_table(
        "commands", _key("key", TEXT), _required("command", BYTES), _required("reply", BYTES)
    )
    op.create_table("consumers", _key("name", TEXT), _required("position", NUMBER))
    op.create_table(
        "run_index",
        _key("chain_id", NUMBER),
        _required("run_id", TEXT),
        _required("exec", TEXT),
        _required("opened_us", NUMBER),
        _required("updated_us", NUMBER),
        _required("entries", NUMBER),
        _required("custody_entries", NUMBER),
        _required("head", TEXT),
        _required("sealed", sa.Boolean),
        _required("gaps", NUMBER),
        _required("late_events", NUMBER),
        _required("models", TEXT),
        _optional("opener", TEXT),
        _optional("status", TEXT),
        _optional("workflow", TEXT),
        _optional("version", TEXT),
        _optional("environment", TEXT),
        _optional("agent_id", TEXT),
        _optional("interaction_mode", TEXT),
        _optional("workflow_instance", TEXT),
        _optional("principal", TEXT),
        _optional("on_behalf_of", TEXT),
        _required("folded_identity", TEXT),
        _optional("parent", TEXT),
        _optional("parent_steps", NUMBER),
    )
    _partial_index("run_index_by_parent", "run_index", ["parent", "chain_id"], "parent IS NOT NULL")
    _partial_index(
        "run_index_by_on_behalf_of",
        "run_index",
        ["on_behalf_of", "chain_id"],
        "on_behalf_of IS NOT NULL",
    )
    _partial_index(
        "run_index_by_principal", "run_index", ["principal", "chain_id"], "principal IS NOT NULL"
    )
    op.create_index("run_index_by_run_id", "run_index", ["run_id", "chain_id"])
    op.create_index("run_index_by_execution", "run_index", ["run_id", "exec"])
    _partial_index(
        "run_index_by_workflow", "run_index", ["workflow", "chain_id"], "workflow IS NOT NULL"
    )
    _partial_index(
        "run_index_by_workflow_instance",
        "run_index",
        ["workflow_instance", "chain_id"],
        "workflow_instance IS NOT NULL",
    )
    op.create_table(
        "tokens",
        _key("name", TEXT),
        _required("hash", BYTES),
        _required("role", TEXT),
        _required("created_us", NUMBER),
        _optional("revoked_us", NUMBER),
    )
    op.create_index("tokens_by_hash", "tokens", ["hash"], unique=True)


def _guard_postgres() -> None:
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "RAISE EXCEPTION '% is append-only', TG_TABLE_NAME; END $$"
    )
    for table in APPEND_ONLY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )


def _guard_sqlite() -> None:
    for table in APPEND_ONLY:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            )


def _key(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def _required(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False)


def _optional(name: str, type_: Any) -> sa.Column[Any]:
    return sa.Column(name, type_)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
