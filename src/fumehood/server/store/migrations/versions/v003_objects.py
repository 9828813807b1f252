"""Objects."""

revision, down_revision = "003", "002"


def upgrade() -> None:
    pass
