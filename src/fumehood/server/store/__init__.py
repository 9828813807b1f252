"""What the server keeps: rows in SQLite or PostgreSQL."""

from fumehood.server.store import dashboard as dashboard
from fumehood.server.store import kept as kept
from fumehood.server.store import usage as usage
