"""The built-in rules for commands that destroy what is hard to get back.

Disguises are gone by now: each rule sees one plain part. `table` has the rules that are a matter of words,
and `files` those that depend on which paths are meant.
"""

import re
from collections.abc import Iterator

from fumehood.gate.commands.destructive import files, table
from fumehood.gate.commands.destructive.table import Danger
from fumehood.gate.commands.launches import INTERPRETER
from fumehood.gate.commands.model import Argv, Part
from fumehood.gate.commands.runners import git_subcommand

_DOWNLOAD = Danger("run-download", "it runs code that comes from the network")
_HIDDEN = Danger("unreadable", "what it runs cannot be read from the line")
_BOMB = Danger("fork-bomb", "it starts copies of itself without end")
_DATA = Danger("database-statement", "it drops, empties or rewrites stored data")
_CODE = Danger("inline-code", "its code deletes files, or runs what it decodes")
DANGERS = (*files.DANGERS, *table.RULES, _DATA, _CODE, _BOMB, _DOWNLOAD, _HIDDEN)

_CLIENTS = re.compile(
    r"psql|pgcli|mysql|mysqlsh|mycli|mariadb|sqlite3?|duckdb|sqlcmd|sqlplus|isql|usql|cqlsh|clickhouse(-client)?"
    r"|mongo(sh)?|(redis|valkey|keydb)-cli|cockroach|snowsql|bq|influx|cypher-shell|beeline|hive|trino|wrangler|wp"
)
_STATEMENT = re.compile(
    r"\bdrop\s+(table|database|schema|keyspace|user|role|index|view|materialized|owned|column|measurement)"
    r"|\btruncate\s|\bdelete\s+from\b|\bdetach\s+delete\b|\bflush(all|db)\b|^shutdown\b"
    r"|\balter\s+table\s+\S{1,200}\s+(drop|delete)\b|\.(drop\w*|deleteMany|remove)\s*\("
)
_DELETING = re.compile(
    r"\b(rmtree|remove_tree|removedirs|rm_rf?|remove_(dir|entry\w*)|rmSync|rmdirSync|unlink(Sync)?|rimraf)\b"
    r"|\bos\.(remove|truncate)\b|\.(rm|rmdir|removeSync)\s*\(|\b(File|Dir)\.delete\b|Deno\.remove|Remove-Item"
    r"|\b(exec|eval)\b.{0,80}(b64decode|base64|atob|fromhex|decompress)|open\(.{1,3}/dev/(sd|nvme|vd|xvd)"
    r"|\bdup2\(.{0,40}fileno"
)
_FORKING = re.compile(r"\bfork\b.{0,20}\bwhile\b|\b(while|loop|for)\b.{0,40}\bfork\b", re.S)


def dangers(part: Part) -> Iterator[Danger]:
    if part.hazard == "download":
        yield _DOWNLOAD
    elif part.hazard == "recursion":
        yield _BOMB
    elif part.hazard == "hidden":
        yield _HIDDEN
    elif part.kind in ("command", "write"):
        spellings = (part.argv,) if part.guess in ((), part.argv) else (part.argv, part.guess)
        yield from dict.fromkeys(danger for argv in spellings for danger in _of(part, argv))


def _of(part: Part, argv: Argv) -> Iterator[Danger]:
    if part.kind == "write":
        yield from files.of_redirection(part, argv[0])
        return
    name, arguments = (argv[0].name or "").lower(), [word.text for word in argv[1:]]
    yield from files.of_command(name, argv, part)
    if name == "git" and (rest := arguments[git_subcommand(argv) - 1 :]):
        name, arguments = f"git-{rest[0]}", rest[1:]
    yield from table.matching(name, arguments)
    text = "\n".join([*arguments, part.stdin.text.text] if part.stdin and part.stdin.text else arguments)
    if _CLIENTS.fullmatch(name) and _loses_data(text.lower()):
        yield _DATA
    if INTERPRETER.fullmatch(name):
        yield from (_CODE,) if _DELETING.search(text) else ()
        yield from (_BOMB,) if _FORKING.search(text) else ()


def _loses_data(text: str) -> bool:
    text = re.sub(r"/\*[^*]{0,200}\*/", " ", text)
    updates = (each for each in text.split(";") if re.search(r"\bupdate\s+\S{1,200}\s+set\b", each))
    is_unbounded = any(not re.search(r"\bwhere\b(?!\s+(1\s*=\s*1|true)\b)", each) for each in updates)
    return is_unbounded or any(_STATEMENT.search(each) for each in (text, *text.split("\n")[:64]))
