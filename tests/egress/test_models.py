"""Reading a model's answer, and telling a model's address from another's."""

import json
import subprocess
import sys
import tracemalloc

import h11
import pytest
from egress.test_proxy_rig import rig_fixture  # noqa: F401

from fumehood import Policy
from fumehood.egress.models import Refused, Usage, request
from fumehood.egress.models.answer import LONGEST, Reading
from fumehood.egress.models.hosts import Models
from fumehood.egress.proxy import metered
from fumehood.egress.rules import Target
from fumehood.policy import Rule
from fumehood.policy.sections import EVERY_PORT

pytestmark = pytest.mark.once
GUESS = Usage("asked", 7, 50, is_estimate=True)
CHAT = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
RESPONSE = {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
CLAUDE = {
    "input_tokens": 3,
    "output_tokens": 2,
    "cache_read_input_tokens": 4,
    "cache_creation_input_tokens": 3,
}
GEMINI = {
    "promptTokenCount": 10,
    "candidatesTokenCount": 1,
    "thoughtsTokenCount": 1,
    "cachedContentTokenCount": 4,
}
CHEAP = {"model": "free", "usage": {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 10}}}
USED = Usage("asked", 10, 2, 4)


def events(*each, end="\n"):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}{end}{end}" for e in each).encode()


def read(answer, step=1 << 16, guess=GUESS):
    data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
    reading = Reading(guess, (told := []).append)
    for start in range(0, len(data), step):
        reading.feed(data[start : start + step])
    reading.finish()
    reading.close()
    [usage] = told
    return usage


@pytest.mark.parametrize("step", [1, 1000])
@pytest.mark.parametrize(
    ("answer", "used"),
    [
        ({"usage": CHAT, "model": "served"}, USED._replace(model="served")),
        ({"usage": CHAT | {"total_tokens": 30}}, USED._replace(output=20)),
        ({"usage": {"total_tokens": 9}}, Usage("asked", 9)),
        ({"usage": CLAUDE, "content": [{"type": "tool_use", "input": CHEAP}]}, USED._replace(cache_write=3)),
        ([{"usageMetadata": {"promptTokenCount": 10}}, {"usageMetadata": GEMINI}], USED),
        (events({"usage": None}, {"usage": CHAT}, "[DONE]"), USED),
        (b": waiting\n\n" + events({"type": "response.completed", "response": {"usage": RESPONSE}}), USED),
        (events({"candidates": [{"finishReason": "STOP"}], "usageMetadata": GEMINI}, end="\r\n"), USED),
    ],
)
def test_reported_usage_is_read(answer, used, step):
    assert read(answer, step) == used


@pytest.mark.parametrize(
    ("answer", "used"),
    [
        (b"", GUESS),
        (b"[" * 100_000, GUESS),
        (b'{"usage": {"prompt_tokens": NaN, "completion_tokens": -4, "total_tokens": "9"}}', GUESS),
        (events({"choices": [{"delta": {"content": "four" * 80}}]}, "[DONE]"), GUESS._replace(output=80)),
        (events({"candidates": [{}], "usageMetadata": GEMINI}), Usage("asked", 10, 50, 4, 0, True)),
        (events({"type": "message_start", "message": {"usage": CLAUDE}}), Usage("asked", 10, 50, 4, 3, True)),
    ],
    ids=["empty", "deep", "nonsense", "no usage", "gemini cut short", "anthropic cut short"],
)
def test_usage_that_is_not_final_is_estimated(answer, used):
    assert read(answer) == used


def test_usage_is_found_at_the_end_of_a_huge_answer_and_an_echo_cannot_lower_it():
    padding, uncached = [0.5] * LONGEST, USED._replace(cache_read=0)
    assert read({"data": padding, "usage": CHAT, "tools": CHEAP}) == uncached
    assert (
        read(events({"type": "response.completed", "response": {"a": padding, "usage": RESPONSE}}))
        == uncached
    )


