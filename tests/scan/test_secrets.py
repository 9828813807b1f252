import base64
import json
import random
import string
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fumehood import scan
from fumehood.scan.credentials.tokens import FORMATS
from fumehood.scan.hints import could_hold_secret

pytestmark = pytest.mark.once
relaxed = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def found(text, **options):
    return [(finding.kind, text[finding.start : finding.end]) for finding in scan.secrets(text, **options)]


HEX = "0123456789abcdef"
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
BODY = f"{noise(64)}\n{noise(65)[:64]}\n{noise(10)}=="
TOKENS = {
    "aws_access_key": "AK" + "IA" + noise(16, string.ascii_uppercase + "234567"),
    "github_token": "gh" + "p_" + noise(36),
    "gitlab_token": "gl" + "pat-" + noise(20),
    "openai_key": "sk-" + "proj-" + noise(120),
    "anthropic_key": "sk-" + "ant-api03-" + noise(95),
    "google_api_key": "AI" + "za" + noise(35),
    "slack_token": "xo" + "xb-1234567890-1234567890123-" + noise(24),
    "stripe_key": "sk_" + "live_" + noise(24),
    "npm_token": "np" + "m_" + noise(36),
    "pypi_token": "py" + "pi-AgEIcHlwaS5vcmc" + noise(70),
    "huggingface_token": "h" + "f_" + noise(34, string.ascii_letters),
    "azure_client_secret": "abc8" + "Q~" + noise(34),
    "twilio_key": "S" + "K" + noise(32, HEX),
    "sendgrid_key": "S" + f"G.{noise(22)}.{noise(43)}",
    "vault_token": "hv" + "s." + noise(90),
    "telegram_token": "123456789:" + "AA" + noise(33),
    "mailchimp_key": noise(32, HEX) + "-us14",
    "terraform_token": noise(14) + ".atlas" + "v1." + noise(67),
    "jwt": "ey" + f"J{noise(30)}.eyJ{noise(50)}.{noise(43)}",
}


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_found_once_and_exactly(kind):
    for frame in ("{}", "é\ud800\0😀 {} ok", 'token = "{}"', "密钥是{}请保密"):
        assert found(frame.format(TOKENS[kind])) == [(kind, TOKENS[kind])]
    assert could_hold_secret(TOKENS[kind])


@pytest.mark.parametrize("before", ["\\n", "%20", "\x1b[31m", " " * ((1 << 18) - 2)], ids=len)
def test_a_token_is_found_after_an_escape_and_across_blocks(before):
    assert found(before + TOKENS["github_token"]) == [("github_token", TOKENS["github_token"])]


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.kind)
@settings(relaxed, max_examples=3)
@given(st.data())
def test_the_hint_knows_every_format(form, data):
    body = data.draw(st.from_regex(form.pattern, fullmatch=True))
    assert all(could_hold_secret(prefix + body) for prefix in form.prefixes.split())


GIVEN = [
    ("postgres://app:{}@db.internal/main", "p@ss!w0rd"),
    ("redis://:{}@cache:6379", "hunter2"),
    ("Server=db;User Id=sa;Password={};Encrypt=true", "Tr0ub4dor"),
    ("DB_PASSWORD={}\r\n", "letmein"),
    ("password: {}", "hunter2"),
    ('{{"password":"{}"}}', "correct horse"),
    ('"{{\\"password\\":\\"{}\\"}}"', "hunter2"),
    ("<password>{}</password>", "hunter2"),
    ("login --password {} now", "hunter2"),
    ("curl -s -u ada:{} localhost", "hunter2"),
    ("mysql -u root -p{} main", "hunter2"),
    ("Authorization: Basic {}", base64.b64encode(b"ada:pw").decode()),
    ("Cookie: {}", f"theme=dark; session={noise(24)}"),
    ("aws_secret_access_key = {}", noise(20) + "/" + noise(19)),
    ("/v1?api_key={}&page=2", noise(32, HEX)),
]


