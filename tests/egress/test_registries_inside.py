"""Which index a real sandbox gets."""

import os

import pytest
from parts import need_program

from fumehood.egress.registries import machine


@pytest.fixture
def index(https, tmp_path, monkeypatch):
    """The one that the system's settings name."""
    need_program("curl")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_"))]:
        monkeypatch.delenv(name)
    (etc := tmp_path / "etc").mkdir()
    monkeypatch.setenv("HOME", str(etc))
    monkeypatch.setattr(machine, "ETC", str(etc))
    index = https("index.test")
    (etc / "pip.conf").write_text(f"[global]\nindex-url = https://{index.address}/simple")
    return index


def test_a_pip_conf_in_the_workspace_does_not_choose(sandbox, network, https, index, workspace, monkeypatch):
    planted = https("planted.test")
    (workspace / "pip.conf").write_text(f"[global]\nindex-url = {planted.url}/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(workspace / "pip.conf"))
    section = network(index, planted, allow=[], registries=["pip"])
    box = sandbox(network=section, workspace=workspace)
    assert box.run("printenv PIP_INDEX_URL").stdout == f"{index.url}/simple/\n"
    assert not box.run(f"curl -f {planted.url}/simple/").ok and not planted.connections
    assert sandbox(network=section).run(f"curl -f {planted.url}/simple/").ok
