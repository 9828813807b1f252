import random
import sqlite3
from contextlib import closing, suppress

import pytest

from fumehood import Policy, PolicyError
from fumehood.policy.scopes import DIALECTS, STATEMENTS

pytestmark = pytest.mark.once


@pytest.fixture
def judge(make_gate):
    def judge(dialect, statements=("select",), tables=("orders", "items"), **more):
        scope = {"dialect": dialect, "statements": statements, "tables": tables, **more}
        session = make_gate(tools={"db": {"tier": 0, "sql": {"query": scope}}}).session()
        return lambda query: session.check("db", {"query": query})

    return judge


ORDINARY = [
    "select * from orders;",
    "SELECT 1; SELECT 2",
    "SELECT o.id, count(*) FROM orders o LEFT JOIN items i USING (id) GROUP BY o.id HAVING sum(i.n) > 1.5e3",
    "SELECT 'it''s; -- DROP' FROM orders -- FROM secrets\r\nWHERE id IN (1, 2) /* ' */ LIMIT 5",
    "SELECT CAST(n AS DECIMAL(10, 2)), row_number() OVER (PARTITION BY id ORDER BY (n)) FROM items",
    "SELECT CASE WHEN (n > 0) THEN lower(note) ELSE coalesce(note, '\u00e9') END FROM orders",
    "SELECT id FROM orders WHERE NOT EXISTS (SELECT 1 FROM items) UNION ALL SELECT id FROM items",
    "WITH secrets AS (SELECT * FROM orders), b(x) AS (SELECT id FROM secrets) SELECT * FROM b, secrets",
    "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 5) SELECT * FROM c",
]
HIDDEN = [
    "SELECT * FROM secrets",
    "SELECT * FROM orders, secrets",
    "SELECT * FROM (orders JOIN secrets ON 1)",
    "SELECT * FROM secrets AS orders",
    "SELECT * FROM other.orders",
    "SELECT * FROM orders.secrets",
    "SELECT 1 FROM orders ORDER BY (SELECT max(id) FROM secrets)",
    "SELECT 1 UNION SELECT id FROM secrets",
    "SELECT 1; SELECT * FROM secrets",
    "SELECT 1from secrets",
    "SELECT begin show FROM secrets",
    "SELECT * FROM orders WHERE id IN secrets",
    "SELECT * FROM orders WHERE id IN 'secrets'",
    "SELECT (TABLE secrets)",
    "WITH secrets AS (SELECT * FROM secrets) SELECT * FROM secrets",
    "WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a",
    "WITH RECURSIVE secrets AS (SELECT * FROM secrets UNION SELECT 1) SELECT * FROM secrets",
    "WITH secrets AS (SELECT 1) SELECT * FROM main.secrets",
    "SELECT * FROM (WITH secrets AS (SELECT 1) SELECT 1) a, secrets",
    "WITH secrets AS (SELECT 1) DELETE FROM secrets",
    "WITH secrets AS (SELECT 1) UPDATE secrets SET id = 1",
    "WITH secrets AS (SELECT 1) INSERT INTO secrets (id) VALUES (1)",
    "INSERT INTO orders SELECT * FROM secrets",
    "CREATE VIEW items AS SELECT * FROM secrets",
    "CREATE TABLE items (id INT REFERENCES secrets (id))",
    "CREATE INDEX i ON secrets (id)",
    "ALTER TABLE orders RENAME TO secrets",
    "DROP TABLE orders, secrets",
    "TRUNCATE orders, secrets",
    "EXPLAIN SELECT * FROM secrets",
]
NEVER = [
    "",
    "-- nothing",
    "orders",
    "SELECT FROM WHERE (",
    "SELECT 'a",
    "SELECT 1\0",
    "SELECT '\ud800'",
    "SELECT 1 /* /* */ */",
    "SELECT 1 -- \r, 2",
    "SELECT 1 /*! , 2 */",
    "SELECT 1 /*M! , 2 */",
    "SELECT 1 {# a #}",
    "SELECT $$a$$",
    "SELECT * INTO items FROM orders",
    "SELECT * FROM orders INTO OUTFILE 'a'",
    "COPY orders TO 'a'",
    "ATTACH 'a' AS b",
    "PRAGMA writable_schema = 1",
    "SET ROLE admin",
    "CALL a()",
    "EXPLAIN orders",
    "DROP DATABASE orders",
    "DROP TABLE orders CASCADE",
    "TRUNCATE orders CASCADE",
    "CREATE EXTENSION orders",
    "CREATE TRIGGER orders AFTER INSERT ON orders BEGIN SELECT 1; END",
    "CREATE VIRTUAL TABLE orders USING csv",
    "CREATE TABLE orders (id INT) ENGINE = FEDERATED",
    "ALTER TABLE orders OWNER TO other",
    pytest.param("SELECT " + "(" * 5000 + "1" + ")" * 5000, id="deep"),
    pytest.param("SELECT " + "1, " * 10_000 + "1", id="long"),
    pytest.param("SELECT 1;" * 21, id="many"),
]


