"""No request that the OpenAPI document suggests, well or badly formed, is a 500."""

import os
import subprocess
import sys
from collections import defaultdict

import pytest
from server.calling import body

SETTINGS = """
[parameters]
"path.sandbox" = "{box}"
"""
EXAMPLES = os.environ.get("FUMEHOOD_FUZZ_EXAMPLES", "5")


@pytest.mark.timeout(600)
def test_it_finds_no_500(serve, stores, tmp_path):
    from fastapi.routing import iter_route_contexts

    from fumehood.server.app import routes
    from fumehood.server.keys import ROLES

    (plans := tmp_path / "plans.toml").write_text(
        '[plans.enterprise]\napi_calls = "none"\noversight_calls = "none"\n'
    )
    server = serve("--plans", plans)
    phases = "coverage,fuzzing" if stores == "embedded" else "fuzzing"
    groups = defaultdict(list)  # What may end the sandbox or the key goes apart, so the rest find them.
    for route in iter_route_contexts(routes().routes):
        if getattr(route, "include_in_schema", False):
            role = "agent" if set(route.endpoint.need.scopes) & set(ROLES["agent"]) else "admin"
            for method in route.methods:
                ends_it = method == "DELETE" and route.path.endswith(("{sandbox}", "keys/{id}"))
                ends_it |= route.path.endswith(("/timeout", "/refreshes"))
                groups[role, ends_it].append(f"{method} {route.path_format}")
    for (role, ends_it), names in groups.items():
        member, folder = server.tenant({"limits": {"time": "2s"}}), tmp_path / f"{role}-{ends_it}"
        folder.mkdir()
        box = body(member.agent.post("/v2/sandboxes", json={"templateID": "base", "timeout": 3600}), 201)
        (folder / "schemathesis.toml").write_text(SETTINGS.format(box=box["sandboxID"]))
        argv = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--checks", "not_a_server_error", "--phases", phases, "--max-examples", EXAMPLES),
            *("--suppress-health-check", "all", "--no-color"),
            *("--header", f"X-API-Key: {member.keys[role]}"),
            *("--header", f"X-Access-Token: {box['envdAccessToken']}"),
            *(word for name in names for word in ("--include-name", name)),
        ]
        run = subprocess.run(
            argv, cwd=folder, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}
        )
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
        assert f"Tested: {len(names)}\n" in run.stdout, run.stdout[-3000:]
