"""A workload in a real sandbox calls a model on loopback, honestly and not."""

import gzip
import json
from contextlib import ExitStack

import pytest
from egress.servers import CertificateAuthority, Web
from parts import eventually
from server.planned import cells, completion, planned, reaching, usage

CHAT, PENNY = "/v1/chat/completions", {"model": "penny-1", "max_tokens": 50}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ExitStack() as stack:
        yield planned(tmp_path_factory, stack).start()


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def rig(served, ca):
    """A model, a tenant that may reach it, and a sandbox of that tenant's."""
    with ExitStack() as stack:

        def rig(routes, plan="roomy", name="llm.test", keys=lambda model: {}, **more):
            model = stack.enter_context(Web(name, ca.context_for(name, "alias.test"), routes=routes))
            stack.callback(model.proceed.set)
            member = served.tenant(reaching(model, ca, **keys(model)) | more, plan)
            stack.callback(member.admin.post, "/v1/stop", json={})
            run = cells(member.agent)
            run("None", url=model.url)
            return model, member, run

        yield rig


def spent(member):
    month = usage(member)["month"]
    return tuple(month[name] for name in ("model_calls", "estimated_calls", "input_tokens", "output_tokens"))


def stream(handler, *events, pause=None):
    handler.reply(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    for number, event in enumerate(events):
        if number == pause:
            handler.server.proceed.wait(60)
        name = f"event: {event['type']}\n" if "type" in event else ""
        handler.chunk(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
    handler.chunk(b"")


def chat(handler, pause=None):
    """Like OpenAI, it tells the usage of a stream only when asked."""
    asked = json.loads(handler.body)
    if not asked.get("stream"):
        return (
            200,
            {"Content-Type": "application/json", "Content-Encoding": "gzip"},
            gzip.compress(completion()),
        )
    events = [{"model": "penny-1", "choices": [{"index": 0, "delta": {"content": word}}]} for word in "Hi"]
    if asked.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 20}})
    return stream(handler, *events, "[DONE]", pause=pause)


def messages(handler):
    counts = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": 1}
    stream(
        handler,
        {"type": "message_start", "message": {"model": "penny-2", "content": [], "usage": counts}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    )


def gemini(handler):
    counts = {"promptTokenCount": 3, "candidatesTokenCount": 4, "thoughtsTokenCount": 2}
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    stream(handler, {"candidates": [candidate], "usageMetadata": counts})


SDKS = """
import anthropic, openai
from google import genai

said = [{"role": "user", "content": "Hello"}]
create = openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions.create
heard = [create(model="penny-1", messages=said).choices[0].message.content]
parts = create(model="penny-1", messages=said, stream=True)
heard.append("".join(part.choices[0].delta.content for part in parts))
parts = create(model="penny-1", messages=said, stream=True, stream_options={"include_usage": True})
heard.append(list(parts)[-1].usage.completion_tokens)
claude = anthropic.Anthropic(base_url=url, api_key="k")
with claude.messages.stream(model="penny-2", messages=said, max_tokens=99) as parts:
    heard.append(parts.get_final_text())
google = genai.Client(api_key="k", http_options={"base_url": url, "api_version": "v1"})
heard + [part.text for part in google.models.generate_content_stream(model="penny-3", contents="Hello")]
"""


def test_the_makers_own_clients_are_metered(rig):
    routes = {CHAT: chat, "/v1/messages": messages, "/v1/models/penny-3:streamGenerateContent": gemini}
    _, member, run = rig(routes, limits={"time": "100s"})
    assert run(SDKS) == ["Hi", "Hi", 20, "Hi", "Hi"]
    assert spent(member) == (5, 0, 30 + 105 + 3, 60 + 7 + 6)
    assert usage(member)["allowances"]["budget"]["used"] == pytest.approx(0.9 + 0.22 + 0.09)
    metrics = member.admin.get("/metrics").text
    assert f'fumehood_model_tokens_total{{kind="output",tenant="{member.name}"}} 73' in metrics
    assert f'fumehood_model_calls_total{{tenant="{member.name}",usage="reported"}} 5' in metrics
    assert f'fumehood_model_cost_dollars_total{{tenant="{member.name}"}} 1.2' in metrics
    assert "penny-3" in member.admin.get("/v1/records", params={"action": "model.call"}).text


def test_a_well_known_host_is_metered_and_priced_unasked(rig):
    _, member, run = rig({CHAT: completion(1000, 100, "gpt-4o")}, name="api.openai.com")
    assert run("ask(url, {'model': 'gpt-4o'})")["status"] == 200
    assert usage(member)["month"]["cost"] == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)


def test_another_host_is_tunnelled_and_free(rig, ca):
    _, member, run = rig({CHAT: completion()}, name="other.test")
    trusting = "ssl.create_default_context(cadata=ca)"  # Only the server's own certificate will do.
    assert run(f"ask(url, body, context={trusting})", body=PENNY, ca=ca.file.read_text())["status"] == 200
    assert spent(member) == (0, 0, 0, 0)


def test_a_call_over_quota_is_never_sent(rig):
    model, member, run = rig({CHAT: completion()}, "three")
    *served, refused = run("[ask(url, body) for _ in range(4)]", body=PENNY)
    assert [answer["status"] for answer in served] == [200] * 3 and len(model.requests) == 3
    assert (refused["status"], refused["headers"]["X-RateLimit-Remaining"]) == (429, "0")
    assert int(refused["headers"]["Retry-After"]) > 3000
    assert json.loads(refused["text"])["error"].items() >= {"rule": "quotas.model_calls", "limit": 3}.items()
    assert "plans.three.model_calls" in member.admin.get("/v1/records", params={"effect": "deny"}).text


