"""What `explain` says is what a real sandbox does, both ways."""

import shutil
from collections import Counter
from itertools import product

import pytest
from egress.servers import Web
from explain import generated, reader
from hypothesis import given
from hypothesis import strategies as st
from parts import need

from fumehood import FumehoodError, Policy, Sandbox

pytestmark = pytest.mark.filterwarnings("ignore::fumehood.FumehoodWarning")

TRY_FILES = """
for path; do
    { read -rn4 text < "$path"; } 2> /dev/null && [ "$text" = host ] && echo "$path"
    { printf ' %s' "$path" >> "$path"; } 2> /dev/null
done; true
"""
TRY_REQUESTS = """
import http.client
for number, (host, port, method, path) in enumerate(requests):
    connection = http.client.HTTPConnection(host, port, timeout=10)
    try:
        connection.request(method, path, headers={"X-Number": number})
        connection.getresponse().read()
    except OSError:
        pass
    connection.close()
"""


@pytest.mark.parametrize(("backend", "count"), [("native", 30), ("landlock", 25)])
def test_files(backend, count, explain, tmp_path):
    root, seen = tmp_path / "world", Counter()
    waivers = st.sampled_from([["PRIV-3", "FS-4"], ["PRIV-3"]])

    @generated.examples(count)
    @given(generated.files(root, [".vscode", "near", "../ws2", "{}/data/side"]), waivers)
    def agree(files, waived):
        shutil.rmtree(root, ignore_errors=True)
        generated.plant(root)
        document = {"files": files, "accept_unenforced": waived}
        report = explain(document, "--backend", backend, folder=root / "ws")
        paths = [root / file for file in generated.FILES]
        links = [root / link for link in generated.LINKS]
        paths += [link / "f" for link in links if reader.may(report, "read", link.parent)]
        try:
            with Sandbox(Policy.from_dict(document), workspace=root / "ws", backend=backend) as box:
                read = box.run(["bash", "-c", TRY_FILES, "-", *map(str, paths)]).stdout.split()
        except FumehoodError as refusal:
            assert str(refusal) in report["refusals"]
            return
        assert not report["refusals"]
        for path in paths:
            done = str(path) in read, str(path) in path.read_text().split()
            assert (reader.may(report, "read", path), reader.may(report, "change", path)) == done, path
            seen[done] += 1

    agree()
    assert min(seen[False, False], seen[True, False], seen[True, True]) > 20


@pytest.mark.once
def test_network(explain):
    """Every name is pinned to the test's own listeners, so nothing else is looked up or dialled."""
    with Web("one") as one, Web("two") as two:
        ports, seen = sorted([one.port, two.port]), Counter()
        requests = list(product(generated.NAMES, ports, generated.METHODS, generated.PATHS))

        @generated.examples(16)
        @given(generated.network(ports))
        def agree(network):
            report = explain({"network": network}, "--private", "--backend", "native")
            with Sandbox(Policy.from_dict({"network": network}), backend="native") as box:
                assert box.run_code(TRY_REQUESTS, inputs={"requests": requests}).ok
            arrived = {requests[int(asked.headers["X-Number"])] for asked in one.requests + two.requests}
            one.requests, two.requests = [], []
            assert {request for request in requests if reader.may_request(report, *request)} == arrived
            seen.update(arrived=len(arrived), refused=len(requests) - len(arrived))

        agree()
    assert min(seen["arrived"], seen["refused"]) > 100


def test_a_grant_of_the_root_leaves_out_tmp_but_not_a_grant_there(explain, sandbox, canary):
    need(canary.is_relative_to("/tmp") or canary.is_relative_to("/var/tmp"), "temporary files under /tmp")
    root, own = ({"files": {"read": [entry]}} for entry in ("/", str(canary)))
    for read, readable in ((["/"], False), (["/", str(canary)], True)):
        assert reader.may(explain({"files": {"read": read}}, "--private"), "read", canary) == readable
        assert sandbox(files={"read": read}).run(["cat", canary]).ok == readable
    assert not Policy.from_dict(root).narrow(Policy.from_dict(own)).files.read
