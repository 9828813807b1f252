import csv
import html
import io
import re
import time
from contextlib import ExitStack

import pytest
from server.dashboards import ASKING, PAGES, Viewer, ask, embedded, held, recorded, sandbox, words
from sqlalchemy import func

from fumehood.server.dashboard import charts, spelling
from fumehood.server.dashboard.live import MOST_STREAMS
from fumehood.server.quotas import books
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import approvals


@pytest.fixture
def acme(join):
    return join(ASKING)


@pytest.fixture
def admin(server, acme):
    return Viewer(server, acme.keys["admin"])


def test_another_tenant_and_another_task_see_and_touch_nothing(server, join, acme, admin):
    box = sandbox(acme, metadata={"owner": "canary"})
    acme.agent.post(f"/v1/sandboxes/{box}/run", json={"command": "sudo canary"})
    question, outcome = ask(acme, box, "echo canary")
    record = acme.admin.get("/v1/records?effect=deny").json()[0]["id"]
    showing = ("", "/approvals", "/sandboxes", "/alerts", "/audit")
    for page in (*showing, f"/approvals/{question}", f"/audit/{record}"):
        assert "canary" in admin.get(page).text, page
    for key in (join().keys["admin"], acme.issue("admin", task="other")):
        stranger = Viewer(server, key)
        for page in showing:
            assert (seen := stranger.get(page)).status_code == 200 and "canary" not in seen.text, page
        assert "canary" not in stranger.post("/audit/export").raise_for_status().text
        for page in (f"/approvals/{question}", f"/audit/{record}"):
            assert stranger.get(page).status_code == 404
        for form in (
            f"/approvals/{question}/approve",
            f"/approvals/{question}/deny",
            f"/sandboxes/{box}/stop",
        ):
            assert stranger.post(form).status_code == 404
    assert stranger.post("/stop").status_code == stranger.get("/usage").status_code == 403
    assert admin.post(f"/approvals/{question}/approve").status_code == 303
    assert outcome.result(30).json()["stdout"] == "canary\n"
    assert "approved already" in words(admin.post(f"/approvals/{question}/deny"))


@embedded
def test_a_key_gets_only_the_pages_and_forms_of_its_scopes(server, acme):
    approver = Viewer(server, acme.keys["approver"])
    assert "Export" not in approver.get("/audit").text and approver.post("/audit/export").status_code == 403
    approver.post("/stop")
    assert "Only an admin can resume" in approver.get("/stop").text
    assert approver.post("/resume").status_code == 403
    narrow = Viewer(server, acme.issue("approver", scopes=["usage"]))
    assert [page for page in PAGES if narrow.get(page).status_code != 403] == ["", "/usage"]
    assert narrow.get("/live/approvals").status_code == narrow.get("/live/sandboxes").status_code == 403
    assert "/dashboard/audit" not in narrow.get("").text


@embedded
@pytest.mark.parametrize("data", ["x" * 50_000, "[" * 900 + "7" + "]" * 900], ids=["long", "deep"])
def test_a_request_too_big_for_the_list_is_approved_only_where_all_of_it_shows(server, acme, admin, data):
    question, _ = held(acme, "/v1/tools/storage_put", json={"key": "k", "data": data.strip("[]")})
    with server.database.transaction(
        scope := Scope(acme.name)
    ) as connection:  # As a client's own tool could.
        nested = func.replace(approvals.c.question, '"data": "7"', f'"data": {data}')
        connection.execute(scope.update(approvals).values(question=nested))
    listed, whole = admin.get("/approvals").text, admin.get(f"/approvals/{question}").text
    assert f"{question}/deny" in listed and f"{question}/approve" not in listed
    assert data in whole and f"{question}/approve" in whole
    admin.post(f"/approvals/{question}/deny")
    assert [admin.get(page).status_code for page in ("", "/approvals", "/alerts", "/audit")] == [200] * 4


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u202eb\x1b\0", r"a<mark>\u202e</mark>b<mark>\x1b\x00</mark>"),
        (
            "<i>\u200b\u3164\ufe0f\U000e0041\ud800",
            r"&lt;i&gt;<mark>\u200b\u3164\ufe0f\U000e0041\ud800</mark>",
        ),
        ("é 中\r\n\\u202e", "é 中<mark>\\r</mark>\n\\u202e"),
    ],
    ids=["controls", "invisible", "plain"],
)
def test_what_cannot_be_seen_is_spelled_out_and_marked(text, shown):
    assert spelling.visible(text, lines=True) == shown


@embedded
def test_the_audit_is_searched_paged_and_exported(acme, admin):
    box = sandbox(acme)
    for number in range(55):
        acme.agent.post(f"/v1/sandboxes/{box}/run", json={"command": f"sudo n{number}"})
    first = admin.get("/audit", effect="deny", text="", since="2001-01-01T00:00", until="")
    second = admin.get(html.unescape(re.search(r'href="/dashboard([^"]*)">Older', first.text)[1]))
    assert re.findall(r"<code>sudo n(\d+)", first.text + second.text) == [*map(str, range(54, -1, -1))]
    assert ">Older" not in second.text
    assert "GET /dashboard" not in admin.get("/audit").text
    assert "GET /dashboard" in admin.get("/audit", requests="on").text
    assert "Blocked Search them 55" in words(admin.get("/alerts"))
    for terms in ({"since": "soon"}, {"effect": "\0"}, {"text": "x" * 501}):
        assert (page := admin.get("/audit", **terms)).status_code == 400 and 'role="alert"' in page.text

    rows = list(csv.DictReader(io.StringIO(admin.post("/audit/export", format="csv", text="sudo n54").text)))
    assert ["sudo n54" in row["what"] for row in rows if row["action"] == "run"] == [True]
    assert len(recorded(acme, kind="export")) == 1
    assert "Alerts Search them 1" in words(admin.get("/alerts"))


def test_usage_is_drawn_against_the_quota(server, join):
    member = join(plan="free")
    with server.database.transaction(Scope(member.name)) as connection:
        books.add(connection, member.name, time.time(), books.Totals(model_calls=75, compute_seconds=3000))
    viewer = Viewer(server, member.keys["approver"])
    page = viewer.get("/usage")
    assert "Compute minutes this month 50 of 60" in words(page)
    assert re.search(r'class="meter warn".*width="83.3%"', page.text)
    calls = re.search(r'aria-label="Model calls\. \d\d:00: 75; ">(.*?)</svg>', page.text, re.S)[1]
    assert 'height="62.5%"' in calls and 'class="limit" x2="100%" y1="16.67%"' in calls  # Of 120.
    assert "the quota allows 2,400 each day" in viewer.get("/usage", by="day").text


def test_a_chart_marks_what_is_over_and_is_not_flattened_by_a_distant_quota():
    near = charts.columns([("a", 0), ("b", 5), ("c", 20)], limit=10)
    assert [(each.height, each.is_over) for each in near.columns] == [(0, False), (25, False), (100, True)]
    far = charts.columns([("a", 2)], limit=1000)
    assert (near.limit, far.limit, far.columns[0].height) == (50, None, 100)


@embedded
def test_a_tenant_holds_only_so_many_streams(admin):
    with ExitStack() as stack:
        opened = []
        for _ in range(MOST_STREAMS):
            opened.append(
                stack.enter_context(admin.client.stream("GET", "/dashboard/live/sandboxes")).iter_lines()
            )
            assert next(opened[-1]) == "retry: 5000"
        assert admin.get("/live/sandboxes").text == "retry: 60000\n\n"
