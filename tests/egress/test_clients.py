"""Real clients, unchanged, against servers on loopback. Each is also refused a server that is not listed."""

import base64
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from egress.test_registries import home  # noqa: F401 (a fixture: the machine's settings are out of the way)
from parts import need, need_program

pytestmark = [pytest.mark.promise("NET-3"), pytest.mark.native]

QUIET = {
    **dict.fromkeys(("PIP_CONFIG_FILE", "npm_config_globalconfig", "GIT_CONFIG_SYSTEM"), os.devnull),
    **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
    **dict.fromkeys(("PIP_RETRIES", "UV_HTTP_RETRIES", "npm_config_fetch_retries"), "0"),
    **dict.fromkeys(("PIP_DISABLE_PIP_VERSION_CHECK", "UV_NO_CONFIG"), "1"),
    "UV_PYTHON_DOWNLOADS": "never",
}
FETCH = "fetch(process.argv[1]).then(reply => reply.text()).then(console.log)"
JAVA = """class Get { public static void main(String[] words) throws Exception {
    java.net.URI.create(words[0]).toURL().openStream().transferTo(System.out); } }"""
GETTERS = {
    "curl": ["curl", "-sSf"],
    "curl without a proxy": ["curl", "-sSf", "--noproxy", "*"],
    "node": ["node", "-e", FETCH],
    "java": ["java", "-XX:TieredStopAtLevel=1", "Get"],
}
PIP = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", "site"]
UV = [
    os.path.join(os.path.dirname(sys.executable), "uv"),
    "pip",
    "install",
    "--python",
    sys.executable,
    *PIP[-2:],
]


@pytest.fixture
def online(sandbox, network):
    return lambda *servers, **keys: sandbox(network=network(*servers, **keys), env={"set": QUIET})


def assert_refused(result, server):
    assert not result.ok
    assert any(server.name in denial.reason for denial in result.denials), result
    assert server.connections == 0


