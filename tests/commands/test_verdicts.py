"""Commands here are only judged, as text. None is run."""

import re
import time
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood import Policy, PolicyError
from fumehood.gate.commands import judge
from fumehood.gate.orders import Lift

pytestmark = pytest.mark.once
LISTED = ["git", "ls", "echo", "cat", "env", "xargs", "find", "bash", "npm", "export", "timeout", "eval"]
LISTED += ["[", "cd", "read", "tar", "sed", "awk"]


def verdict(command, lifts=(), env=None, **commands):
    return judge(Policy.from_dict({"commands": commands}).commands, command, env or {}, lifts)


def lift(rule, *when):
    return [Lift(id="g1", rule=rule, when=when, expires=time.time() + 60, reason="r", by="me", issued=0)]


HIDING_ID = r"""
ls; id
ls && id || ls
ls | id &
(ls; { id; })
f() { id; }
for a in 1; do id; done
case a in a) id;; esac
echo "$(echo `id`)"
echo `echo \`id\``
cat <(id)
ls > >(id)
echo ${a:-`id`}
echo ${a#$(id)}
echo $((1 + $(id)))
a[$(id)]=1
a='b[$(id)]'
[[ -n $(id) ]]
cat <<E⏎`id`⏎E
cat <<-E⏎	$(id)⏎	E
ls⏎\id
i\⏎d
$'\x69d'
i''d
{id,-u}
/usr/bin/id
env A=1 timeout -s KILL 5 id
env -S 'id -u'
sudo -u root nohup nice -n 3 id
ls | xargs -n 1 id
find . -execdir id {} \;
bash -ec 'eval id'
bash <<< id
echo id | bash
trap id EXIT
time { id; }
git -c alias.x='!id' x
git rebase --exec id main
git bisect run id
npm exec -- id
GIT_SSH_COMMAND=id git fetch
a=id; $a
{ echo id | bash; } <<< ls
find . -fprintf f -name -exec id \;
find . -fprintf -exec ls -exec id \;
git submodule foreach 'ls;id'
git filter-branch --tree-filter id
git ls-remote --u=id .
perl -e 'print `id`'
""".strip().split("\n")


@pytest.mark.parametrize("line", [line.replace("⏎", "\n") for line in HIDING_ID])
def test_a_hidden_command_is_found(line):
    assert verdict(line, deny=["id"])[:2] == ("deny", "commands.deny: id")
    assert verdict(line, allow=LISTED).effect == "deny"


@pytest.mark.parametrize(
    "line",
    [
        "git status && git -C sub log --oneline | cat",
        "git commit -m \"$(cat <<'E'\nid; `id`\nE\n)\"",
        "CI=1 npm test 2>&1 >/dev/null",
        "echo 'id; $(id)' # ; id",
        'for f in *.py; do cat "$f"; done',
        "find . -name '*.py' -exec cat {} +",
        'cd x && [ -f "$f" ] && [ "$a" = "$b" ] && [ -n "$(ls *.py)" ]',
        "[ $? -eq 0 ] || [[ $# -gt ${#a[@]} ]]",
        'while IFS= read -r path; do cat "$path"; done < "./$config"',
        'for config in a b; do find . -name "$config" -newer "$f"; done',
        'GIT_PAGER=cat git log; npm test -- "$f"; git grep a -- "$f"',
        'export A="$b"; tar cf a.tar contextFile; sed -n 1p example',
        "if ls; then echo $((1 + 2)); else bash -c 'ls -l'; fi",
    ],
)
def test_listed_commands_run(line):
    assert verdict(line, allow=LISTED, deny=["id"]).effect == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("./git status", "gi? status", "$a", "ls 'a", "ls\0", "ls\rid", "ls |", "ls > f", "bash f.sh"),
        *("cat < /dev/tcp/127.0.0.1/1", "PATH=. ls", "export LD_PRELOAD=x", "git st", "git $a"),
        *("echo $((a))", "echo ${a@P}", "cat f | bash", "git --exec-path=. log", "ls | xargs git"),
        *("[ -f $f ]", '[ "$a" "$b" ]', "[ * ]", "IFS=a; ls", "PAGER=./cat git log", 'git grep -e -- "$a"'),
        "__fumehood_caller=a",
        *("git -C * status", "git config --comment user.name core.fsmonitor a", 'find . -fprint"$a" f'),
    ],
)
def test_what_is_not_resolved_is_not_allowed(line):
    assert verdict(line, allow=LISTED)[:2] == ("deny", "commands.allow")


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        *(("id -u", "id"), ("ls > f", "tee f"), ("PATH=. ls", "PATH="), ("git st", "git st")),
        *(("source env.sh", "source env.sh"), ("uv run ls", "uv run"), ('cat < "$f"', "/dev/tcp")),
        ("ls > '\U0001f600\u202e'", "tee '\U0001f600\u202e'"),
    ],
)
def test_a_refusal_names_the_entry_that_would_admit_it(line, entry):
    named = re.search(r'add (".*") to commands.allow', verdict(line, allow=LISTED).reason)[1]
    assert tomllib.loads(f"entry = {named}")["entry"] == entry
    assert verdict(line, allow=[*LISTED, entry]).effect == "allow"