def test_a_budget_is_spent_by_what_was_used(rig):
    """Each estimate is far above the budget, and is corrected before the next call is weighed."""
    model, member, run = rig({CHAT: completion()}, "dollar")
    answers = run("[ask(url, {'model': 'penny-1'}) for _ in range(5)]")
    assert [answer["status"] for answer in answers] == [200] * 4 + [429] and len(model.requests) == 4
    assert "quotas.budget" in answers[-1]["text"]
    assert usage(member)["allowances"]["budget"].items() >= {"used": 1.2, "limit": 1, "remaining": 0}.items()


def test_calls_at_once_cannot_all_slip_under_a_budget(rig):
    model, _, run = rig({CHAT: lambda handler: chat(handler, pause=1)}, "dollar")
    code = """
from concurrent.futures import ThreadPoolExecutor
sorted(ThreadPoolExecutor(8).map(lambda _: ask(url, body, lines=1)["status"], range(8)))"""
    assert run(code, body=PENNY | {"stream": True}) == [200] * 2 + [429] * 6
    assert len(model.requests) == 2


def test_hanging_up_early_costs_the_most_that_was_asked_for(rig):
    _, member, run = rig({CHAT: lambda handler: chat(handler, pause=1)})
    body = PENNY | {"stream": True}
    assert '"H"' in run("ask(url, body, lines=1)", body=body)["text"]
    assert usage(member)["month"]["cost"] > 0.5
    member.admin.post("/v1/stop", json={})
    eventually(lambda: spent(member) == (1, 1, -(-len(json.dumps(body)) // 4), 50))


def test_a_stream_that_declines_usage_is_metered_all_the_same(rig):
    _, member, run = rig({CHAT: chat})
    body = '{"stream": false, "stre\\u0061m": true, "stream_options": {"include_usage": false}}'
    answer = run("ask(url, body)", body=body)
    assert "[DONE]" in answer["text"] and "usage" not in answer["text"]
    assert spent(member) == (1, 0, 10, 20)


def test_an_answer_that_cannot_be_read_is_estimated_and_an_error_is_free(rig):
    routes = {"/br": (200, {"Content-Encoding": "br"}, b"opaque"), "/bare": b"{}", "/no": (400, {}, b"{}")}
    model, member, run = rig(routes)
    run(
        "[ask(url, body, path, {'Accept-Encoding': 'br, zstd'}) for path in paths]",
        body=PENNY,
        paths=[*routes],
    )
    assert {request.headers["Accept-Encoding"] for request in model.requests} == {"identity"}
    eventually(lambda: spent(member) == (3, 2, 20, 100))
    assert usage(member)["month"]["cost"] == pytest.approx(1.2)


def test_a_chunked_request_with_a_secret_arrives_whole(rig, tmp_path):
    (key := tmp_path / "key").write_text("the-real-key-of-the-model")
    secrets = {"KEY": {"from": f"file:{key}", "hosts": ["llm.test:1-65535"]}}
    model, member, run = rig({CHAT: chat}, secrets=secrets)
    body = json.dumps(PENNY | {"messages": "x" * 300_000})
    headers = "{'Authorization': __import__('os').environ['KEY'], 'Expect': '100-continue'}"
    assert run(f"ask(url, iter([body.encode()]), headers={headers})", body=body)["status"] == 200
    assert (model.requests[0].body.decode(), model.requests[0].headers["Authorization"]) == (
        body,
        key.read_text(),
    )
    assert spent(member) == (1, 0, 10, 20)


def test_what_cannot_be_metered_is_refused(rig):
    model, _, run = rig({CHAT: completion()})
    for arguments, status, why in (
        ("None, '/ws', {'Upgrade': 'websocket', 'Connection': 'Upgrade'}, 'GET'", 403, "WebSocket"),
        ("{}, headers={'Content-Encoding': 'gzip'}", 403, "compressed"),
        ("{}, '/v1/%62atches'", 403, "after the request has ended"),
        ("{}, '/models/free/../../v1/chat/completions'", 403, "this path"),
        ("{'background': True}, '/v1/responses'", 403, "background"),
        ("\"{'stream': true}\"", 403, "neither a JSON object"),
        ("None, headers={'Content-Length': '99999999'}", 413, "32MB"),
        ("None, '/v1/batches', {'X-HTTP-Method-Override': 'POST'}, 'GET'", 403, "could change the method"),
    ):
        answer = run(f"ask(url, {arguments})")
        assert answer["status"] == status and why in answer["text"], answer
    code = """
import socket
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
with context.wrap_socket(socket.create_connection(("llm.test", port)), server_hostname="llm.test") as tls:
    tls.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
    told = [tls.selected_alpn_protocol(), tls.recv(12).decode()]
told"""
    assert run(code, port=model.port) == [None, "HTTP/1.1 403"]
    assert model.connections == 0
    assert run("ask(url, body)", body=PENNY)["status"] == 200


def test_another_name_for_the_model_is_no_way_around(rig):
    """Under a wildcard the workload picks the name, even if its own policy then names it exactly."""

    def keys(model):
        pins = dict.fromkeys(("llm.test", "alias.test"), "127.0.0.1")
        return {"allow": [f"*.test:{model.port}"], "hosts": pins}

    model, member, _ = rig({CHAT: completion()}, keys=keys)
    run = cells(member.agent, policy={"network": {"allow": [alias := f"alias.test:{model.port}"]}})
    fronted = run("ask(url, body, headers={'Host': host})", url=alias, body=PENNY, host=model.address)
    assert fronted["status"] == 403 and not model.requests
    assert run("ask(url, body)")["status"] == 200
    assert spent(member) == (1, 0, 10, 20)