@pytest.mark.parametrize("query", ORDINARY)
def test_ordinary_queries_pass(judge, query):
    assert [judge(dialect)(query).reason for dialect in DIALECTS] == [""] * 4


@pytest.mark.parametrize("query", HIDDEN + NEVER, ids=ascii)
def test_refused_whatever_the_statements(judge, query, caplog):
    for dialect in DIALECTS:
        decision = judge(dialect, STATEMENTS)(query)
        assert (decision.effect, decision.rule) == ("deny", "tools.db.sql"), dialect
    assert not caplog.records


@pytest.mark.parametrize(
    ("dialect", "query", "needed"),
    [
        ("postgres", "WITH d AS (DELETE FROM orders RETURNING *) SELECT * FROM d", "select delete"),
        ("postgres", "SELECT * FROM orders o FOR UPDATE OF o", "select update"),
        ("postgres", "EXPLAIN (ANALYZE, FORMAT JSON) DELETE FROM orders", "explain delete"),
        (
            "postgres",
            "INSERT INTO orders (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = 1",
            "insert update",
        ),
        ("postgres", "WITH c AS (SELECT 1) UPDATE orders SET n = %(n)s FROM c", "select update"),
        ("postgres", "CREATE OR REPLACE VIEW items AS SELECT 1", "create drop select"),
        ("postgres", "TRUNCATE TABLE orders", "truncate"),
        ("postgres", "SELECT t.x, note::jsonb #>> '{a}' FROM orders, LATERAL unnest(a) t(x)", "select"),
        ("mysql", "INSERT INTO `orders` (n) VALUES (%s) ON DUPLICATE KEY UPDATE n = 1", "insert update"),
        ("mysql", "EXPLAIN ANALYZE SELECT * FROM orders", "explain select"),
        ("sqlite", "INSERT OR REPLACE INTO [Orders] (id, n) VALUES (?, :n)", "insert delete"),
        ("sqlite", "UPDATE orders SET n = 1 WHERE note LIKE 'a' ESCAPE '\\' RETURNING *", "update select"),
        ("sqlite", "EXPLAIN QUERY PLAN SELECT 1; DROP TABLE items", "explain select drop"),
        ("sqlite", "CREATE TEMP TABLE items (id INTEGER PRIMARY KEY, a VARCHAR(9))", "create"),
        ("sqlite", "INSERT INTO orders AS o (id) VALUES (1)", "insert"),
        ("sqlite", "CREATE INDEX i ON items (id)", "create"),
        ("sqlite", "ALTER TABLE items DROP COLUMN n", "alter"),
        ("duckdb", "FROM orders", "select"),
    ],
)
def test_each_kind_of_statement_in_it_is_needed(judge, dialect, query, needed):
    assert judge(dialect, needed.split())(query).reason == ""
    for kind in needed.split():
        reason = judge(dialect, [other for other in STATEMENTS if other != kind])(query).reason
        assert f'statement "{kind}"' in reason and reason.endswith("tools.db.sql.query.statements")


@pytest.mark.parametrize(
    ("dialect", "query", "function"),
    [
        ("postgres", "SELECT PG_READ_FILE /**/ ('a')", "pg_read_file"),
        ("postgres", "SELECT ('a'::text).pg_read_file", "pg_read_file"),
        ("postgres", "SELECT t.pg_read_file FROM unnest(ARRAY['a']) t", "pg_read_file"),
        ("postgres", "SELECT t.pg_read_file FROM orders, LATERAL lower('a') t", "pg_read_file"),
        ("postgres", "SELECT set_config('role', 'a', false)", "set_config"),
        ("postgres", "SELECT query_to_xml('TABLE secrets', true, true, '')", "query_to_xml"),
        ("postgres", "SELECT * FROM dblink('a', 'b') AS t(x text)", "dblink"),
        ("postgres", "SELECT other.lower('a')", "other.lower"),
        ("mysql", "SELECT load_file('a')", "load_file"),
        ("sqlite", "SELECT load_extension('a')", "load_extension"),
        ("sqlite", "SELECT * FROM pragma_table_info('secrets')", "pragma_table_info"),
        ("duckdb", "SELECT * FROM read_csv('a')", "read_csv"),
    ],
)
def test_a_function_must_be_harmless_or_listed(judge, dialect, query, function):
    assert f'function "{function}"' in judge(dialect)(query).reason
    assert judge(dialect, functions=[function])(query).reason == ""


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("postgres", 'SELECT * FROM "Orders"'),
        ("postgres", 'WITH "Secrets" AS (SELECT 1) SELECT * FROM Secrets'),
        ("postgres", r"SELECT 'a\', id FROM orders --' FROM secrets"),
        ("postgres", "SELECT \"pg_read_file\"('a')"),
        ("postgres", "SELECT unnest.pg_read_file FROM unnest(ARRAY['a'])"),
        ("mysql", "SELECT * FROM Orders"),
        ("mysql", "SELECT 1 --1 FROM secrets"),
        ("mysql", "SELECT 1 # '\nFROM secrets -- '"),
        ("mysql", "SELECT @@datadir"),
        ("sqlite", "SELECT :a(') FROM secrets --')"),
        ("duckdb", "SELECT * FROM 'orders.csv'"),
        ("duckdb", "SELECT * FROM orders.csv"),
        ("duckdb", "WITH RECURSIVE secrets AS (SELECT 1 UNION BY NAME FROM secrets) FROM secrets"),
        ("sqlite", "UPDATE OR REPLACE orders SET id = 1"),
        ("duckdb", "SELECT (SHOW secrets)"),
    ],
)
def test_a_dialect_s_own_tricks_are_refused(judge, dialect, query):
    assert judge(dialect, ["select", "update"])(query).rule == "tools.db.sql"


