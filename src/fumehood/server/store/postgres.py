"""PostgreSQL: the URL's role owns the tables and migrates them, and all other work is done as a second role.

That one owns nothing, and row-level security is forced on every table, so a query with no filter still sees
only the rows of its transaction's scope.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, exc, make_url, text

from fumehood.errors import FumehoodError
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import metadata

_MIGRATING = 0x66756D65
_PATIENCE = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 5, "keepalives_interval": 1}
_ENTER = text("SELECT set_config('fumehood.tenant', :tenant, true), set_config('fumehood.task', :task, true)")
_BYPASSING = text(
    "SELECT rolname FROM pg_roles WHERE (rolsuper OR rolbypassrls)"
    " AND pg_has_role(session_user, oid, 'MEMBER') ORDER BY rolname <> session_user"
)
_UNFENCED = text(
    "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:tables AS regclass[]))"
    " AND NOT (relrowsecurity AND relforcerowsecurity)"
)


def connect(url: str, connections: int, migrate: Callable[[Connection], None]) -> Engine:
    try:
        address = make_url(url)
    except (exc.ArgumentError, ValueError):
        address = None
    if not address or address.get_backend_name() not in ("postgresql", "postgres"):
        raise FumehoodError("the database's URL must look like postgresql://USER:PASSWORD@HOST/NAME")
    options = {name: value for name, value in _PATIENCE.items() if name not in address.query}
    engine = create_engine(
        address.set(drivername="postgresql+psycopg"),
        connect_args=options,
        pool_size=connections,
        pool_timeout=5,
        pool_pre_ping=True,
    )
    with engine.begin() as connection:
        _refuse_bypass(connection)
        connection.execute(text("SELECT pg_advisory_xact_lock(:number)"), {"number": _MIGRATING})
        migrate(connection)
        role = _working_role(connection)
    engine.dispose()

    @event.listens_for(engine, "connect")
    def _(connection: Any, _: object) -> None:
        connection.execute(f"SET ROLE {role}; SET statement_timeout = '30s'")
        connection.commit()

    return engine


def enter(connection: Connection, scope: Scope) -> None:
    connection.execute(_ENTER, {"tenant": scope.tenant, "task": (scope.task or "").replace("\0", "\\x00")})


def _refuse_bypass(connection: Connection) -> None:
    if role := connection.scalar(_BYPASSING):
        raise FumehoodError(
            f"the database's role is, or can become, {role}, which bypasses row-level security. Give the "
            "server a role of its own: CREATE ROLE fumehood LOGIN CREATEROLE PASSWORD '...'; "
            "CREATE DATABASE fumehood OWNER fumehood"
        )


def _working_role(connection: Connection) -> str:
    names = list(metadata.tables)
    if table := connection.scalar(_UNFENCED, {"tables": names}):
        raise FumehoodError(f"row-level security is off for {table}; ENABLE and FORCE it again")
    database = connection.scalar(text("SELECT current_database()"))
    role = f"fumehood_{hashlib.sha256(database.encode()).hexdigest()[:12]}"  # Roles are the whole cluster's.
    if not connection.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}):
        connection.exec_driver_sql(f"CREATE ROLE {role} NOLOGIN; GRANT {role} TO SESSION_USER")
    connection.exec_driver_sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {', '.join(names)} TO {role}")
    connection.exec_driver_sql(f"REVOKE UPDATE, DELETE ON records FROM {role}")
    return role
