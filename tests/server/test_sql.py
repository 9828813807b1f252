"""Agents' SQL, and what it must not reach."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually
from server.keeping import call, stored

from fumehood.server.store.tables import metadata

embedded = pytest.mark.parametrize("stores", ["embedded"])
on_postgres = pytest.mark.parametrize("stores", ["services"])
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n)"


@pytest.fixture(scope="module")
def pairs():
    """A tenant's first statement makes its database, which takes a while."""
    return {}


@pytest.fixture
def pair(server, stores, pairs):
    if stores not in pairs:
        pairs[stores] = server.tenant(), server.tenant()
    return pairs[stores]


@pytest.fixture
def agent(pair):
    return pair[0].agent


def rows(client, statement, *parameters, **more):
    return call(client, "sql_query", statement=statement, parameters=parameters, **more)["rows"]


def execute(client, statement, *parameters, **more):
    return call(client, "sql_execute", statement=statement, parameters=parameters, **more)


def refusal(client, statement, *parameters, tool="sql_execute", **more):
    return call(client, tool, 400, statement=statement, parameters=parameters, **more)


def test_the_same_sql_gives_the_same_answers(pair, agent):
    execute(
        agent, "-- Kept.\n/* A table. */ CREATE TABLE notes (id bigint primary key, body text, mark float)"
    )
    done = execute(agent, "insert into notes values ($1, $2, $3), (2, $4, null)", 1 << 40, "é'%s", 1.5, None)
    assert done == {"columns": [], "rows": [], "truncated": False, "changed": 2}
    assert call(agent, "sql_query", statement="select * from notes order by id;") == {
        "columns": ["id", "body", "mark"],
        "rows": [[2, None, None], [1 << 40, "é'%s", 1.5]],
        "truncated": False,
    }
    assert execute(agent, "update notes set body = '' where id = $1 returning body", 2)["rows"] == [[""]]
    assert "unique" in refusal(agent, "insert into notes (id) values (3), (2)").lower()
    assert "use sql_execute" in refusal(agent, "delete from notes", tool="sql_query")
    refusal(agent, "select 1; delete from notes")
    assert rows(agent, "select count(*) from notes") == [[2]]
    assert stored(pair[0]) > 0


def test_neither_a_neighbours_tables_nor_the_servers_are_there(pair, stores):
    acme, other = (member.agent for member in pair)
    execute(acme, "create table merger_plans (x text)")
    catalog = "select name from sqlite_master" if stores == "embedded" else "select relname from pg_class"
    looking = f"select * from ({catalog}) as found where found.{catalog.split()[1]} = $1"
    assert (rows(acme, looking, "merger_plans"), rows(other, looking, "merger_plans")) == (
        [["merger_plans"]],
        [],
    )
    for table in ("merger_plans", *metadata.tables):
        assert table in refusal(other, f"select * from {table}", tool="sql_query")


@embedded
@pytest.mark.parametrize(
    "statement",
    [
        "copy t to stdout",
        "do $$ begin end $$",
        "reset role",
        "set role none",
        "alter role current_user password 'mine'",
        "grant all on t to public",
        "create function f() returns int return 1",
        "create temp table t (x int)",
        "attach ':memory:' as other",
        "commit",
        "select pg_catalog.PG_ADVISORY_LOCK(7)",
        'select "pg_try_advisory_xact_lock"(7)',
        'select U&"pg_advis\\006fry_lock"(7)',
        "select query_to_xml('select pg_adv' || 'isory_lock(7)', true, true, '')",
        "select (0::oid).lo_create",
        "alter table t set (fillfactor = 10)",
        "alter table t set (toast.autovacuum_vacuum_cost_delay = 100)",
        "/* /* */ select */ reset role",
        "-- \rreset role --\nselect 1",
        "",
    ],
)
def test_other_statements_and_functions_that_burden_the_cluster_are_refused(agent, statement):
    assert "not supported" in refusal(agent, statement)


@embedded
def test_bad_arguments_are_named(agent):
    assert "NUL" in refusal(agent, "select 1\0")
    assert "surrogate" in refusal(agent, "select $1", "\ud800")
    assert "64 bits" in refusal(agent, "select $1", 1 << 63)
    assert "finite" in refusal(agent, "select $1", float("nan"))
    assert "does not fit" in refusal(agent, "select $1", [1])
    assert "JSON path" in refusal(agent, "select json_extract(1, cast(x'ff' as text))")
    assert "need PostgreSQL" in refusal(agent, "select 1", shared=True)


@embedded
def test_sqlite_reaches_no_other_file_and_shows_no_path(agent, tmp_path):
    execute(agent, "create table shape (x blob)")
    assert rows(agent, "select name, x'00ff', 9e999 from pragma_table_info('shape')") == [
        ["x", "\\x00ff", "inf"]
    ]
    for statement in (
        "select * from pragma_database_list",
        "explain pragma temp_store = file",
        f"select load_extension('{tmp_path}/canary')",
    ):
        assert "not authorized" in refusal(agent, statement)
    refusal(agent, f"vacuum into '{tmp_path}/copy'")
    assert not list(tmp_path.iterdir())


def test_results_are_bounded(agent, stores):
    many = call(agent, "sql_query", statement=f"{COUNTING} select i from n")
    assert (many["rows"][-1], many["truncated"]) == ([1000], True)
    wide = call(agent, "sql_query", statement=f"{COUNTING} select $1 from n", parameters=["x" * 400_000])
    assert (len(wide["rows"]), wide["truncated"]) == (2, True)
    huge = "hex(zeroblob(150000000))" if stores == "embedded" else "repeat(repeat('x', 1000), 270000)"
    assert "more memory" in refusal(agent, f"select {huge}", tool="sql_query")
    assert rows(agent, "select 1") == [[1]]


