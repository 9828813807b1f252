"""What tenants keep here: objects, and the databases of their agents' SQL."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table, Text

from fumehood.server.store.tables import Words, metadata

objects = Table(
    "objects",
    metadata,
    Column("id", Text, primary_key=True),  # The name of its bytes, under the tenant's prefix.
    Column("tenant", Text, nullable=False),
    Column("task", Words, nullable=False),  # Empty for none, since an index takes two NULLs to differ.
    Column("space", Text, nullable=False),
    Column("key", Words().with_variant(Words(collation="C"), "postgresql")),  # None, unless it can be read.
    Column("size", BigInteger, nullable=False),
    Column("held", BigInteger, nullable=False),  # Of the tenant's quota.
    Column("modified", Double, nullable=False),
    Column("writer", Text),  # The replica that is still receiving it.
    Index("ix_objects_name", "tenant", "space", "task", "key", unique=True),
    Index("ix_objects_key", "key"),
)
databases = Table(
    "databases",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, nullable=False),  # Of its file; on PostgreSQL, of its database and its login.
    Column("password", Text, nullable=False),
    Column("ready", Boolean, nullable=False),
    Column("held", BigInteger, nullable=False),
)
