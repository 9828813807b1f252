"""In Chromium. A test also fails on a script's error, a breach of the CSP, or a request to another site."""

import pytest
from parts import eventually, need_program
from server.dashboards import ASKING, PAGES, ask, embedded, held, recorded, sandbox

pytestmark = embedded
FLAGS = "gpu quic background-networking component-update sync"
FORMS = (("light", 1280), ("dark", 1280), ("light", 360))
HOSTILE = "</pre></code>\"'><img class=evil src=x onerror=alert(1)>{{7*7}}\u202egnp.exe\x1b[2J"
FAULTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
    .reduce((sum, value, place) => sum + value * [0.2126, 0.7152, 0.0722][place], 0.05);
  const behind = (each) => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour.startsWith("rgb(") ? colour : behind(each.parentElement);
  };
  const isFaint = (each) => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const hasText = (each) => [...each.childNodes].some((node) => node.data?.trim());
  return Object.entries({
    injected: all(".evil"),
    faint: all("body *").filter(hasText).filter(isFaint),
    unlabelled: all("input, select, progress").filter((each) => !each.labels.length),
    nameless: all("a, button").filter((each) => !each.textContent.trim()),
    wide: all("html").filter((each) => each.scrollWidth > innerWidth),
    raw: all("body").filter((each) => /[\\u202e\\x1b]/.test(each.textContent)),
  }).flatMap(([fault, found]) => found.map((each) => `${fault}: ${each.outerHTML.slice(0, 120)}`));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=flags)
        yield browser
        browser.close()


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def acme(join):
    return join(ASKING)


@pytest.fixture
def sign_in(browser, server):
    faults, contexts = [], []

    def sign_in(key, **options):
        contexts.append(browser.new_context(base_url=server.url, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda made: made.url.startswith(server.url) or faults.append(made.url))
        page.goto("/")
        page.get_by_label("key").fill(key)
        page.keyboard.press("Enter")
        page.wait_for_url("/dashboard")
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert not faults


def test_every_page_keeps_hostile_text_as_text_and_is_legible_in_each_form(join, sign_in):
    acme = join(ASKING | {"commands": {"ask": ["echo"], "deny": ["sudo", "'<img class=evil src=x>'"]}})
    box = sandbox(acme, metadata={HOSTILE: HOSTILE + "w" * 300})
    acme.agent.post(f"/v1/sandboxes/{box}/run", json={"command": ["sudo", HOSTILE]})
    record = acme.admin.get("/v1/records?effect=deny").json()[0]["id"]
    acme.admin.post(f"/v1/approvals/{ask(acme, box, ['echo', HOSTILE])[0]}/deny")
    question, _ = held(acme, "/v1/tools/storage_put", json={"key": "w" * 300, "data": HOSTILE})
    key = acme.issue("admin", name=HOSTILE)
    quoting = (
        "",
        "/approvals",
        f"/approvals/{question}",
        "/sandboxes",
        "/alerts",
        "/audit",
        f"/audit/{record}",
    )
    page = sign_in(key)
    for path in dict.fromkeys((*PAGES, *quoting, "/sign-in")):
        page.goto(f"/dashboard{path}")
        assert path not in quoting or "<img class=evil" in page.inner_text("main"), path
        for scheme, width in FORMS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 740})
            assert page.evaluate(FAULTS) == [], (path, scheme, width)
    page.goto("/dashboard/audit")
    page.get_by_label("Text").fill(typed := HOSTILE.partition("{")[0])
    page.keyboard.press("Enter")
    page.wait_for_url("**/audit?*")
    assert page.evaluate(FAULTS) == [] and page.get_by_label("Text").input_value() == typed
    acme.admin.post("/v1/stop", json={"reason": HOSTILE})
    page.goto("/dashboard/stop")
    assert page.evaluate(FAULTS) == [] and page.locator("main mark").first.inner_text() == "\\u202e"

    page.evaluate("""() => {
      document.body.insertAdjacentHTML("beforeend", "<p class=evil>\\u202e<input><button></button></p>");
      Object.assign(document.querySelector(".evil").style, { color: "#ccc", width: "2000px" });
    }""")
    assert len({fault.partition(":")[0] for fault in page.evaluate(FAULTS)}) == 6  # Each check can fail.