def test_a_statement_has_a_deadline(join, stores):
    agent = join({"limits": {"time": "300ms"}}).agent
    lifting = "1" if stores == "embedded" else "set_config('statement_timeout', '0', false)"
    endless = f"{COUNTING} select count(*) from n, (select {lifting}) as lifted"
    assert "more than 0.3 seconds" in refusal(agent, endless)


@on_postgres
def test_a_login_is_its_tenants_alone_and_keeps_nothing(server, services, pair, agent):
    owner = server.variables["FUMEHOOD_DATABASE"].rpartition("/")[2]
    [[login]], [[neighbour]] = (rows(member.agent, "select session_user") for member in pair)
    for role in (owner, neighbour):
        assert "permission denied" in refusal(agent, "select set_config('role', $1, false)", role)
    assert rows(agent, "select has_database_privilege($1, 'connect')", neighbour) == [[False]]
    assert rows(agent, "select query from pg_stat_activity where usename = $1 limit 1", owner) == [
        ["<insufficient privilege>"]
    ]
    with services.superuser(owner) as connection:
        reach = "select count(*) from unnest(%s::text[]) t where has_table_privilege(%s, t, 'select, insert')"
        counts = [connection.execute(reach, [list(metadata.tables), r]).fetchone()[0] for r in (login, owner)]
        assert counts == [0, len(metadata.tables)]

    assert "permission denied" in refusal(agent, "create table pg_temp.t (x int)")
    assert "read-write" in refusal(
        agent, "select set_config('transaction_read_only', 'off', true)", tool="sql_query"
    )
    execute(
        agent, "select set_config('search_path', 'x', false), set_config('client_encoding', 'SJIS', false)"
    )
    assert rows(agent, "select current_schema(), 'é', 1.10, '\\x00'::bytea") == [
        ["public", "é", "1.10", "\\x00"]
    ]


@on_postgres
def test_a_tenants_statements_take_turns(agent):
    watching = (
        "select (select count(*) from pg_stat_activity where usename = session_user and state = 'active')"
    )
    with ThreadPoolExecutor(6) as pool:
        seen = pool.map(lambda _: rows(agent, f"{watching}, pg_sleep(0.03)")[0][0], range(6))
        assert set(seen) == {1}


@on_postgres
def test_hanging_up_does_not_start_a_second_statement_beside_the_first(server, services, pair, agent):
    sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
    deaf = "select set_config('client_connection_check_interval', '0', false), pg_sleep(2)"
    body = json.dumps({"statement": deaf})
    head = f"POST /v1/tools/sql_query HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {pair[0].keys['agent']}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as link, services.superuser() as watcher:
        link.sendall((head + body).encode())
        eventually(lambda: watcher.execute(sleeping).fetchone()[0])
    assert rows(agent, sleeping) == [[0]]


@on_postgres
def test_a_shared_table_is_fenced_by_tenant_and_by_task(server, pair):
    import psycopg

    acme, other = pair
    with psycopg.connect(server.variables["FUMEHOOD_DATABASE"] + "_shared", autocommit=True) as operator:
        operator.execute(
            "CREATE TABLE orders (tenant text NOT NULL DEFAULT fumehood.tenant(),"
            " task text DEFAULT fumehood.task(), item text); CREATE TABLE unshared (x int);"
            "CALL fumehood.share('orders', 'SELECT, INSERT, UPDATE', by_task => true)"
        )
        with pytest.raises(psycopg.Error, match="fences only"):
            operator.execute("CALL fumehood.share('orders', 'TRUNCATE')")
    first, second = (server.client(acme.issue(task=task)) for task in ("a -c b=c", "two"))
    for client, item in ((first, "first"), (second, "second"), (other.agent, "other")):
        execute(client, "insert into orders (item) values ($1)", item, shared=True)

    def items(client, setting="fumehood.none", value=""):
        forged = "select item from orders where set_config($1, $2, false) is not null order by item"
        return [item for [item] in rows(client, forged, setting, value, shared=True)]

    assert [items(each) for each in (first, acme.agent, other.agent)] == [
        ["first"],
        ["first", "second"],
        ["other"],
    ]
    for setting, value in (("tenant", other.name), ("tenant", "*"), ("task", "two"), ("task", "")):
        assert items(first, f"fumehood.first_{setting}", value) == ["first"]
    for statement, value in (
        ("insert into orders (tenant) values (set_config('fumehood.first_tenant', $1, false))", other.name),
        ("update orders set task = set_config('fumehood.first_task', $1, false)", "two"),
    ):
        assert "row-level security" in refusal(first, statement, value, shared=True)
    for statement in ("delete from orders", "truncate orders", "table unshared", "create table mine (x int)"):
        assert "permission denied" in refusal(first, statement, shared=True)
    assert "owner" in refusal(first, "alter table orders disable row level security", shared=True)
    for statement in (
        "/* Rows Removed by Filter */ EXPLAIN ANALYZE select * from orders where item = 'other'",
        "select pg_stat_get_xact_tuples_fetched('orders'::regclass)",
        "select table_to_xml(('pg_st' || 'at_activity')::regclass, true, true, '')",
    ):
        assert "not supported" in refusal(first, statement, shared=True)
    assert rows(first, "explain select 1")


@embedded
def test_a_policy_can_keep_tasks_out_of_the_tenants_tables(server, join):
    acme = join({"tools": {"sql_query": {"when": "args.shared || session.task == null"}}})
    assert rows(acme.agent, "select 1") == [[1]]
    assert "does not hold" in call(
        server.client(acme.issue(task="one")), "sql_query", 403, statement="select 1"
    )
