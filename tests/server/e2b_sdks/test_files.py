"""Files, watches and signed URLs, through E2B's SDK."""

import asyncio
import gzip
import io
import os

import pytest
from parts import eventually

embedded = pytest.mark.parametrize("stores", ["embedded"])
DATA = os.urandom(1 << 20) * 3


@pytest.mark.parametrize("options", [{}, {"gzip": True}, {"use_octet_stream": True}])
@embedded
def test_a_file_goes_in_and_comes_out(box, options):
    written = box.files.write("deep/é.bin", DATA, **options)
    assert (written.name, written.path) == ("é.bin", "/home/user/deep/é.bin")
    assert box.files.read("~/deep/é.bin", format="bytes") == DATA
    assert b"".join(box.files.read(written.path, format="stream")) == DATA


def test_several_files_at_once(box):
    contents = {"a": "", 'sub/"b" \\c': "\r\n--x\r\n", "/tmp/ü": "text"}
    box.files.write_files([{"path": path, "data": data} for path, data in contents.items()])
    assert {path: box.files.read(path) for path in contents} == contents
    box.files.write("open", io.BytesIO(b"file"))
    assert box.files.read("open") == "file"


def test_folders(sdk, box):
    assert (box.files.make_dir("a/b/c"), box.files.make_dir("a/b")) == (True, False)
    box.commands.run("printf 12345 > a/f; chmod 640 a/f; ln -s f a/l; touch a/$'\\xff'")
    assert [each.name for each in box.files.list("a")] == ["b", "f", "l", "?"]
    assert [each.path for each in box.files.list("a", depth=2)][:2] == ["/home/user/a/b", "/home/user/a/b/c"]
    info = box.files.get_info("a/f")
    assert (info.type.value, info.size, info.mode, info.permissions) == ("file", 5, 0o640, "-rw-r-----")
    assert box.files.get_info("a/l").symlink_target == "f"
    assert box.files.rename("a", "z").path == "/home/user/z"
    assert (box.files.exists("a"), box.files.exists("z/f")) == (False, True)
    box.files.remove("z")
    box.files.remove("z")
    for call in (box.files.read, box.files.list, box.files.get_info, box.files.watch_dir):
        with pytest.raises(sdk.e2b.FileNotFoundException):
            call("z")


@embedded
def test_refusals_are_clear(sdk, box):
    with pytest.raises(sdk.e2b.SandboxException, match="Read-only file system"):
        box.files.write("/usr/x", "x")
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="Is a directory"):
        box.files.read("/tmp")
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="no metadata"):
        box.files.write("x", "x", metadata={"a": "b"})
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="never as root"):
        box.files.read("x", user="root")


@embedded
def test_a_full_disk(sdk, join):
    sdk.aim(join({"limits": {"disk": "2MB"}}))
    with pytest.raises(sdk.e2b.NotEnoughSpaceException):
        sdk.e2b.Sandbox.create().files.write("x", DATA)


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Encoding": "gzip"}, gzip.compress(b"new" * 1000)[:-9]),
        ({"Content-Encoding": "gzip"}, b"not gzip"),
        (
            {"Content-Type": "multipart/form-data; boundary=b"},
            b'--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\nnew',
        ),
        ({"Content-Type": "multipart/form-data; boundary=b"}, b"no form"),
    ],
)
@embedded
def test_a_broken_upload_leaves_the_old_file(server, box, headers, body):
    box.files.write("x", "old")
    assert server.client().post(box.upload_url("x"), content=body, headers=headers).status_code == 400
    assert box.files.read("x") == "old"


def test_a_signed_url_serves_its_own_path_and_purpose_alone(server, box):
    visitor, upload = server.client(), box.upload_url("a b")
    assert visitor.post(upload, files={"file": ("other", b"<script>")}).status_code == 200
    assert not box.files.exists("other")
    got = visitor.get(download := box.download_url("a b", use_signature_expiration=600))
    assert (got.content, got.headers["content-disposition"]) == (b"<script>", "attachment")
    expired, later = box.download_url("a b", use_signature_expiration=-5), download[:-10] + "9999999999"
    for url in (upload, expired, later, download.replace("a%20b", "c"), download.partition("&")[0]):
        assert visitor.get(url).status_code == 401
    assert visitor.post(download, content=b"x").status_code == 401
    box.kill()
    assert visitor.get(download).status_code == 401


@embedded
def test_a_polled_watch(box):
    box.files.make_dir("w/old")
    watch, seen = box.files.watch_dir("w", recursive=True, include_entry=True), []

    def until(*wanted):
        eventually(lambda: seen.extend(watch.get_new_events()) or wanted in pairs())

    def pairs():
        return [(event.name, event.type.value) for event in seen]

    box.files.write("w/old/f", "abc")
    until("old/f", "write")
    assert pairs() == [("old/f", "create"), ("old/f", "write")]
    assert seen[-1].entry.size == 3
    box.files.make_dir("w/new")
    until("new", "create")
    box.commands.run("chmod 600 w/old/f; mv w/old/f w/new/g; rm w/new/g")
    until("new/g", "remove")
    assert pairs()[3:] == [("old/f", "chmod"), ("old/f", "rename"), ("new/g", "create"), ("new/g", "remove")]
    watch.stop()


@embedded
def test_a_watch_that_is_left_unread_says_what_it_lost(sdk, box):
    watch = box.files.watch_dir("/tmp")
    box.commands.run("cd /tmp; seq 3000 | xargs touch; sleep 0.5")
    with pytest.raises(sdk.e2b.RateLimitException, match="left unread"):
        eventually(lambda: watch.get_new_events() is None)


@pytest.mark.asyncio
async def test_asyncio(async_box):
    events = asyncio.Queue()
    for _ in range(10):  # More than a sandbox may have at once, so each must really end.
        watch = await async_box.files.watch_dir("~", on_event=events.put_nowait)
        await async_box.files.write(name := os.urandom(4).hex(), "text")
        while (await asyncio.wait_for(events.get(), 20)).name != name:
            pass
        await watch.stop()
    assert await async_box.files.read(name) == "text"
    assert len(await async_box.files.list("~")) == 10


@embedded
@pytest.mark.asyncio
async def test_many_calls_at_once_wait_their_turn(async_box):
    files, names = async_box.files, [f"many/{n}" for n in range(110)]
    await asyncio.gather(*(files.write(name, name) for name in names))
    assert await asyncio.gather(*map(files.read, names)) == names
    assert all(await asyncio.gather(*map(files.exists, names)))
    assert len(await files.list("many")) == len(names)


@embedded
def test_unread_changes_are_bounded_by_their_size_too(sdk, box):
    watch = box.files.watch_dir("/tmp", include_entry=True)
    box.commands.run(
        """python3 -c 'import os\nfor n in range(300): os.symlink("x" * 4000, f"/tmp/{n}")'; sleep 0.5"""
    )
    with pytest.raises(sdk.e2b.RateLimitException, match="left unread"):
        eventually(lambda: watch.get_new_events() is None)


@pytest.mark.asyncio
async def test_a_form_of_idle_fields_lets_others_run():
    from fumehood.server.e2b.envd.uploads import _Form

    async def body():
        yield b"--b\r\nA: a\r\n\r\n\r\n" * 5000 + b"--b--\r\n"

    other = asyncio.create_task(asyncio.sleep(0))
    assert await _Form(body(), b"b").next_name() is None
    assert other.done()
