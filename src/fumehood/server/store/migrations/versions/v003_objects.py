"""Objects, and the databases of agents' SQL."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

from fumehood.server.store.migrations import OF_TASK, OF_TENANT, fence

revision, down_revision = "003", "002"


def upgrade() -> None:
    op.create_table(
        "objects",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("tenant", "task", "space")),
        Column("key", Text().with_variant(Text(collation="C"), "postgresql")),
        *(Column(name, BigInteger, nullable=False) for name in ("size", "held")),
        Column("modified", Double, nullable=False),
        Column("writer", Text),
    )
    op.create_table(
        "databases",
        Column("tenant", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("name", "password")),
        Column("ready", Boolean, nullable=False),
        Column("held", BigInteger, nullable=False),
    )
    op.create_index("ix_objects_name", "objects", ["tenant", "space", "task", "key"], unique=True)
    op.create_index("ix_objects_key", "objects", ["key"])

    fence("objects", OF_TASK)
    fence("databases", OF_TENANT)
