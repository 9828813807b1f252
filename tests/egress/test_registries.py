"""Which indexes are found, who gets their credentials, and what is learned. Nothing here connects."""

import json
import os
import re
import sys
import tracemalloc

import pytest
from parts import need_program

from fumehood import Policy, Unsupported
from fumehood.egress.registries import Registries, learning, machine
from fumehood.egress.rules import Judge, Target

INDEX, FILES = Target("index.test", 443), "https://files.test/a.whl"
HTML, JSON = "text/html; charset=utf-8", "application/vnd.pypi.simple.v1+json"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no settings, on a system with none, in an empty current folder."""
    for name in list(os.environ):
        if re.match(r"(?i)(pip|uv|npm|xdg|git)_|netrc|.*(_ca_|ssl_cert)", name):
            monkeypatch.delenv(name)
    for name in ("home", "here"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NPM_CONFIG_GLOBALCONFIG", str(tmp_path / "etc/npmrc"))
    monkeypatch.setattr(machine, "ETC", str(tmp_path / "etc"))
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "home"


@pytest.fixture
def made(tmp_path, monkeypatch):
    """The registries and their judge, given files under the test's folder and variables."""

    def made(tool, files=(), hostile=(), **variables):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return Registries([tool], judge := Judge(Policy.preset("standard").network), hostile), judge

    return made


def allows(judge, host, port=443):
    return judge.connection(Target(host, port)).effect == "allow"


def pip_conf(host):
    return f"[global]\nindex_url = https://{host}/simple\n"


def test_pips_settings_in_pips_order(made):
    files = {
        "etc/pip.conf": pip_conf("system.test") + "extra-index-url =\n https://a.test\n http://b.test:81"
    }
    registries, judge = made("pip", files)
    assert registries.variables["PIP_EXTRA_INDEX_URL"] == "https://a.test/ http://b.test:81/"
    assert registries.variables["PIP_TRUSTED_HOST"] == "b.test:81"
    assert allows(judge, "system.test") and allows(judge, "b.test", 81) and not allows(judge, "b.test", 80)
    registries, judge = made("pip", {"home/.config/pip/pip.conf": pip_conf("user.test")})
    assert allows(judge, "user.test") and not allows(judge, "system.test")
    variables = made("pip", PIP_INDEX_URL="https://ada:pw@Named.TEST:443/simple")[0].variables
    assert variables["PIP_INDEX_URL"] == variables["UV_DEFAULT_INDEX"] == "https://named.test/simple/"


def test_uvs_settings(made):
    text = """index = [{ url = "https://index.test/simple", default = true, name = "my-own" },
        { url = "https://extra.test" }, { url = "https://pinned.test", explicit = true }]"""
    registries, judge = made("pip", {"home/.config/uv/uv.toml": text}, UV_INDEX_MY_OWN_USERNAME="ada")
    assert registries.variables["PIP_INDEX_URL"] == "https://index.test/simple/"
    assert registries.variables["UV_INDEX"] == "https://extra.test/"
    assert allows(judge, "pinned.test")
    assert login(registries, "/simple/a/") == b"Basic YWRhOg=="


def test_npms_settings(made, tmp_path):
    text = 'registry = "https://index.test/npm" \n@corp:registry=https://corp.test ; ours\n'
    text += f"cafile={tmp_path}/ca\n"
    text += "//index.test/:_authToken=${TOKEN}\n# registry=https://old.test"
    files = {"home/.npmrc": text, "etc/npmrc": "registry=https://old.test", "ca": ""}
    registries, judge = made("npm", files, TOKEN="t0ken")
    assert registries.variables["npm_config_registry"] == "https://index.test/npm/"
    assert registries.variables["npm_config_audit"] == "false"
    assert allows(judge, "corp.test") and not allows(judge, "old.test")
    assert registries.certificates == [str(tmp_path / "ca")]
    assert login(registries, "/npm/a") == b"Bearer t0ken" and "t0ken" not in str(registries.variables)


