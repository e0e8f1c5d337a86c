"""The coverage service's tables. All of them are operational state, and none is evidence."""

import sqlalchemy as sa

from bitexact_store.tables import _column, _key, metadata

# Only ever appended to. Each body is an `AlertChange` as JSON.
alert_changes = sa.Table(
    "alert_changes", metadata, _key("position"), _column("body", sa.LargeBinary)
)
