"""The example runs, and the manual's code prints what its comments say."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fumehood import Policy

pytestmark = pytest.mark.once
ROOT = Path(__file__).parents[2]


def test_the_example_sends_the_users_mail_alone():
    output = subprocess.check_output([sys.executable, ROOT / "examples/gate.py"], text=True)
    assert "'eve@evil.example' in to came from the result of read_inbox" in output
    assert output.endswith("Outbox: bo@example.com\n")


@pytest.mark.parametrize("page", ["gate.md", "flow.md"])
def test_a_page_runs_from_top_to_bottom(page, capsys):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    for text in (text for language, text in blocks if language == "toml"):
        Policy.from_dict(tomllib.loads(text))
    code = "\n".join(text for language, text in blocks if language == "python")
    exec(code, {})
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised
