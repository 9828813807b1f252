import re
import time

import pytest
from server.dashboards import PAGES, Viewer, embedded, recorded, token_in, try_key, words

from fumehood.server.damper import BURST
from fumehood.server.dashboard.logins import MOST_PER_KEY
from fumehood.server.keys import digest_of
from fumehood.server.store.dashboard import logins
from fumehood.server.store.scope import Scope


def stored(member):
    with member.served.database.transaction(scope := Scope(member.name)) as connection:
        return connection.execute(scope.select(logins)).all()


@embedded
def test_every_way_leads_to_the_sign_in(server, acme):
    for path in ("/", "/dashboard/", *(f"/dashboard{page}" for page in PAGES)):
        for client in (server.client(), acme.admin):  # A key in a header is no session.
            assert client.get(path, follow_redirects=True).url.path == "/dashboard/sign-in"


def test_a_session_is_a_guarded_cookie_of_which_only_a_digest_is_kept(server, acme):
    client = server.client()
    said = try_key(client, f" {acme.keys['approver']}\n").headers["set-cookie"].lower()
    assert "httponly" in said and "samesite=strict" in said and "secure" not in said
    assert acme.name in client.get("/dashboard").text
    [row] = stored(acme)
    assert row.digest == digest_of(client.cookies["fumehood_session"])
    assert [each["effect"] for each in recorded(acme, action="login")] == ["allow"]
    assert client.get("/v1/approvals").status_code == 401


@embedded
def test_an_agents_key_is_refused_with_the_command_that_makes_the_right_one(server, acme):
    client = server.client()
    refusal = try_key(client, acme.keys["agent"])
    assert refusal.status_code == 403 and not stored(acme)
    assert "agent's key" in recorded(acme, kind="login")[0]["reason"]
    command = re.search(rf"<code>fumehood (tenant key {acme.name} .*?)</code>", refusal.text)[1]
    assert try_key(client, server.cli(*command.split()).stdout).status_code == 303


@embedded
def test_failed_sign_ins_are_recorded_and_then_damped(server, acme):
    client, expired = server.client(), acme.issue("admin", lifetime=-1)
    for _ in range(BURST + 1):
        refusal = try_key(client, expired)
        assert refusal.status_code == 401 and "The key has expired" in words(refusal)
        assert expired not in refusal.text
    assert len(recorded(acme, kind="login")) == BURST
    assert "not known" in words(try_key(client, "e2b_\0\u202e"))


@pytest.mark.parametrize(
    ("how", "stores"), [("signing out", "services"), ("revocation", "embedded"), ("time", "embedded")]
)
def test_a_session_ends_and_its_stream_with_it(server, acme, how):
    viewer = Viewer(server, acme.issue("approver", name="bo"))
    cookie = viewer.client.cookies["fumehood_session"]
    with viewer.client.stream("GET", "/dashboard/live/approvals") as stream:
        lines = stream.iter_lines()
        next(line for line in lines if line.startswith("data: "))
        if how == "signing out":
            assert viewer.post("/sign-out").status_code == 303
        elif how == "revocation":
            [key] = (each for each in acme.admin.get("/v1/keys").json() if each["name"] == "bo")
            acme.admin.delete(f"/v1/keys/{key['id']}").raise_for_status()
        else:
            with server.database.transaction(scope := Scope(acme.name)) as connection:
                connection.execute(scope.update(logins).values(expires=time.time()))
        assert "event: over" in list(lines)
    again = server.client().get("/dashboard", headers={"Cookie": f"fumehood_session={cookie}"})
    assert again.status_code == 401 and "Sign in" in again.text and acme.name not in again.text


def test_a_key_has_only_so_many_sessions(server, acme):
    first, client = Viewer(server, acme.keys["admin"]), server.client()
    for _ in range(MOST_PER_KEY):
        try_key(client, acme.keys["admin"])
    assert len(stored(acme)) == MOST_PER_KEY
    assert (first.get("").status_code, client.get("/dashboard").status_code) == (401, 200)


@embedded
def test_no_form_counts_without_its_own_token_or_from_another_origin(server, acme):
    viewer, other = Viewer(server, acme.keys["admin"]), Viewer(server, acme.keys["admin"])
    forms = "sign-in sign-out stop resume approvals/a/approve approvals/a/deny sandboxes/a/stop audit/chain"
    for path in (*forms.split(), "audit/export", "compliance/verify"):
        for token in ("", "é\0", other.token, token_in(other.get("/sign-in"))):
            refusal = viewer.post(f"/{path}", csrf=token, key=acme.keys["admin"])
            assert refusal.status_code == 403 and "another site" in refusal.text, path
    form, foreign = {"csrf": viewer.token}, {"Origin": "http://elsewhere.test"}
    assert viewer.client.post("/dashboard/stop", data=form, headers=foreign).status_code == 403
    assert viewer.post("/stop", reason="x" * 9000).status_code == 413
    assert not recorded(acme, action="tenant.stop")
    assert viewer.post("/stop").status_code == 303 and recorded(acme, action="tenant.stop")


@pytest.mark.parametrize("stores", ["services"])
def test_a_session_holds_on_another_replica_and_is_secure_behind_https(server, serve, acme):
    viewer, second = Viewer(server, acme.keys["admin"]), serve("--trust-proxy", "127.0.0.1", beside=server)
    assert acme.name in viewer.client.get(f"{second.url}/dashboard").text

    client, proxied = second.client(), {"X-Forwarded-Proto": "https"}
    page = client.get("/dashboard/sign-in", headers=proxied)
    proxied["Cookie"] = page.headers["set-cookie"].partition(";")[0]
    form = {"key": acme.keys["admin"], "csrf": token_in(page)}
    said = client.post("/dashboard/sign-in", data=form, headers=proxied).headers["set-cookie"]
    assert said.startswith("__Host-fumehood_session=") and "; Secure" in said and "Path=/;" in said

    with viewer.client.stream("GET", f"{second.url}/dashboard/live/sandboxes") as stream:
        lines = stream.iter_lines()
        next(lines)
        second.process.terminate()
        assert "event: over" not in list(lines)  # It ends cleanly, and the browser will come back.