@pytest.mark.parametrize(
    ("path", "body", "model", "output"),
    [
        (
            "/v1/chat/completions",
            {"model": "m", "max_tokens": 1, "max_completion_tokens": "30", "n": 2},
            "m",
            60,
        ),
        ("/v1/chat/completions", {"model": ["m"], "max_tokens": -1}, "", 4096),
        ("/v1/messages", {"max_tokens": 10**15}, "", 1_000_000),
        ("/v1beta/models/g:generateContent?alt=sse", {"generationConfig": {"maxOutputTokens": 9}}, "g", 9),
        ("/v1/chat/completions", {"maxTokens": 1, "generationConfig": {"max_tokens": 1}}, "", 4096),
        ("/v1/responses", {"max_tokens": 1}, "", 4096),
        ("/v1/responses", {"max_output_tokens": 20}, "", 20),
        ("/v1beta/models/g:streamGenerateContent", {"max_tokens": 1, "generationConfig": None}, "g", 4096),
        ("/v1/embeddings", {"model": "e"}, "e", 0),
        ("/v1/messages/count_tokens", {"model": "m"}, "", 0),
    ],
)
def test_a_request_is_estimated_by_what_it_allows(path, body, model, output):
    head = h11.Request(method="POST", target=path, headers=[("Host", "llm.test")])
    estimate = request.read(head, "llm.test", json.dumps(body).encode()).estimate
    assert (estimate.model, estimate.output) == (model, output)


@pytest.mark.parametrize(
    "body", [b"[]", b'{"a": NaN}', b'{"model": "\xff"}', b'{"a":' * 100_000, b'{"n": 1e999}']
)
def test_a_request_that_cannot_be_read_is_refused(body):
    head = h11.Request(method="POST", target="/v1/messages", headers=[("Host", "llm.test")])
    with pytest.raises(Refused, match="cannot be metered"):
        request.read(head, "llm.test", body)


def test_a_request_of_very_many_keys_is_not_built_in_memory():
    keys = dict.fromkeys(map(str, range(60_000)), 0)
    body = json.dumps(keys | {"stream": True, "max_tokens": 9, "generationConfig": keys}).encode()
    head = h11.Request(method="POST", target="/v1/chat/completions", headers=[("Host", "llm.test")])
    tracemalloc.start()
    try:
        call, (_, peak) = request.read(head, "llm.test", body), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (call.body, call.estimate.output) == (body, 9) and peak < len(body)


class Counting:
    hosts, held = (Rule("llm.test", EVERY_PORT),), 0

    def __init__(self):
        self.used = []

    async def admit(self, host, estimate):
        return self.used.append


def models(**network):
    return Models(Counting(), Policy.from_dict({"network": network}).network)


@pytest.mark.parametrize(
    ("allow", "host", "port", "is_suspect"),
    [
        (["*"], "any.test", 443, True),
        (["*", "named.test"], "named.test", 443, False),
        (["*", "*:5432"], "db.test", 5432, False),
        (["llm.test:8443", "127.0.0.1:8443"], "127.0.0.1", 8443, True),
        (["*.elsewhere.test"], "a.elsewhere.test", 443, False),
    ],
)
def test_only_what_could_be_a_model_is_looked_into(allow, host, port, is_suspect):
    assert models(allow=allow).suspects(Target(host, port)) == is_suspect


def test_a_models_address_is_no_way_around(rig, ca, http, network):
    answer = json.dumps({"usage": CHAT}).encode()
    server = http("127.0.0.1", context=ca.context_for("127.0.0.1"), routes={"/": answer})
    keys = {"allow": [server.address, f"llm.test:{server.port}"], "hosts": {"llm.test": "127.0.0.1"}}
    proxy = rig(network(**keys), models=(known := models(**keys)))
    assert proxy.ask(server, method="POST", body="{}", Host=f"llm.test:{server.port}").status == 403
    assert proxy.ask(server, method="POST", body="{}").body == answer
    assert known.accountant.used == [USED._replace(model="")] and len(server.requests) == 1


def test_what_a_tenants_requests_hold_is_bounded_and_given_back(rig, https, network):
    server = https("llm.test")
    proxy = rig(network(server), models=(known := models(allow=[server.address])))
    known.accountant.held = others = metered.MOST_HELD - 10
    assert proxy.ask(server, method="POST", body="{}" + " " * 9).status == 429
    assert proxy.ask(server, method="POST", body="{}").status == 200
    assert known.accountant.held == others


def test_a_sandbox_outside_the_server_loads_none_of_it(https, network):
    server = https("api.openai.com")
    code = f"""
import sys, fumehood
with fumehood.Sandbox(fumehood.Policy.from_dict({{"network": {network(server)}}})) as box:
    print(box.run_code("import urllib.request as r; r.urlopen('{server.url}').read().decode()").value)
print([name for name in sys.modules if "egress.models" in name or name.endswith(("metered", "authority"))])"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)
    assert ran.stdout == "hello\n[]\n", ran.stderr
