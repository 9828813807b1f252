"""Logins."""

revision, down_revision = "004", "003"


def upgrade() -> None:
    pass