@pytest.mark.parametrize("folder", ["here", "workspace", "elsewhere"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_repository_cannot_name_an_index(made, tmp_path, folder, linked):
    (tmp_path / "link").symlink_to(path := tmp_path / folder / "pip.conf")
    files = {"etc/pip.conf": pip_conf("index.test"), path: pip_conf("planted.test")}
    named = str(tmp_path / "link" if linked else path)
    _, judge = made("pip", files, [str(tmp_path / "workspace")], PIP_CONFIG_FILE=named)
    assert allows(judge, "planted.test") == (folder == "elsewhere") != allows(judge, "index.test")


@pytest.mark.parametrize("tool", ["pip", "npm"])
def test_the_default_is_the_installed_tools_own(made, tool, tmp_path, monkeypatch):
    need_program("npm")
    registries, judge = made(tool)
    assert [allows(judge, *target) for target in registries.targets] == [True]
    files = {
        "lib/python3/site-packages/pip/_internal/models/index.py": (
            'PyPI = PackageIndex("https://index.test/", file_storage_domain="files.test")'
        ),
        "bin/npm": "",
        "lib/utils/config/definitions.js": "define('registry', {\n  default: 'https://index.test/',",
    }
    for name in ("prefix", "base_prefix"):
        monkeypatch.setattr(sys, name, str(tmp_path / "here"))
    _, judge = made(tool, {f"tool/{name}": text for name, text in files.items()}, PATH=f"{tmp_path}/tool/bin")
    assert allows(judge, "index.test") and allows(judge, "files.test") == (tool == "pip")
    behind_a_mirror = judge.address(Target("files.test", 443), "10.0.0.5")
    assert (behind_a_mirror.effect == "allow") == (tool == "pip")
    with pytest.raises(Unsupported, match=r"set (PIP_INDEX_URL|NPM_CONFIG_REGISTRY)"):
        made(tool, {f"here/{name}": text for name, text in files.items()}, PATH=f"{tmp_path}/here/bin")


@pytest.mark.parametrize(
    "files",
    [
        {"etc/pip.conf": "hunter2"},
        {"etc/pip.conf": pip_conf("a:hunter2@x:y")},
        {"etc/uv/uv.toml": "index = 2"},
    ],
)
def test_a_bad_setting_is_an_error_that_does_not_quote_it(made, files):
    with pytest.raises(Unsupported, match="correct it") as error:
        made("pip", files)
    assert "hunter2" not in str(error.value)


def login(registries, path, target=INDEX, **options):
    return dict(registries.authorise(target, path, [(b"accept", b"*/*")], **options)).get(b"authorization")


def test_credentials_go_to_that_index_alone(made):
    files = {"home/.netrc": "machine index.test login ada password pw\ndefault login any password pw"}
    urls = {"PIP_INDEX_URL": "https://index.test/ours/simple", "PIP_EXTRA_INDEX_URL": "https://extra.test"}
    registries, _ = made("pip", files, **urls)
    assert login(registries, "/ours/simple/a/") == login(registries, "/ours/a.whl") == b"Basic YWRhOnB3"
    for path in ("/api/user", "/ours-too/a", "/ours/..%2fapi", "/ours/..;/api", "/store/a.whl"):
        assert not login(registries, path)
    for target in (Target("index.test", 444), Target("extra.test", 443), Target("files.test", 443)):
        assert not login(registries, "/ours/simple/a/", target)
    assert not login(registries, "/ours/simple/a/", tls=False)
    assert not login(registries, "/ours/simple/a/", method=b"PUT")
    reply(registries, "/ours/simple/a/", HTML, f'<a href="/store/a.whl#sha256=0"><a href="{FILES}">')
    assert login(registries, "/store/a.whl") and not login(registries, "/a.whl", Target("files.test", 443))


def test_headers_that_steer_an_indexs_links_are_dropped(made):
    registries, _ = made("pip", PIP_INDEX_URL="https://index.test/simple")
    headers = [(b"Host", b"index.test"), (b"X-Forwarded-Host", b"chosen.test")]
    assert registries.authorise(INDEX, "/simple/a/", headers) == headers[:1]
    assert registries.authorise(Target("api.test", 443), "/", headers) == headers


def reply(registries, path, kind, body, status=200, piece=1 << 16):
    headers = [(b"Location" if status == 302 else b"Content-Type", kind.encode())]
    if watcher := registries.watch(INDEX, path, status, headers):
        for at in range(0, len(body), piece):
            watcher.feed(body[at : at + piece].encode())


@pytest.fixture
def both(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.test/simple")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "https://index.test/npm")
    return Registries(["pip", "npm"], judge := Judge(Policy.preset("standard").network)), judge


CHOSEN = "https://chosen.test/a.whl"
DIST = {"dist": {"tarball": CHOSEN}}
README = json.dumps({"versions": {"1": DIST}, "files": [{"url": CHOSEN}]}) * 100 + "\\"
VERSION = {"readme": README, "dependencies": {"tarball": CHOSEN}, "x": DIST, "dist": {"tarball": FILES}}
ANCHORS = f"""<!-- > <a href="{CHOSEN}"> --><a rel=download href="{CHOSEN}"><a href="https://chosen.test/">
    &lt;a href="{CHOSEN}"&gt;
    <A data-yanked='> <a href="{CHOSEN}">' title=" href={CHOSEN} " HREF='{FILES}#x'>"""
PAGES = [
    ("/simple/a/", HTML, ANCHORS),
    (
        "/simple/a/",
        JSON,
        json.dumps({"url": CHOSEN, "files": [{"yanked": README, "x": [CHOSEN]}, {"url": FILES}]}),
    ),
    (
        "/npm/@a%2fb",
        JSON,
        json.dumps({"readme": README, **DIST, "x": {"1": DIST}, "versions": {"1": VERSION}}),
    ),
]


@pytest.mark.parametrize("piece", [1, 7, 1 << 16])
@pytest.mark.parametrize("page", PAGES, ids=["PEP 503", "PEP 691", "npm"])
def test_file_hosts_are_learned_and_an_authors_links_are_not(both, page, piece):
    registries, judge = both
    assert not allows(judge, "files.test")
    reply(registries, *page, piece=piece)
    assert allows(judge, "files.test") and not allows(judge, "chosen.test")


@pytest.mark.parametrize(
    ("path", "status"),
    [("/simple/a/?q=1", 200), ("/project/a/", 200), ("/simple/a/b.html", 200), ("/simple/a/", 206)],
)
def test_only_a_whole_project_page_teaches(both, path, status):
    reply(both[0], path, HTML, ANCHORS, status)
    assert not allows(both[1], "files.test")


@pytest.mark.parametrize("path", ["/simple/a/", "/npm/@a/b/-/b-1.0.0.tgz", "/linked/a.whl"])
def test_a_redirect_teaches_unless_the_workload_could_steer_it(both, path):
    registries, judge = both
    reply(registries, "/simple/a/", HTML, '<a href="../../linked/a.whl">')
    for steered in (f"{path}?to=x", "/go/Y2hvc2Vu/a.whl", "/simple/chosen.test/"):
        reply(registries, steered, CHOSEN, "", 302)
    reply(registries, path, FILES, "", 302)
    assert allows(judge, "files.test") and not allows(judge, "chosen.test")


def test_learned_hosts_are_few_and_never_private(both):
    registries, judge = both
    hosts = ["10.0.0.1", "[::1]", "0x7f.1", "[bad", *(f"h{number}.test" for number in range(100))]
    reply(registries, "/simple/a/", HTML, "".join(f'<a href="https://{host}/a.whl">' for host in hosts))
    assert sum(allows(judge, host) for host in hosts[4:]) == learning.MOST_HOSTS
    assert not allows(judge, "10.0.0.1") and not allows(judge, "::1")
    assert judge.address(Target("h0.test", 443), "10.0.0.1").effect == "deny"
    assert judge.address(INDEX, "10.0.0.1").effect == "allow"


@pytest.mark.parametrize(
    ("kind", "start", "more"), [(HTML, b'<a href="', b"x"), (JSON, b'{"', b"x"), (JSON, b'{"files":', b"[")]
)
def test_an_endless_page_takes_bounded_memory(both, kind, start, more):
    watcher = both[0].watch(INDEX, "/simple/a/", 200, [(b"content-type", kind.encode())])
    tracemalloc.start()
    for piece in (start, *[more * 4096] * 48):
        watcher.feed(piece)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 100_000
