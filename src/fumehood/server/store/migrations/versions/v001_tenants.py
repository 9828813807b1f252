"""Tenants and their keys, sandboxes, approvals and records."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

from fumehood.server.store.migrations import EVERYONE, OF_TASK, OF_TENANT, PRESENTED, fence

revision, down_revision = "001", None


def upgrade() -> None:
    op.create_table(
        "tenants",
        Column("tenant", Text, primary_key=True),
        Column("plan", Text, nullable=False),
        Column("policy", Text),
        Column("created", Double, nullable=False),
        Column("stopped", Text),
    )
    op.create_table(
        "keys",
        Column("id", Text, primary_key=True),
        Column("digest", Text, nullable=False, unique=True),
        Column("tenant", Text, nullable=False, index=True),
        Column("task", Text),
        *(Column(name, Text, nullable=False) for name in ("name", "role", "scopes")),
        Column("created", Double, nullable=False),
        Column("expires", Double),
        Column("revoked", Double),
    )
    op.create_table("replicas", Column("id", Text, primary_key=True), Column("seen", Double, nullable=False))
    op.create_table(
        "sandboxes",
        Column("id", Text, primary_key=True),
        Column("task", Text),
        *(Column(name, Text, nullable=False) for name in ("tenant", "key", "replica", "metadata")),
        *(Column(name, Double, nullable=False) for name in ("started", "expires")),
        Column("ended", Double),
        Column("reason", Text),
    )
    op.create_table(
        "approvals",
        Column("id", Text, primary_key=True),
        Column("task", Text),
        *(Column(name, Text, nullable=False) for name in ("tenant", "replica", "question", "state")),
        *(Column(name, Double, nullable=False) for name in ("asked", "expires")),
        Column("by", Text),
        Column("settled", Double),
    )
    op.create_table(
        "records",
        Column("log", Text, primary_key=True),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, Text) for name in ("tenant", "task", "sandbox", "action", "effect", "kind")),
        *(Column(name, Text, nullable=False) for name in ("time", "line")),
    )
    op.create_index("ix_sandboxes_ended", "sandboxes", ["ended", "tenant"])
    op.create_index("ix_approvals_state", "approvals", ["state", "tenant", "asked"])
    op.create_index("ix_records_time", "records", ["tenant", "time"])
    op.create_index("ix_records_kind", "records", ["tenant", "kind", "time"])

    fence("keys", OF_TASK, also_read=PRESENTED)
    fence("tenants", OF_TENANT, also_read=f"tenant = (SELECT tenant FROM keys WHERE {PRESENTED})")
    fence("replicas", EVERYONE)
    for table in ("sandboxes", "approvals", "records"):
        fence(table, OF_TASK)