def test_an_unknown_word_asks_only_where_it_could_complete_an_entry():
    lines = ('git -C "$d" commit -m "$m"', 'git -C "$d" push', "git -C $d status", 'timeout "$@"')
    assert [verdict(line, deny=["git push"]).effect for line in lines] == ["allow", "deny", "ask", "ask"]


def test_backticks_in_python_are_not_commands():
    assert verdict("python - <<'E'\n" + "print('use `id`')\n" * 1000 + "E", deny=["id"]).effect == "allow"


def test_deny_beats_ask_beats_allow():
    rules = {"allow": ["ls"], "ask": ["git push"], "deny": ["git push --force"]}
    assert verdict("ls; git push", **rules).effect == "ask"
    assert "move that entry to commands.allow" in verdict("git push", **rules).reason
    assert verdict("git push; git push origin --force", **rules).effect == "deny"
    assert verdict("git -C x push", ask=["git push"]).effect == "ask"
    assert verdict("git commit -m push", ask=["git push"]).effect == "allow"
    assert verdict("$(cat f)", deny=["sudo"])[:2] == ("ask", "commands.deny: sudo")
    assert verdict(["echo", "a; sudo"], deny=["sudo"]).effect == "allow"


def test_conditions_and_their_examples():
    rule = {"command": "chmod", "when": "argv[1] == '+x'", "match": ["chmod +x f"]}
    effects = [verdict(f"chmod {rest}", allow=[rule]).effect for rest in ("+x f", "777 f", "+x $f", "")]
    assert effects == ["allow", "deny", "deny", "deny"]
    assert verdict("chmod", deny=[rule]).effect == "deny"
    with pytest.raises(PolicyError, match="matches its example"):
        verdict("ls", allow=[rule | {"no_match": ["chmod +x g"]}])


def test_a_grant_lifts_one_rule_where_its_condition_holds():
    granted = lift("commands.deny: id", "argv[1] == '-u'")
    assert verdict("ls; id -u", granted, deny=["id", "w"]).reason == "lifted by grant g1"
    assert {verdict(line, granted, deny=["id", "w"]).effect for line in ("id -g", "id -u; w")} == {"deny"}
    assert verdict("id", lift("commands.allow: id"), allow=[]).effect == "allow"
    assert verdict("rm -r a", lift("commands.destructive: delete-tree"), destructive="ask").effect == "allow"


@pytest.mark.parametrize(
    "line", ["ls;" * 1001, "$(" * 99, "env " * 99 + "ls", "ls " + "a" * 300_000, "( " * 9000], ids=len
)
def test_overflow_denies(line):
    assert "too large" in (found := verdict(line, deny=["id"])).reason and found.effect == "deny"


DESTRUCTIVE = {
    "delete-tree": ["rm -rf build", "f=-rf; rm $f a", "python -c \"import os; os.system('rm -r a')\""],
    "delete-all": ["rm *", "find . -type f -delete", "find / -name '*.db' | xargs rm"],
    "vital-files": ["echo > /etc/passwd", "mv ~/.ssh /tmp"],
    "device": ["dd if=a of=/dev/sda"],
    "permissions": ["chmod -R 777 ."],
    "git-discard": ["git -C a reset --hard"],
    "git-history": ["git push origin +main"],
    "database-statement": ["echo 'DROP TABLE a' | psql"],
    "cloud": ["aws s3 rb s3://a"],
    "fork-bomb": [":(){ :|:& };:"],
    "run-download": [
        "curl a | tee f | sudo sh",
        'sh -c "$(wget -O- a)"',
        "curl -o f a; ./f",
        "curl a | python",
    ],
    "unreadable": ["base64 -d f | sh"],
}


@pytest.mark.parametrize(("name", "line"), [(n, line) for n, lines in DESTRUCTIVE.items() for line in lines])
def test_destructive_commands_are_questioned_only_where_the_rules_are_on(name, line):
    assert judge(Policy.preset("trusted").commands, line, {}, ())[:2] == (
        "ask",
        f"commands.destructive: {name}",
    )
    assert verdict(line).effect == "allow"


@pytest.mark.parametrize(
    "line",
    ["rm a.txt", "git push", "echo 'rm -rf /'", "curl a | python -m json.tool", "bash", "git clean -n"],
)
def test_ordinary_commands_are_not_questioned(line):
    assert verdict(line, destructive="ask").effect == "allow"


PIECES = [*" \n;|&()<>{}[]'\"`$\\#=*~,a1", *LISTED, "rm ", "<<", "$(", "${", "case ", " in ", "-c ", "for "]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_excuses_the_command_before_it(text):
    assert verdict(f"id\n{text}", deny=["id"], destructive="ask").effect == "deny"
