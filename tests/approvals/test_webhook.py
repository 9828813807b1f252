import base64
import hmac
import html
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from parts import eventually

from fumehood import PolicyError, WebhookApprover
from fumehood.gate.approvers.queue import Queue

pytestmark = pytest.mark.once
SECRET, TOKEN = "a shared secret", "T0KEN-in-the-url"


def sign(id, timestamp, body, secret=SECRET):
    digest = hmac.digest(secret.encode(), f"{id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()


def answering(secret=SECRET, prefix="re_", age=0, **fields):
    def reply(headers, body):
        answer = {"id": json.loads(body)["request"]["id"], "granted": True, "by": "cy", **fields}
        answer, now = json.dumps(answer).encode(), str(int(time.time()) - age)
        signed = sign(prefix + headers["webhook-id"], now, answer, secret)
        return 200, {"webhook-timestamp": now, "webhook-signature": signed}, answer

    return reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = self.headers, self.rfile.read(int(self.headers["content-length"]))
        status, headers, body = self.server.reply(*message)
        self.server.seen.append((*message, (status, headers, body)))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.reply = [], answering()
        server.url = f"http://127.0.0.1:{server.server_port}/{TOKEN}"
        server.approver = WebhookApprover(server.url, SECRET)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_signed_request_gets_a_signed_answer(ask, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    decision = ask(webhook={"url": receiver.url, "secret": "env:HOOK_SECRET"}).result()
    assert (decision.effect, decision.reason[-14:]) == ("allow", "approved by cy")
    ((headers, body, _),) = receiver.seen
    assert headers["webhook-signature"] == sign(headers["webhook-id"], headers["webhook-timestamp"], body)
    assert json.loads(body)["request"]["arguments"] == {"to": "bo"}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (answering(granted=False), "refused by cy"),
        (answering(secret="another"), "not signed"),
        (answering(prefix=""), "not signed"),
        (answering(age=3600), "not signed"),
        (answering(id="0123abcd"), "another request"),
        (answering(granted="yes"), "true or false"),
        (answering(by="\x1b[2J"), "printable"),
        (answering(by="Ada"), "second_person"),
        (answering(by=None), "second_person"),
        (lambda *message: (200, {}, answering()(*message)[2]), "not signed"),
        (lambda *_: (307, {"location": "/elsewhere"}, b""), "redirects are not followed"),
        (lambda *_: (404, {}, TOKEN.encode()), "status 404"),
    ],
)
def test_other_replies_approve_nothing(ask, receiver, records, reply, cause):
    receiver.reply = reply
    decision = ask(receiver.approver, tier=4, second_person=True).result()
    assert (decision.effect, len(receiver.seen)) == ("deny", 1) and cause in decision.reason
    assert TOKEN not in str(records())


def test_a_replayed_reply_approves_nothing(ask, receiver):
    assert ask(receiver.approver).result().effect == "allow"
    receiver.reply = lambda *_: receiver.seen[0][2]
    assert "not signed" in ask(receiver.approver).result().reason


def test_a_reflected_message_approves_nothing(ask, receiver):
    receiver.reply = lambda headers, body: (200, dict(headers), body)
    decision = ask(receiver.approver, {"granted": True}, timeout="0.5s").result()
    assert "approvals.timeout" in decision.reason and eventually(lambda: receiver.seen)


def test_without_a_secret_no_reply_counts(ask, receiver):
    receiver.reply = answering(secret="")
    assert "not signed" in ask(WebhookApprover(receiver.url)).result().reason


def test_an_acknowledged_request_waits_in_the_queue(ask, receiver, waiting):
    receiver.reply = lambda *_: (200, {}, b"ok")
    call = ask(receiver.approver)
    eventually(lambda: receiver.seen)
    Queue().answer(waiting(), True, "dee")
    assert call.result().reason.endswith("approved by dee")


def sections(message):
    return [block["text"] for block in message["blocks"] if block["type"] == "section"]


@pytest.mark.parametrize("repeats", [1, 120])
def test_the_agents_text_is_only_ever_plain(ask, receiver, repeats):
    words = "<!channel> @here <https://a.example|b> *c* :x: &lt; \U0001f600" * repeats
    ask(receiver.approver, {"to": words}).result()
    message = json.loads(receiver.seen[0][1])
    assert "channel" not in message["text"] and not message["unfurl_links"]
    for part in sections(message):
        assert (part["type"], part["emoji"]) == ("plain_text", False)
        assert len(part["text"].encode("utf-16-le")) <= 6000 and "<" not in part["text"]
    assert words in html.unescape("".join(part["text"].removeprefix("| ") for part in sections(message)))


def test_a_request_that_does_not_fit_is_not_shown_in_part(ask, receiver):
    ask(receiver.approver, arguments := {"to": "innocent", "body": "x" * 20000}).result()
    message = json.loads(receiver.seen[0][1])
    assert "innocent" not in str(message["blocks"]) and "too long" in sections(message)[0]["text"]
    assert message["request"]["arguments"] == arguments


def test_mistakes_are_named_without_the_url(ask, receiver, monkeypatch):
    monkeypatch.delenv("HOOK_SECRET", raising=False)
    with pytest.raises(PolicyError, match="HOOK_SECRET is not set"):
        ask(webhook={"url": receiver.url, "secret": "env:HOOK_SECRET"})
    for url, secret in ((f"file:///{TOKEN}", SECRET), (receiver.url, ""), (receiver.url, "whsec_a")):
        with pytest.raises(ValueError, match="webhook's") as raised:
            WebhookApprover(url, secret)
        assert TOKEN not in str(raised.value)


def test_the_manuals_receiver_works(ask, program, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/approvals.md").read_text()
    (script,) = (code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "do_POST" in code)
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    port = program(script.replace("8377", "0")).stdout.readline().split()[-1]
    for secret, to, effect in (
        (SECRET, "bo@example.com", "allow"),
        (SECRET, "eve", "deny"),
        ("x", "", "deny"),
    ):
        assert ask(WebhookApprover(f"http://127.0.0.1:{port}", secret), {"to": to}).result().effect == effect
