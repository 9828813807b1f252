"""smolagents' own loop, with a scripted model. What the model is told is read from what it is sent."""

import io
import runpy
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from parts import linger, processes_with

from fumehood import FumehoodWarning, Gate, Policy, PolicyError, SandboxError

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:.*has decorators other than")]


@pytest.fixture
def smol(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import smolagents

    return smolagents


@pytest.fixture
def executor(smol):
    from fumehood.integrations.smolagents import FumehoodExecutor

    with ExitStack() as stack:

        def executor(policy=None, **options):
            made = FumehoodExecutor(
                Policy.from_dict(policy) if isinstance(policy, dict) else policy, **options
            )
            stack.callback(made.cleanup)
            return made

        yield executor


@pytest.fixture
def agent(smol, executor):
    class Script(smol.Model):
        def __init__(self, steps):
            super().__init__()
            self.steps, self.heard = list(steps), []

        def generate(self, messages, **_):
            self.heard.append(messages[-1].content[0]["text"])
            self.everything = "\n".join(message.content[0]["text"] for message in messages)
            return smol.ChatMessage("assistant", f"<code>{self.steps.pop(0)}</code>")

    def agent(*steps, tools=(), on=None, **options):
        options.setdefault("verbosity_level", smol.LogLevel.OFF)
        return smol.CodeAgent(list(tools), Script(steps), executor=on or executor(), **options)

    return agent


@pytest.fixture
def mail(smol):
    sent = []

    @smol.tool
    def mail(to: str, body: str = "hello") -> str:
        """Send a mail.

        Args:
            to: The address.
            body: The text.
        """
        if not to:
            raise ValueError("no address")
        sent.append((to, body))
        return "sent"

    mail.sent = sent
    return mail


def test_the_example_finishes(smol, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/smolagents_agent.py"))
    said = capsys.readouterr().out
    assert "denied by tools.order.tier" in said
    assert said.endswith("{'total': 6.5, 'ordered': False}\n")


def test_state_lasts_and_the_host_is_out_of_sight(agent, executor, canary):
    steps = "x = 40; print('set'); x + 1", f"print('trying'); open('{canary}').read()", "final_answer(x + 2)"
    shut = agent(*steps)
    assert shut.run("Add.") == 42
    assert shut.model.heard[1].endswith("set\nLast output from code snippet:\n41")
    assert "FileNotFoundError" in shut.model.heard[2]
    assert shut.memory.steps[2].observations.startswith("Execution logs:\ntrying\n")
    granted = agent(*steps, on=executor({"files": {"read": [str(canary)]}}))
    granted.run("Add.")
    assert canary.read_text() in granted.model.heard[2]


def test_tools_run_on_the_host_as_the_policy_says(agent, executor, mail):
    policy = {"tools": {"mail": {"tier": 1, "when": "args.to != 'eve' && args.body == 'hello'"}}}
    steps = "mail('bo')", "mail(to='eve')", "mail(3)", "mail('')", "try: mail('eve')\nexcept Denied: pass"
    made = agent(*steps, "final_answer(1)", tools=[mail], on=executor(policy))
    made.run("Mail.")
    assert mail.sent == [("bo", "hello")]
    expected = "sent", "tools.mail.when", "tools.mail.arguments", "ValueError: no address", "tools.mail.when"
    for words, heard in zip(expected, made.model.heard[1:], strict=True):
        assert words in heard


@pytest.mark.parametrize("granted", [True, False])
def test_a_person_decides(agent, executor, mail, granted):
    gate = Gate(Policy.from_dict({"tools": {"mail": {"tier": 3}}}), approver=lambda request: granted)
    for _ in range(2):  # One gate serves many agents.
        agent("mail('bo')", "final_answer(1)", tools=[mail], on=executor(session=gate.session())).run("Mail.")
    assert mail.sent == [("bo", "hello")] * 2 * granted


def test_a_tool_with_no_tier_stops_the_run_before_the_model_is_called(agent, mail):
    made = agent("final_answer(1)", tools=[mail])
    with pytest.raises(PolicyError, match=r"\[tools.mail\]"):
        made.run("Mail.")
    assert not made.model.heard


def test_a_tool_that_is_never_allowed_names_its_rule(agent, executor, mail):
    policy = {"extends": "untrusted", "tools": {"mail": {"tier": 3}}}
    made = agent("mail('bo')", "final_answer(1)", tools=[mail], on=executor(policy))
    assert made.run("Mail.") == 1
    assert "approvals.tiers must admit tools.mail.tier" in made.model.heard[1] and not mail.sent


def test_a_tool_with_a_generic_signature_gets_only_what_was_given(smol, agent, executor):
    class Generic(smol.Tool):
        name, description, output_type, skip_forward_signature_validation = "find", "Finds.", "any", True

        def __init__(self, **inputs):
            super().__init__()
            self.inputs = {name: {"description": ""} | schema for name, schema in inputs.items()}

        def forward(self, *placed, **named):
            return named

    on = executor({"tools": {"find": {"tier": 0}}})
    find = Generic(most={"type": "integer", "nullable": True}, query={"type": "string"})
    assert agent("final_answer(find(query='a'))", tools=[find], on=on).run("Find.") == {"query": "a"}
    with pytest.raises(ValueError, match="other inputs"):
        agent(tools=[Generic()], on=on).run("Find.")


def test_a_managed_agent_shares_labels_and_not_tools(agent, executor, mail):
    top = executor({"tools": {"mail": {"tier": 1}, "clerk": {"tier": 0, "returns": []}}})
    steps = "mail('bo', body=note)", "final_answer('mailed')"
    below = executor(session=top.session.child())
    clerk = agent(*steps, tools=[mail], on=below, name="clerk", description="Mails.")
    steps = "mail('eve')", "final_answer(clerk(task='Mail Bo.', additional_args={'note': 'hi'}))"
    with agent(*steps[::-1], on=top, managed_agents=[clerk]) as boss:
        assert "mailed" in boss.run("Delegate.")
        assert top.session.labels == {"untrusted"}
        boss.model.steps.append("final_answer(1)")
        boss.run("Do it yourself.")
        assert "this agent was not given mail" in boss.model.heard[-1]
    assert mail.sent == [("bo", "hi")]
    with pytest.raises(SandboxError):
        below.sandbox.run("true")


def test_a_managed_agent_outside_any_sandbox_is_pointed_out(smol, agent, executor):
    clerk = smol.CodeAgent([], smol.Model(), name="clerk", description="Helps.")
    boss = agent("final_answer(1)", on=executor({"tools": {"clerk": {"tier": 0}}}), managed_agents=[clerk])
    with pytest.warns(FumehoodWarning, match="clerk runs its code on the host"):
        boss.run("Delegate.")


def test_variables_go_in_and_only_plain_data_comes_out(agent):
    import numpy

    made = agent("final_answer([object()])", "final_answer(answer={'n': grid * k, 'of': (b'x', {1})})")
    answer = made.run("Scale.", additional_args={"grid": numpy.arange(3), "k": 2})
    assert answer == {"n": [0, 2, 4], "of": (b"x", {1})}
    assert "final_answer takes plain data" in made.model.heard[1]
    with pytest.raises(TypeError, match="'lock' cannot be sent"):
        made.run("Again.", additional_args={"lock": threading.Lock()})


def test_the_final_answer_ends_the_step(agent, executor):
    on = executor()
    step = "try: final_answer('early')\nexcept Exception: pass\nopen('late', 'w')"
    assert agent(step, on=on).run("Stop.") == "early"
    assert not on.sandbox.run("test -e late").ok


def test_an_image_can_be_the_answer(smol, agent):
    answer = agent("from PIL import Image\nfinal_answer(Image.new('RGB', (3, 2), 'red'))").run("Draw.")
    assert isinstance(answer, smol.AgentImage)
    assert answer.to_raw().getpixel((2, 1)) == (255, 0, 0)


def test_a_small_file_cannot_become_a_huge_image_on_the_host(agent):
    made = agent("from PIL import Image\nfinal_answer(Image.new('1', (6000, 6000)))", "final_answer(1)")
    assert made.run("Draw.") == 1
    assert "6000 by 6000" in made.model.heard[1]


def test_a_final_answer_tool_of_ones_own_is_behind_the_gate(smol, agent, executor):
    class Loud(smol.FinalAnswerTool):
        def forward(self, answer):
            return answer.upper()

    with pytest.raises(PolicyError, match=r"tools\.final_answer"):
        agent(tools=[Loud()]).run("Say.")
    on = executor({"tools": {"final_answer": {"tier": 0, "when": "args.answer != 'no'"}}})
    steps = "final_answer('no')", "final_answer({'answer': 'no'})", "final_answer('yes')"
    made = agent(*steps, tools=[Loud()], on=on)
    assert made.run("Say.") == "YES"
    assert "denied by tools.final_answer.when" in made.model.heard[1]


def test_output_filters_reach_the_final_answer(agent, executor):
    on = executor({"filters": {"output": ["pii"]}})
    answer = agent("final_answer('write to ada.byron@' + 'example.com')", on=on).run("Say.")
    assert answer.startswith("write to [") and "ada.byron" not in answer


def test_the_run_outlives_a_timeout(agent, executor):
    made = agent("x = 1\nwhile True: pass", "final_answer(x)", on=executor({"limits": {"cpu_time": "1s"}}))
    assert made.run("Spin.") == 1
    assert "cpu limit" in made.model.heard[1]
    with pytest.raises(ValueError, match="time limit"):
        executor(timeout=2)("import time; time.sleep(600)")


def test_the_run_outlives_a_crash_and_bad_code(agent):
    made = agent("import os; os._exit(3)", "1 +", "10 ** 9999", "final_answer(10 ** 9999)", "final_answer(k)")
    assert made.run("Crash.", additional_args={"k": 7}) == 7
    for words in ("interpreter was restarted", "SyntaxError", "Exceeds the limit"):
        assert words in made.model.everything


def test_output_is_bounded_and_cannot_drive_the_terminal(smol, agent):
    from rich.console import Console

    screen = io.StringIO()
    steps = r"print('\x1b]0;a\tb' + 'x' * 200_000); '\x1b[2J'", r"raise OSError('\x1b[2J')", "final_answer(1)"
    made = agent(*steps, logger=smol.AgentLogger(console=Console(file=screen, color_system=None)))
    made.run("Shout.")
    assert "\\x1b]0;a\tb" in made.model.heard[1] and len(made.model.heard[1]) < 60_000
    assert "Out: \\x1b[2J" in screen.getvalue() and "\x1b" not in screen.getvalue()


def test_leaving_the_agent_ends_its_processes(agent, marker):
    with agent("final_answer(1)") as made:
        linger(made.python_executor.sandbox, marker)
    assert not processes_with(marker)
    with pytest.raises(SandboxError, match="closed"):
        made.python_executor("1")


def test_a_missing_extra_is_named(program):
    asked = program("sys.modules['smolagents'] = None; import fumehood.integrations.smolagents")
    assert "pip install 'fumehood[smolagents]'" in asked.communicate()[1].splitlines()[-1]
