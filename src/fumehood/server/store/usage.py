"""What each tenant has used."""

from sqlalchemy import BigInteger, Column, Double, Table, Text

from fumehood.server.store.tables import Words, metadata

COUNTS = ("api_calls", "refusals", "model_calls", "estimated_calls", "input_tokens", "output_tokens")
AMOUNTS = ("cost", "compute_seconds")

usage = Table(
    "usage",
    metadata,
    Column("tenant", Words, primary_key=True),
    Column("span", Text, primary_key=True),  # "hour" or "month".
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
    *(Column(name, Double, nullable=False) for name in AMOUNTS),
)
windows = Table(
    "windows",
    metadata,
    Column("tenant", Words, primary_key=True),
    Column("name", Words, primary_key=True),
    Column("entries", Text, nullable=False),  # JSON: when each amount is free again.
)
holdings = Table(
    "holdings",
    metadata,
    Column("tenant", Words, primary_key=True),
    Column("bytes", BigInteger, nullable=False),
)
