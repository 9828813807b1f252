import base64
import datetime
import ipaddress
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from parts import eventually
from standardwebhooks import Webhook, WebhookVerificationError

from fumehood.audit.webhook import MAX_REPLY, WebhookError, post

pytestmark = pytest.mark.once


def send(url, **options):
    return post(url, b'{"n":1}', **{"secret": None, "message_id": "m1", "timeout": 20} | options)


@pytest.mark.parametrize("key", [b"k" * 24, b"k" * 31, b"k" * 32, "plain words"])
def test_the_reference_library_accepts_the_signature(key, hook):
    raw = key if isinstance(key, bytes) else key.encode()
    verifier = Webhook(encoded := "whsec_" + base64.b64encode(raw).decode())
    send(hook.url, secret=encoded if isinstance(key, bytes) else key)
    (request,) = hook.requests
    assert verifier.verify(request.body, dict(request.headers)) == {"n": 1}
    with pytest.raises(WebhookVerificationError):
        verifier.verify(b'{"n":2}', dict(request.headers))


def test_a_redirect_is_returned_and_not_followed(hook, receiver):
    hook.answer = lambda _: (307, {"Location": elsewhere.url}, b"moved")
    elsewhere = receiver()
    status, headers, body = send(hook.url)
    assert (status, headers["location"], body, elsewhere.requests) == (307, elsewhere.url, b"moved", [])


def test_an_endless_reply_is_cut(hook):
    hook.answer = lambda _: (200, {}, iter(lambda: b"x" * 9999, None))
    assert len(send(hook.url).body) == MAX_REPLY


def test_a_reply_that_drips_is_given_up(hook):
    over = threading.Event()
    hook.answer = lambda _: (200, {}, iter(lambda: over.wait(0.02) or b"x", True))
    with pytest.raises(WebhookError, match=r"no reply within 0\.3 s"):
        send(hook.url, timeout=0.3)
    eventually(lambda: all(thread.name != "fumehood-webhook" for thread in threading.enumerate()))
    over.set()


def test_a_login_becomes_a_header(hook):
    send(hook.url.replace("//", "//ada:p%40ss@"))
    assert hook.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"ada:p@ss").decode()


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (("/hook", "/a b"), {}),
        (("http:", "https:"), {}),
        (("http:", "ftp:"), {}),
        (("/hook", "x/hook"), {}),
        (("", ""), {"headers": {"authorization": "t0ken\nx: y"}}),
        (("", ""), {"secret": "whsec_t0ken"}),
    ],
)
def test_an_error_repeats_no_token(change, options, hook):
    with pytest.raises(WebhookError) as caught:
        send(hook.url.replace("//", "//ada:t0ken@").replace(*change), **options)
    assert "t0ken" not in str(caught.value)
    assert caught.value.__context__ is None


def test_the_users_proxy_is_used(hook, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", (proxy := receiver()).origin)
    send(hook.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    send(hook.url)
    assert [request.path for request in proxy.requests + hook.requests] == [hook.url, "/hook/t0ken"]


def test_tls_is_verified_by_a_caller_and_by_a_sender(receiver, deny, tmp_path, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem := _certificate(tmp_path / "own.pem"))
    url = (hook := receiver(context)).url.replace("http:", "https:")
    with pytest.raises(WebhookError, match="certificate was refused"):
        send(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    deny("a", webhook=url)
    assert eventually(lambda: hook.marks) == ["a"]


def _certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate, pem = (
        builder.add_extension(names, False).sign(key, hashes.SHA256()),
        serialization.Encoding.PEM,
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path
