import os

import pytest

promise = pytest.mark.promise
EVERYWHERE = "env; cat /proc/[0-9]*/environ"


@promise("ENV-1")
def test_only_passed_variables_enter(sandbox, fresh, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", secret := os.urandom(8).hex())
    passing = sandbox(env={"pass": ["SECRET_*"], "set": {"TZ": "UTC"}}, backend=fresh)
    assert passing.run("echo $SECRET_TOKEN $TZ").stdout == f"{secret} UTC\n"
    box = sandbox(backend=fresh)
    assert secret not in str(box.run_code("import os; dict(os.environ)").value) + box.run(EVERYWHERE).stdout


SEARCH = """
def holds(halves):
    with open('/proc/self/mem', 'rb', 0) as memory:
        for line in open('/proc/self/maps').readlines():
            first, last = (int(end, 16) for end in line.split()[0].split('-'))
            if line.split()[1].startswith('rw'):
                memory.seek(first)
                pieces = memory.read(last - first).split(halves[0].encode())
                if any(piece.startswith(halves[1].encode()) for piece in pieces[1:]):
                    return True
    return False
holds(halves)
"""


@promise("ENV-1", "STATE-1")
@pytest.mark.native
def test_no_sandbox_inherits_the_memory_of_the_caller_or_of_a_sibling(sandbox, fresh, monkeypatch):
    halves = os.urandom(8).hex(), os.urandom(8).hex()
    monkeypatch.setenv("SECRET_TOKEN", "".join(halves))
    earlier = sandbox(env={"pass": ["SECRET_TOKEN"]}, backend=fresh)
    assert earlier.run_code(SEARCH, inputs={"halves": halves}).value is True
    assert sandbox(backend=fresh).run_code(SEARCH, inputs={"halves": halves}).value is False
