"""What the recorder needs for the expectations ledger, and the corpus report's index."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
