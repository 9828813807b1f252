"""PostgreSQL: the URL's role owns the tables and migrates them, and all other work is done as a second role.

That one owns nothing, and row-level security is forced on every table, so a query with no filter still sees
only the rows of its transaction's scope.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, text

from fumehood.errors import FumehoodError
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import metadata

_MIGRATING, ADMITTING = 0x66756D65, 0x66756D66
"""Advisory locks."""
_OLDEST = 15
_PATIENCE = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 5, "keepalives_interval": 1}
_REMEDY = (
    "CREATE ROLE fumehood LOGIN CREATEROLE CREATEDB PASSWORD '...'; "
    "CREATE DATABASE fumehood OWNER fumehood ENCODING 'UTF8' TEMPLATE template0"
)
_ENTER = text("SELECT set_config('fumehood.tenant', :tenant, true), set_config('fumehood.task', :task, true)")
_BYPASSING = text(
    "SELECT rolname FROM pg_roles WHERE (rolsuper OR rolbypassrls OR rolreplication"
    " OR rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'))"
    " AND pg_has_role(session_user, oid, 'MEMBER') ORDER BY rolname <> session_user"
)
_UNFENCED = text(
    "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:tables AS regclass[]))"
    " AND NOT (relrowsecurity AND relforcerowsecurity)"
)
_OWNED = text(
    "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:tables AS regclass[]))"
    " AND pg_has_role(:role, relowner, 'MEMBER')"
)


def parameters(url: str) -> dict[str, Any]:
    """What libpq is told. The error never repeats the URL, which may hold a password."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    scheme, _, rest = url.partition("://")
    try:
        if scheme.removesuffix("+psycopg") in ("postgresql", "postgres"):
            return {**_PATIENCE, **conninfo_to_dict(f"postgresql://{rest}"), "client_encoding": "UTF8"}
    except (ProgrammingError, UnicodeError):
        pass
    raise FumehoodError("the database's URL must look like postgresql://USER:PASSWORD@HOST/NAME")


def connect(url: str, connections: int, migrate: Callable[[Connection], None]) -> Engine:
    engine = create_engine(
        "postgresql+psycopg://",
        connect_args=parameters(url),
        pool_size=connections,
        pool_timeout=5,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    try:
        with engine.begin() as connection:
            _refuse_unfit(connection)
            connection.execute(text("SELECT pg_advisory_xact_lock(:number)"), {"number": _MIGRATING})
            migrate(connection)
            entering = _make_working_role(connection)
    finally:
        engine.dispose()

    @event.listens_for(engine, "connect")
    def _(connection: Any, _: object) -> None:
        """A replica that freezes must not keep the rows that it has locked."""
        connection.execute(entering)
        connection.execute("SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s'")
        connection.commit()

    return engine


def enter(connection: Connection, scope: Scope) -> None:
    connection.execute(_ENTER, {"tenant": scope.tenant, "task": (scope.task or "").replace("\0", "\\x00")})


def working_role(database: str) -> str:
    """Roles are the whole cluster's."""
    return f"fumehood_{hashlib.sha256(database.encode()).hexdigest()[:12]}"


def _refuse_unfit(connection: Connection) -> None:
    if (connection.dialect.server_version_info or (0,)) < (_OLDEST,):
        raise FumehoodError(f"the server needs PostgreSQL {_OLDEST} or later")
    if role := connection.scalar(_BYPASSING):
        raise FumehoodError(
            f"the database's role is, or can become, {role}, which bypasses row-level security. Give the "
            f"server a role of its own: {_REMEDY}"
        )
    if connection.scalar(text("SHOW server_encoding")) != "UTF8":
        raise FumehoodError(f"the database's encoding must be UTF8: {_REMEDY}")


def _make_working_role(connection: Connection) -> str:
    """Returns the statements that enter it."""
    tables = {"tables": list(metadata.tables)}
    if table := connection.scalar(_UNFENCED, tables):
        raise FumehoodError(f"row-level security is off for {table}; ENABLE and FORCE it again")
    database, schema = connection.execute(
        text("SELECT current_database(), quote_ident(current_schema())")
    ).one()
    role = working_role(database)
    if not connection.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}):
        connection.exec_driver_sql(f"CREATE ROLE {role} NOLOGIN")
    # From version 16, whoever makes a role is a member of it, but cannot become it until that is granted.
    way = "SET" if (connection.dialect.server_version_info or ()) >= (16,) else "MEMBER"
    if not connection.scalar(text("SELECT pg_has_role(:role, :way)"), {"role": role, "way": way}):
        connection.exec_driver_sql(f"GRANT {role} TO SESSION_USER")
        _refuse_unfit(connection)
    if table := connection.scalar(_OWNED, tables | {"role": role}):
        raise FumehoodError(f"{role} owns {table}, or can become its owner, and so could lift its security")
    grants = f"GRANT USAGE ON SCHEMA {schema} TO {role};"
    grants += f"GRANT SELECT, INSERT, UPDATE, DELETE ON {', '.join(metadata.tables)} TO {role};"
    connection.exec_driver_sql(f"{grants} REVOKE UPDATE, DELETE ON records FROM {role}")
    return f"SET ROLE {role}; SET search_path = {schema}"  # "$user" in the path would now mean another.
