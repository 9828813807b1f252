"""The dashboard's sessions, and its runs of `verify`."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

from fumehood.server.store.migrations import OF_TENANT, PRESENTED, fence

revision, down_revision = "004", "003"


def upgrade() -> None:
    op.create_table(
        "logins",
        Column("digest", Text, primary_key=True),
        Column("tenant", Text, nullable=False, index=True),
        Column("key", Text, nullable=False),
        Column("expires", Double, nullable=False),
    )
    op.create_table(
        "verifications",
        Column("tenant", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("heard", Double, nullable=False),
        Column("done", Integer, nullable=False),
        Column("result", Text),
    )
    fence("logins", OF_TENANT, also_read=PRESENTED)
    fence("verifications", OF_TENANT)