def test_the_browser_would_refuse_inline_script_and_style(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{server.url}/dashboard/sign-in")
        page.evaluate("""() => {
          window.refused = new Set();
          addEventListener("securitypolicyviolation", (event) => refused.add(event.effectiveDirective));
          for (const tag of ["script", "style"]) {
            document.head.append(Object.assign(document.createElement(tag), { textContent: "a{}" }));
          }
        }""")
        eventually(lambda: page.evaluate("refused.size") == 2)


def test_everything_works_without_javascript(acme, sign_in, expect):
    first, second = sandbox(acme), sandbox(acme)
    outcomes = [ask(acme, first, f"echo {word}")[1] for word in ("yes", "no")]
    page = sign_in(acme.keys["admin"], java_script_enabled=False)
    page.get_by_role("button", name="Approve").first.press("Enter")
    expect(page.get_by_role("status").first).to_have_text("Approved")
    page.get_by_role("button", name="Deny").press("Enter")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert [each.result(30).status_code for each in outcomes] == [200, 403]

    page.get_by_role("link", name="Sandboxes").click()
    page.get_by_role("button", name=f"Stop {first}").press("Enter")
    expect(page.get_by_role("status").first).to_have_text("Stopped")
    assert [each["id"] for each in acme.admin.get("/v1/sandboxes").json()] == [second]

    page.get_by_role("link", name="Emergency stop").click()
    page.get_by_label("Reason").fill("a drill")
    page.get_by_role("button", name="Stop everything").click()
    expect(page.get_by_text("This tenant is stopped")).to_be_visible()
    assert acme.admin.get("/v1/sandboxes").json() == []
    assert "a drill" in acme.agent.post("/v1/sandboxes").json()["message"]
    page.get_by_role("button", name="Resume").press("Enter")
    expect(page.get_by_text("The stop is lifted")).to_be_visible()
    assert sandbox(acme)

    page.get_by_role("link", name="Audit").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert "a drill" in download.value.path().read_text()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_approvals_come_and_go_without_moving_a_button_or_flooding_the_log(acme, sign_in, expect):
    box = sandbox(acme)
    page = sign_in(acme.keys["approver"])
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    first, _ = ask(acme, box, "echo first")
    second, outcome = ask(acme, box, "echo second")
    button = page.locator(f"#approval-{second}").get_by_role("button", name="Approve")
    button.hover()
    page.locator(f"#approval-{second} pre").first.select_text()
    place = button.bounding_box()

    acme.admin.post(f"/v1/approvals/{first}/deny")
    third, _ = ask(acme, box, ["echo", HOSTILE])
    expect(page.locator(f"#approval-{first} output")).to_have_text("No longer waiting")
    expect(page.locator(f"#approval-{third} mark").first).to_have_text("\\u202e")
    assert not page.locator(f"#approval-{first}").get_by_role("button").count()
    assert button.bounding_box() == place and page.evaluate("`${getSelection()}`") == "echo second"
    assert page.evaluate(FAULTS) == []

    page.mouse.down()
    page.mouse.up()
    expect(page.locator(f"#approval-{second} output")).to_have_text("Approved")
    assert outcome.result(30).json()["stdout"] == "second\n"
    expect(page.locator(".badge")).to_have_text("1")
    paths = [each["what"]["path"] for each in recorded(acme, action="request", text="/dashboard")]
    assert paths == [
        f"/dashboard{path}" for path in (f"/approvals/{second}/approve", "/live/approvals", "", "/sign-in")
    ]


def test_a_new_button_ignores_the_pointer_at_first(acme, sign_in):
    ask(acme, sandbox(acme), "echo new")
    seen = sign_in(acme.keys["approver"]).evaluate("""() => {
      const form = document.querySelector(".answer");
      const read = () => getComputedStyle(form.elements[1]).pointerEvents;
      form.parentNode.append(form);
      const atFirst = read();
      form.getAnimations()[0].finish();
      return [atFirst, read()];
    }""")
    assert seen == ["none", "auto"]


def test_sandboxes_and_the_stop_show_as_they_happen(acme, sign_in, expect):
    page = sign_in(acme.keys["approver"])
    page.clock.install()
    page.goto("/dashboard/sandboxes")
    first, second = sandbox(acme), sandbox(acme)
    page.get_by_role("button", name=f"Stop {first}").click()
    expect(page.locator(f"#sandbox-{first} output")).to_have_text("Stopped")
    assert [each["id"] for each in acme.admin.get("/v1/sandboxes").json()] == [second]
    expect(page.locator(f"#sandbox-{second}")).to_be_visible()
    page.mouse.move(0, 0)
    page.clock.fast_forward(60_000)
    assert page.locator("[data-entry]").count() == 2  # Its going would move the second.

    acme.admin.post("/v1/stop", json={})
    expect(page.get_by_role("link", name="Stopped")).to_be_visible()
    expect(page.locator(f"#sandbox-{second} output")).to_have_text("Ended")
    page.clock.fast_forward(60_000)
    expect(page.get_by_text("No sandbox is running")).to_be_visible()
