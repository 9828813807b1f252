"""Which files can be read and changed. Items are real paths, and the longest that holds a file decides."""

from collections.abc import Iterable, Iterator

from fumehood.backends.gitconfig import ALWAYS
from fumehood.backends.repository import outside_folders
from fumehood.proof.explain.places import inside, outermost
from fumehood.proof.explain.report import Line
from fumehood.proof.explain.situation import Situation


def reading(situation: Situation) -> Iterator[Line]:
    plan = situation.plan
    granted = [grant.path for grant in plan.grants]
    yield from _grants(situation, "read", granted, "FS-1")
    shown = [path for path, (kind, _) in situation.system.items.items() if kind == "system"]
    if situation.backend == "container":
        shown = []
        yield Line("read", True, "image", "the container's image", promises=("FS-1",))
    rest = [p for p in outermost(shown) if not (situation.is_hidden(p) or situation.is_granted(p))]
    rest.sort(key=lambda path: (path.startswith("/etc/"), len(path)))  # A shortened list shows its head.
    tools = [path for path in rest if path in plan.toolchains]
    system = [path for path in rest if path not in tools]
    yield from _listing("read", True, "system", "the system and Python", system, "FS-1")
    yield from _listing("read", True, "toolchains", "toolchains", tools, "FS-1")
    if any(kind == "file" and text != ALWAYS for _, kind, text in plan.home):
        yield Line("read", True, "git-settings", "your git name, email and preferences", promises=("FS-1",))
    for kind, text, paths, promise in (
        ("state", "fumehood's state", plan.hidden[:1], "AUD-3"),
        ("denied", "denied files", plan.hidden[1:], "FS-4"),
        ("secret-files", "secrets' files", situation.secret_files, "SEC-1"),
    ):
        in_sight = tuple(path for path in paths if inside(path, [*granted, *shown]))
        yield from _carved(situation, "read", kind, text, in_sight, promise)
    yield from _left_out(situation, "read", granted, "FS-1")
    yield Line("read", False, "other-files", "any other file", promises=("FS-1",))


def changing(situation: Situation) -> Iterator[Line]:
    plan, files = situation.plan, situation.policy.files
    yield from _grants(situation, "change", situation.writable, "FS-2")
    scratch = "scratch space of its own" if plan.is_shared else "a private workspace and scratch space"
    is_noexec = not plan.exec_tmp and not situation.enforcement("FS-3").is_missing
    yield Line("change", True, "scratch", scratch + ", not executable" * is_noexec, promises=("FS-3",))
    if plan.overlay:
        yield Line("change", False, "review", "the workspace itself, until you apply", promises=("FS-9",))
    for kind, text, paths, promise in (
        ("protected", "what the host executes", situation.pinned, "FS-7"),
        ("policy", "the policy", plan.protected, "FS-5"),
        ("installation", "fumehood and its Python", situation.system.installation, "FS-10"),
    ):
        exposed = tuple(path for path in outermost(paths) if inside(path, situation.writable))
        yield from _carved(situation, "change", kind, text, exposed, promise)
    if plan.guarded:
        text = "new hooks and start-up files, which are then quarantined"
        yield Line("change", True, "quarantined", text, promises=("FS-8",))
        if files.unprotect:
            yield Line("change", True, "unprotected", "what is exempt from protection", files.unprotect)
    yield from _left_out(situation, "change", situation.writable, "FS-2")
    yield Line("change", False, "other-files", "any other file", promises=("FS-2",))


def _grants(situation: Situation, verb: str, granted: list[str], promise: str) -> Iterator[Line]:
    plan = situation.plan
    workspace = [plan.workspace] if plan.is_shared else []
    repository = outside_folders(plan.workspace) if plan.is_shared else []
    copy = "a copy of " * bool(plan.overlay and verb == "change")
    for kind, text, paths in (
        ("workspace", f"{copy}the workspace", workspace),
        ("repository", "its git repository", repository),
        ("grants", "grants", [p for p in granted if p not in (*workspace, *repository, *plan.caches)]),
        ("caches", "caches that outlast it", plan.caches),
    ):
        held = [path for path in paths if any(situation.holds(grant, path) for grant in granted)]
        yield from _listing(verb, True, kind, text, held, promise)


def _carved(
    situation: Situation, verb: str, kind: str, text: str, paths: tuple[str, ...], promise: str
) -> Iterator[Line]:
    """What a promise takes out of the grants, or would if it were kept."""
    held = set(situation.held(paths, promise))
    yield from _listing(verb, False, kind, text, [path for path in paths if path in held], promise)
    yield from _listing(verb, True, kind, f"even {text}", [p for p in paths if p not in held], promise)


def _left_out(situation: Situation, verb: str, granted: list[str], promise: str) -> Iterator[Line]:
    places = outermost(
        place for grant in granted for place in situation.left_out(grant) if place not in granted
    )
    yield from _listing(verb, False, "left-out", "what a wide grant leaves out", places, promise)


def _listing(verb: str, can: bool, kind: str, text: str, paths: Iterable[str], promise: str) -> list[Line]:
    items = tuple(dict.fromkeys(paths))
    return [Line(verb, can, kind, text, items, (promise,))] if items else []
