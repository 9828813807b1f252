import dataclasses
import inspect
from typing import Literal, NotRequired, TypedDict

import pytest

from fumehood import Gate, Policy, Session, Unsupported

pytestmark = pytest.mark.once

Header = TypedDict("Header", {"content-type": str, "from": NotRequired[str]})
AWKWARD = 'Ends with \\ and """ and */ and "'


@dataclasses.dataclass
class Tree:
    children: "list[Tree]"


def test_python_stubs_are_valid_and_typed(host):
    @host.gate.tool(tier=0, name="class")
    def odd(
        tree: Tree, /, session: Session, *, mode: Literal["a", 1] = "a", **rest: int
    ) -> Header | None: ...

    def quoted(): ...

    quoted.__doc__ = AWKWARD
    host.gate.tool(quoted, tier=0)
    exec(stubs := host.session.stubs(), scope := {})
    assert "def class_(tree: Tree, /, *, mode: Literal['a', 1] = 'a', **rest: int) -> Header | None" in stubs
    assert "class Tree(TypedDict):\n    children: list[Tree]" in stubs
    assert "def draw_it(point: Point) -> Drawing" in stubs
    assert list(scope["Header"].__annotations__) == ["content-type", "from"]
    assert (scope["Colour"].BLUE, inspect.getdoc(scope["quoted"])) == ("blue", AWKWARD)


def test_other_stubs(host):
    stubs = host.session.stubs("javascript")
    assert (
        "/** Add two numbers. */\ndeclare function add(args: { a: number; b?: number }): Promise<number>;"
        in stubs
    )
    assert "interface Drawing { points: Point[]; title?: string | null }" in stubs
    assert 'type Colour = "red" | "blue";' in stubs
    assert "add a=<number> [b=<number>] -> number" in host.session.stubs("bash")
    with pytest.raises(Unsupported, match="python, javascript, bash"):
        host.session.stubs("cobol")


def test_only_what_is_offered_is_mentioned(host):
    narrowed = host.gate.session(policy=Policy.from_dict({"tools": {"add": {"tier": 0}}}))
    for text in (narrowed.stubs(), narrowed.guidance()):
        assert "add" in text and "note" not in text
    assert "Tools that need approval every time: send." in host.session.guidance()
    assert "note: only when `args.text != 'rude'`." in host.session.guidance()


def test_guidance_says_what_it_is_and_holds_no_secret(monkeypatch):
    monkeypatch.setenv("SOURCE_NAME", "canary-value")
    policy = {
        "network": {"allow": ["api.test"]},
        "secrets": {"TOKEN": {"from": "env:SOURCE_NAME", "hosts": ["api.test"]}},
        "env": {"set": {"PLAIN": "canary-setting"}},
        "commands": {"ask": ["git push"]},
    }
    text = Gate(Policy.from_dict(policy)).session().guidance()
    assert all(part in text for part in ("guidance only", "api.test", "git push"))
    assert "SOURCE_NAME" not in text and "canary" not in text
