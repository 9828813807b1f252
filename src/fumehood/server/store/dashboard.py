"""What the dashboard keeps."""

from sqlalchemy import Column, Double, Integer, Table, Text

from fumehood.server.store.tables import Words, metadata

logins = Table(
    "logins",
    metadata,
    Column("digest", Text, primary_key=True),  # Of the cookie.
    Column("tenant", Words, nullable=False, index=True),
    Column("key", Text, nullable=False),  # Its digest.
    Column("expires", Double, nullable=False),
)
verifications = Table(
    "verifications",
    metadata,
    Column("tenant", Words, primary_key=True),
    Column("state", Text, nullable=False),  # Of the latest run: running, finished or failed.
    Column("heard", Double, nullable=False),
    Column("done", Integer, nullable=False),  # How many promises it has tried.
    Column("result", Text),  # Of the latest that finished, in JSON.
)