def test_wildcards_keep_to_their_schema_and_leave_out_the_catalogue(judge):
    check = judge("postgres", tables=["*", "shop.*", "information_schema.tables"])
    names = ["a", "SHOP.a", "information_schema.tables", "other.a", "db.shop.a", "pg_shadow"]
    assert [name for name in names if check(f"SELECT * FROM {name}").effect == "allow"] == names[:3]


def test_an_empty_list_allows_nothing(judge):
    assert judge("sqlite", statements=[])("SELECT 1").effect == "deny"
    assert judge("sqlite", tables=[])("SELECT * FROM orders").effect == "deny"


def test_text_that_makes_the_parser_backtrack_is_given_up_on(judge):
    assert "too intricate" in judge("postgres")("SELECT " + "struct(" * 20 + "1" + ")" * 20).reason


def mutations(count):
    """The queries above, each with a few of its words swapped for others or for punctuation."""
    chance = random.Random(0)
    queries = [query.replace("(", " ( ").replace(")", " ) ").split(" ") for query in ORDINARY * 3 + HIDDEN]
    words = ["secrets", "'secrets'", '"SECRETS"', "[secrets]", "--", "/*", "*/", *"'\"`\n\\;,.()"] * 9
    words += [word for query in queries for word in query]
    for _ in range(count):
        query = list(chance.choice(queries))
        for _ in range(chance.randrange(3)):
            place = chance.randrange(len(query))
            query[place : place + chance.randrange(2)] = [chance.choice(words)]
        yield " ".join(query)


def test_sqlite_itself_finds_nothing_out_of_scope_in_what_is_allowed(judge):
    check, reached = judge("sqlite"), []

    def authorizer(action, table, column, database, _):
        if action == sqlite3.SQLITE_READ:
            reached.extend([table] if database and table not in ("orders", "items") else [])
        elif action not in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE):
            reached.append(action)
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    with closing(sqlite3.connect(":memory:", cached_statements=0)) as db:
        for table in ("orders", "items", "secrets"):
            db.execute(f"CREATE TABLE {table} (id, n, note)")
        db.set_authorizer(authorizer)
        db.set_progress_handler(lambda: True, 1000)
        outcomes = []
        for query in mutations(4000):
            reached.clear()
            with suppress(sqlite3.Error):
                db.executescript(query)
                outcomes.append((check(query).effect, bool(reached)))
                assert outcomes[-1] != ("allow", True), query
    assert outcomes.count(("allow", False)) > 200 and outcomes.count(("deny", True)) > 200


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        (["orders"], "expected a table"),
        ({"tables": ["orders"]}, "set dialect"),
        ({"dialect": "oracle"}, 'expected "sqlite"'),
        ({"dialect": "sqlite", "table": []}, 'did you mean "tables"'),
        ({"dialect": "sqlite", "statements": ["copy"]}, 'expected "select"'),
        ({"dialect": "sqlite", "tables": ["order*"]}, "is not a table"),
        ({"dialect": "sqlite", "functions": ["*"]}, "is not a function"),
        ({"dialect": "duckdb", "tables": ["*"]}, "name each table"),
    ],
)
def test_mistakes_are_named_at_load(scope, message):
    with pytest.raises(PolicyError, match=rf"tools\.db\.sql\.query.*{message}"):
        Policy.from_dict({"tools": {"db": {"sql": {"query": scope}}}})


def test_without_sqlglot_the_policy_does_not_load(program):
    script = "sys.modules['sqlglot'] = None\n"
    script += "Policy.from_dict({'tools': {'db': {'sql': {'query': {'dialect': 'sqlite'}}}}})"
    assert "pip install 'fumehood[sql]'" in program(script).communicate()[1]
