"""On PostgreSQL, each tenant's SQL has a login and a database of its own, and one more database is shared.

Schemas would not do. Every role can read the catalog of the database that it is in, with all the names, views
and defaults of its neighbours. No agent enters the server's database, and none can make anything in the
shared one.

There, a table's policy asks who is calling. Any query can change a setting, but not the value that the
connection began with, and `set_config` of NULL goes back to that value and returns it.

Every call but `login` blocks.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.sql import SQL, Identifier, Literal

from fumehood.server.store import postgres
from fumehood.server.store.scope import Scope

_SHARING = """
CREATE SCHEMA IF NOT EXISTS fumehood;
GRANT USAGE ON SCHEMA fumehood TO {agents};
CREATE OR REPLACE FUNCTION fumehood.tenant() RETURNS text STABLE
    RETURN nullif(set_config('fumehood.first_tenant', NULL, true), '');
CREATE OR REPLACE FUNCTION fumehood.task() RETURNS text STABLE
    RETURN nullif(set_config('fumehood.first_task', NULL, true), '');
CREATE OR REPLACE PROCEDURE fumehood.share(name regclass, rights text = 'SELECT', by_task boolean = false)
LANGUAGE plpgsql AS $$
DECLARE
    agents text = '{agents}';
    fence text = 'tenant = (SELECT fumehood.tenant())';
BEGIN
    IF rights || ',' !~* '^( *(SELECT|INSERT|UPDATE|DELETE) *,)+$' THEN
        RAISE 'row-level security fences only SELECT, INSERT, UPDATE and DELETE';
    END IF;
    IF by_task THEN
        fence = fence || ' AND ((SELECT fumehood.task()) IS NULL OR task = (SELECT fumehood.task()))';
    END IF;
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
    EXECUTE format('DROP POLICY IF EXISTS fumehood_open ON %s', name);
    EXECUTE format('DROP POLICY IF EXISTS fumehood_fence ON %s', name);
    EXECUTE format('CREATE POLICY fumehood_open ON %s TO %s USING (true)', name, agents);
    EXECUTE format('CREATE POLICY fumehood_fence ON %s AS RESTRICTIVE TO %s USING (%s)', name, agents, fence);
    EXECUTE format('REVOKE ALL ON %s FROM %s', name, agents);
    EXECUTE format('GRANT %s ON %s TO %s', rights, name, agents);
END $$;
REVOKE ALL ON PROCEDURE fumehood.share FROM PUBLIC
"""


class Cluster:
    def __init__(self, url: str) -> None:
        self._address = make_conninfo(**postgres.parameters(url))
        with self._alone() as connection:
            self.shared = f"{connection.info.dbname.encode()[:56].decode(errors='ignore')}_shared"
            self._agents = f"{postgres.working_role(connection.info.dbname)}_agents"
            self.is_able = _has(
                connection, "pg_roles WHERE rolname = session_user AND rolcreatedb AND rolcreaterole"
            )
            if self.is_able:
                if not _has(connection, "pg_roles WHERE rolname = %s", self._agents):
                    connection.execute(SQL("CREATE ROLE {} NOLOGIN").format(Identifier(self._agents)))
                self._make_database(connection, self.shared, self._agents, _SHARING)

    def admit(self, name: str, password: str) -> None:
        """It finishes whatever an earlier try left undone."""
        with self._alone() as connection:
            if not _has(connection, "pg_roles WHERE rolname = %s", name):
                verifier = connection.pgconn.encrypt_password(password.encode(), name.encode())
                making = SQL("CREATE ROLE {} LOGIN CONNECTION LIMIT 16 PASSWORD {} IN ROLE {}")
                connection.execute(
                    making.format(Identifier(name), Literal(verifier.decode()), Identifier(self._agents))
                )
            self._make_database(connection, name, name, "GRANT CREATE ON SCHEMA public TO {agents}")

    def login(self, name: str, password: str, scope: Scope, seconds: float, shared: bool) -> str:
        settings = {
            "fumehood.first_tenant": scope.tenant,
            "fumehood.first_task": scope.task or "",
            "statement_timeout": f"{max(round(seconds * 1000), 1)}",
            "client_connection_check_interval": "1s",
            "client_min_messages": "error",
            "max_parallel_workers_per_gather": "0",
            "jit": "off",
        }
        escaped = {setting: re.sub(r"[\s\\]", r"\\\g<0>", value) for setting, value in settings.items()}
        options = " ".join(f"-c {setting}={value}" for setting, value in escaped.items())
        where = {"user": name, "password": password, "dbname": self.shared if shared else name}
        return make_conninfo(self._address, **where, options=options)

    @contextmanager
    def _alone(self) -> Iterator[psycopg.Connection]:
        """As the server's own role, while no other replica does the like."""
        with psycopg.connect(self._address, autocommit=True) as connection:
            connection.execute("SET statement_timeout = '60s'")
            connection.execute("SELECT pg_advisory_lock(%s)", [postgres.ADMITTING])
            yield connection

    def _make_database(self, connection: psycopg.Connection, name: str, role: str, inside: str) -> None:
        names = {"name": Identifier(name), "agents": Identifier(role)}
        if not _has(connection, "pg_database WHERE datname = %s", name):
            making = SQL("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
            connection.execute(making.format(**names))
        closing = "REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO {agents};"
        with psycopg.connect(self._address, dbname=name) as within:
            within.execute(SQL(closing + inside).format(**names))


def _has(connection: psycopg.Connection, rows: str, *values: str) -> bool:
    return bool(connection.execute(f"SELECT FROM {rows}", values).rowcount)
