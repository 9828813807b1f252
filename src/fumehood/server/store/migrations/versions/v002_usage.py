"""Usage."""

revision, down_revision = "002", "001"


def upgrade() -> None:
    pass
