"""Whatever a list allows, real bash runs nothing else. The only programs on its path are two stubs."""

import random
import shutil

import pytest

from fumehood.gate.commands import judge
from fumehood.policy.actions import CommandRule, Commands

pytestmark = pytest.mark.once
ONLY_OK = Commands(allow=(CommandRule(("ok",)),))
PIECES = [*" \n;|&(){}'\"`$\\#", " bad ", " bad ", "ok ", "\\\n", "$(", "${a:-", "<<E\n", "\nE\n", "$'", "<("]
FRAMES = ["ok %s", 'ok "%s"', "ok $(ok %s)", "ok `ok %s`", 'ok "${a:-%s}"', "ok <<E\n%s\nE", "[[ a%s ]]"]
DRIVER = """
while IFS= read -r -d '' line; do
  [[ $(PATH=$PWD/bin "$BASH" -c "$line" 3>&1 >/dev/null 2>&1 </dev/null) ]] && printf '%s\\0' "$line"
done
"""


def test_bash_runs_no_unlisted_program_in_an_allowed_line(box):
    chance = random.Random(0)
    lines = {
        chance.choice(FRAMES) % "".join(chance.choices(PIECES, k=chance.randint(2, 7))) for _ in range(6000)
    }
    allowed = [x for x in sorted(lines) if "bad" in x and judge(ONLY_OK, x, {}, ()).effect == "allow"]
    assert len(allowed) > 300
    box.files.write("bad", "#!/bin/sh\necho ran >&3\n")
    assert box.run(f"mkdir bin; chmod +x bad; mv bad bin; ln -s {shutil.which('true')} bin/ok").ok
    control = "ok `bad`"
    result = box.run(DRIVER, stdin="".join(f"{line}\0" for line in (*allowed, control)))
    assert result.stdout.split("\0") == [control, ""]


STARTING_BAD = r"""
env -u [ab]* ls
env -u $! ls bad
a='($(bad))'; declare -a b=$a
a='$(bad)'; export -a b="($a)"
a='($(bad))'; b=(); declare b="$a"
read -pd PATH <<< elsewhere; ls
read -d -t PATH <<< elsewhere; ls
echo bad | xargs -I{} -L1 env
find . -maxdepth 0 ! -iwholename -name -exec bad \;
echo() { printf bad; }; echo ls | bash
bash <<< $'read a\necho "\nbad\n#"'
a='x -o -v b[$(bad)]'; [ -f $a ]
shopt -so keyword; ls PATH=elsewhere
shopt -s extglob; eval '!(a|ls)'
sed 1ebad a
sed -e'e bad' a
sed 's/a/bad/ew /dev/null' a
awk 'BEGIN { print ";" | "bad" }'
tar Icf bad /dev/null a
""".strip().split("\n")


def test_listed_programs_that_start_another_are_refused(box):
    names = "env ls declare export read echo printf xargs find bash [ sed awk tar shopt eval a"
    listed = Commands(allow=tuple(CommandRule((name,)) for name in names.split()))
    box.files.write("bad", "#!/bin/sh\n: > ran\n")
    assert box.run("chmod +x bad; echo a > a; mkdir elsewhere; cp bad elsewhere/ls").ok
    for line in STARTING_BAD:
        assert box.run(f"(PATH=$PWD:$PATH; {line}\n); rm ran").ok, line
        assert judge(listed, line, {}, ()).effect == "deny", line