def wheel():
    files = {
        "demo.py": "print('demo')",
        "demo-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
        "demo-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "demo-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def publish_wheel(index, files):
    files.routes[path := "/packages/demo-1.0-py3-none-any.whl"] = wheel()
    link = path if files is index else files.url + path
    page = f'<!DOCTYPE html><a href="{link}">demo-1.0-py3-none-any.whl</a>'
    index.routes["/simple/demo/"] = 200, {"Content-Type": "text/html"}, page.encode()


def publish_tarball(index, files, name="demo"):
    manifest = {"name": name, "version": "1.0.0"}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, text in (("package.json", json.dumps(manifest)), ("index.js", "console.log('demo')")):
            (entry := tarfile.TarInfo(f"package/{path}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    files.routes[path := f"/{name}/-/demo-1.0.0.tgz"] = data = buffer.getvalue()
    dist = {"tarball": files.url + path, "shasum": hashlib.sha1(data).hexdigest()}
    page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
    kind = {"Content-Type": "application/json"}
    index.routes["/" + name.replace("/", "%2f")] = 200, kind, json.dumps(page).encode()


@pytest.mark.parametrize("client", GETTERS)
def test_a_client_reaches_only_what_is_listed(client, online, http, https):
    need_program((get := GETTERS[client])[0])
    plain, tunnelled, inspected, unlisted = http(), https(), https("inspected.test"), https("unlisted.test")
    allow = [plain.address, tunnelled.address, {"host": inspected.address, "methods": ["GET"]}]
    box = online(plain, tunnelled, inspected, unlisted, allow=allow)
    if client == "java":
        need_program("javac")
        box.files.write("Get.java", JAVA)
        assert box.run(["javac", "-J-XX:TieredStopAtLevel=1", "Get.java"]).ok
    for server in (plain, tunnelled, inspected):
        result = box.run([*get, server.url])
        assert (result.stdout.strip(), list(result.denials)) == ("hello", []), result.stderr
    assert_refused(box.run([*get, unlisted.url]), unlisted)


def test_a_raw_socket(online, tcp):
    listed, unlisted = (tcp(lambda peer: peer.sendall(b"hello"), name) for name in ("raw.test", "other.test"))
    box = online(listed, unlisted, allow=[listed.address])
    script = "import socket, sys; print(socket.create_connection(sys.argv[1].split(':')).recv(5).decode())"
    assert box.run([sys.executable, "-c", script, listed.address]).stdout == "hello\n"
    assert_refused(box.run([sys.executable, "-c", script, unlisted.address]), unlisted)


def test_git_clones(online, https, tmp_path):
    git = [need_program("git"), "-C", tmp_path / "source", "-c", "user.name=A", "-c", "user.email=a@a.test"]
    (tmp_path / "source").mkdir()
    (tmp_path / "source/README").write_text("hello")
    for step in ("init -q", "add README", "commit -qm first", "update-server-info"):
        subprocess.run([*git, *step.split()], check=True, env=os.environ | QUIET)
    listed, unlisted = (https(name, folder=tmp_path / "source/.git") for name in ("git.test", "other.test"))
    box = online(listed, unlisted, allow=[listed.address])
    result = box.run(["git", "clone", listed.url, "clone"])
    assert result.ok, result.stderr
    assert box.files.read("clone/README") == b"hello"
    assert_refused(box.run(["git", "clone", unlisted.url, "other"]), unlisted)


@pytest.mark.parametrize("install", [PIP, UV], ids=["pip", "uv"])
def test_python_packages_come_from_the_users_index_and_its_file_host(install, online, https, monkeypatch):
    need(os.path.exists(install[0]), "the program uv")
    index, files, unlisted = https("index.test"), https("files.test"), https("other.test")
    publish_wheel(index, files)
    monkeypatch.setenv("PIP_INDEX_URL", f"https://ada:pass-of-ada@{index.address}/simple")
    box = online(index, files, unlisted, allow=[], registries=["pip"])
    result = box.run([*install, "demo"])
    assert result.ok and not result.denials, result
    assert box.run([sys.executable, "site/demo.py"]).stdout == "demo\n"
    login = "Basic " + base64.b64encode(b"ada:pass-of-ada").decode()
    assert {request.headers["Authorization"] for request in index.requests} == {login}
    assert {request.headers["Authorization"] for request in files.requests} == {None}
    assert "pass-of-ada" not in box.run(["env"]).stdout
    assert_refused(
        box.run([*install, "--index-url", unlisted.url, "other"], env={"UV_DEFAULT_INDEX": unlisted.url}),
        unlisted,
    )


def test_npm_installs_from_the_users_registries(online, https, home):  # noqa: F811
    need_program("npm")
    index, scoped, files, unlisted = (https(f"{name}.test") for name in ("index", "scoped", "files", "other"))
    publish_tarball(index, files)
    publish_tarball(scoped, scoped, "@corp/demo")
    settings = (
        f"registry={index.url}\n@corp:registry={scoped.url}\n//{scoped.address}/:_authToken=token-of-ada"
    )
    (home / ".npmrc").write_text(settings)
    box = online(index, scoped, files, unlisted, allow=[], registries=["npm"])
    box.files.write("package.json", "{}")
    box.files.write("~/.npmrc", "cafile=/etc/ssl/certs/ca-certificates.crt")  # As a global npmrc may say.
    result = box.run("npm install demo @corp/demo")
    assert result.ok and not result.denials, result
    assert box.run(["node", "-e", "require('demo'); require('@corp/demo')"]).stdout == "demo\ndemo\n"
    assert {request.headers["Authorization"] for request in scoped.requests} == {"Bearer token-of-ada"}
    assert {request.headers["Authorization"] for request in index.requests + files.requests} == {None}
    assert_refused(box.run(["npm", "install", "--registry", unlisted.url, "other"]), unlisted)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_index_on_the_hosts_loopback(scheme, sandbox, request, ca, monkeypatch):
    index = request.getfixturevalue(scheme)("127.0.0.1")
    publish_wheel(index, index)
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple")
    monkeypatch.setenv("PIP_CERT", str(ca.file))
    result = sandbox(network={"registries": ["pip"]}, env={"set": QUIET}).run([*PIP, "demo"])
    assert result.ok, result
    assert index.paths[-1].endswith(".whl")


def test_the_workspace_cannot_name_an_index(sandbox, workspace, home, monkeypatch):  # noqa: F811
    (home / ".npmrc").write_text("registry=https://index.test")
    (workspace / ".npmrc").write_text("registry=https://planted.test")
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(workspace / ".npmrc"))
    box = sandbox(network={"registries": ["npm"]}, workspace=workspace)
    assert box.run(["printenv", "npm_config_registry"]).stdout == "https://index.test/\n"


def test_a_login_is_added_to_reads_alone_even_if_the_host_is_allowed_whole(online, https, monkeypatch):
    need_program("curl")
    monkeypatch.setenv("PIP_INDEX_URL", f"https://ada:pw@{(index := https('index.test')).address}")
    assert online(index, registries=["pip"]).run(f"curl -f {index.url} && curl -f -d x {index.url}").ok
    assert [request.headers["Authorization"] for request in index.requests] == ["Basic YWRhOnB3", None]


def test_a_registry_is_read_only(online, https, monkeypatch):
    need_program("curl")
    monkeypatch.setenv("PIP_INDEX_URL", (index := https("index.test")).url)
    box = online(index, allow=[], registries=["pip"])
    assert box.run(["curl", "-sSf", index.url]).stdout == "hello"
    result = box.run(["curl", "-sSf", "--data", "upload", index.url])
    assert not result.ok and result.denials
    assert [request.method for request in index.requests] == ["GET"]
