"""Alembic's scripts. One that was released never changes, and nor does what it calls here."""

from alembic import op

_TENANT, _TASK = (f"current_setting('fumehood.{name}', true)" for name in ("tenant", "task"))
EVERYONE = f"{_TENANT} = '*'"
OF_TENANT = f"({EVERYONE} OR tenant = {_TENANT})"
OF_TASK = f"({OF_TENANT} AND ({_TASK} = '' OR task = {_TASK}))"
PRESENTED = f"'?' || digest = {_TENANT}"


def fence(table: str, rows: str, *, also_read: str | None = None) -> None:
    """On PostgreSQL, let a transaction see and write only these rows."""
    if op.get_bind().dialect.name != "postgresql":
        return
    op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    op.execute(f"CREATE POLICY own ON {table} USING ({rows}) WITH CHECK ({rows})")
    if also_read:
        op.execute(f"CREATE POLICY also ON {table} FOR SELECT USING ({also_read})")