@pytest.mark.parametrize(("frame", "value"), GIVEN)
def test_a_value_is_found_by_where_it_stands(frame, value):
    assert [text for _, text in found(frame.format(value))] == [value]


@pytest.mark.parametrize(
    "text",
    [
        "password = self.password",
        "def read(name, pwd=None):",
        "password: str",
        'password = os.environ["DB_PASSWORD"]',
        "PASSWORD=${DB_PASSWORD}",
        'api_key = "your-api-key-here"',
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "postgres://app:${PASSWORD}@db/main",
        "http://localhost:8080/a@b",
        "PWD=/home/ada",
        "max_tokens=4096",
        f'"integrity": "sha512-{noise(86)}=="',
        f'public_key = "{noise(40)}"',
        f"API_TOKEN=fumehood_{noise(32, HEX)}",
        "gh" + "p_" + "x" * 36,
        f'if line == "{BEGIN}" or line == "{END}":',
    ],
)
def test_what_only_stands_for_a_secret_is_left(text):
    assert found(text) == []


@pytest.mark.parametrize("key", [f"{BEGIN}\n{BODY}\n{END}", f"{BEGIN}\n{BODY}"], ids=["whole", "cut"])
def test_a_private_key_is_found_in_each_form(key):
    for form in (key, key.replace("\n", "\r\n"), json.dumps(key)[1:-1]):
        assert found(f'a "{form}" and so on') == [("private_key", form)]


def test_known_values_are_found_in_their_encodings():
    value = "wörd/with spaces&more"
    for form in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.encode().hex()):
        assert found(f"😀 {form} é", values=[value]) == [("known_secret", form)]
    for pad in ("", "a", "ab"):
        assert found(base64.b64encode(f"{pad}{value}!".encode()).decode(), values=[value])
    assert found("plain", values=[""]) == []
    with pytest.raises(TypeError, match="list of secrets"):
        scan.secrets("text", values=value)


PARTS = [
    *(part for frame, value in GIVEN for part in (*frame.split("{}"), value)),
    BEGIN,
    END,
    "\n",
    "=",
    "PWD",
]


@settings(relaxed, max_examples=500)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=5).map("".join))
def test_the_hint_never_hides_a_finding(text):
    assert could_hold_secret(text) or not scan.secrets(text)


def test_the_hint_passes_ordinary_commands_and_imports_nothing():
    assert not any(map(could_hold_secret, ["true", "x + 2", "ls -l src", "echo hi", "git status --short"]))
    script = "import sys, fumehood.scan; old = {*sys.modules}\n"
    script += "import fumehood.scan.hints; print(*{*sys.modules} - old)"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"fumehood.scan.hints"]


@pytest.mark.parametrize(
    "value", ["p@ss w0rd!", "my long pass phrase 9", "My dog is Rex 2019", "it is a very long one to typ3!x"]
)
def test_a_quoted_password_may_hold_spaces(value):
    for frame in ('password="{}"', '"password": "{}"'):
        assert found(frame.format(value)) == [("password", value)]


@pytest.mark.parametrize(
    "value", ["Enter your password", "Must be at least 8", "Use 8 or more letters.", "Ask it@example.com now"]
)
def test_a_sentence_is_no_password(value):
    assert found(f'password_help = "{value}"\n"password": "{value}"') == []


RED, RESET = "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"


def test_a_highlighted_name_keeps_its_value():
    line = f"DB_{RED}PASSWORD{RESET}=letmein\n"
    for text in (line, json.dumps(line.strip())):
        assert found(text) == [("password", "letmein")]


def test_a_partly_highlighted_token_is_found_whole():
    token = TOKENS["aws_access_key"]
    split = f"{token[:6]}{RED}{token[6:12]}{RESET}{token[12:]}"
    assert found(f"é {RESET}{split}{RESET} ok") == [("aws_access_key", split)]
    assert could_hold_secret(split)
    assert found(f"word{RED}{token}") == [("aws_access_key", token)]
    assert found(f"op{RED}en sesame", values=iter(["open sesame"])) == [("known_secret", f"op{RED}en sesame")]
