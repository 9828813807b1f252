"""Usage by the hour and the month, sliding windows, and stored bytes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

from fumehood.server.store.migrations import OF_TENANT, fence

revision, down_revision = "002", "001"


def upgrade() -> None:
    counts = ("api_calls", "refusals", "model_calls", "estimated_calls", "input_tokens", "output_tokens")
    op.create_table(
        "usage",
        *(Column(name, Text, primary_key=True) for name in ("tenant", "span")),
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, BigInteger, nullable=False) for name in counts),
        *(Column(name, Double, nullable=False) for name in ("cost", "compute_seconds")),
    )
    op.create_table(
        "windows",
        *(Column(name, Text, primary_key=True) for name in ("tenant", "name")),
        Column("entries", Text, nullable=False),
    )
    op.create_table(
        "holdings", Column("tenant", Text, primary_key=True), Column("bytes", BigInteger, nullable=False)
    )
    for table in ("usage", "windows", "holdings"):
        fence(table, OF_TENANT)
