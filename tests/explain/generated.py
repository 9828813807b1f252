"""Small worlds, and policies about them."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

FOLDERS = ["ws", "ws/a", "ws/a/b", "ws/.vscode", "ws2", "ws2/a", "data", "data/a", "data/a/b", "data2"]
FILES = [f"{folder}/{name}" for folder in FOLDERS for name in ("f", "k.pem")]
LINKS = {"ws/near": "a/b", "ws/far": "../data2", "data/side": "../ws2/a", "door": "data/a"}
NAMES = ["a.test", "x.a.test", "y.x.a.test", "xa.test", "b.test"]
METHODS = ["GET", "POST"]
PATHS = ["/v1/x", "/v1/admin/x", "/v2", "/v1x"]

_INSIDE = [".", "a", "a/b", "a/f"]
_OUTSIDE = ["{}", "{}/ws2", "{}/ws2/a", "{}/data", "{}/data/a", "{}/data/a/b", "{}/data2/f", "{}/door"]
_DENIED = ["a", "a/f", "*.pem", "**/*.pem", "**/b", "near", "far/f", "{}/data/a", "{}/*/f", "{}/data/**/k.*"]
_HOSTS = ["*", "*.test", "*.a.test", *NAMES]


def examples(count):
    """The same each time, and not shrunk, which would take minutes of sandboxes."""
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def plant(root):
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for file in FILES:
        (root / file).write_text("host")
    for link, target in LINKS.items():
        (root / link).symlink_to(target)


def some(choices, most=3, least=0):
    return st.lists(st.sampled_from(choices), min_size=least, max_size=most, unique=True)


def files(root, more=()):
    def entries(forms):
        return some([form.format(root) for form in forms])

    grants = entries([*_INSIDE, *_OUTSIDE, *more])
    access = st.sampled_from(["write", "read"])
    return st.fixed_dictionaries(
        {"read": grants, "write": grants, "deny": entries(_DENIED), "workspace": access}
    )


def network(ports):
    low, high = sorted(ports)
    ends = [low, high, f"{low},{high}", f"{low}-{high}", "*"]
    host = st.builds("{}:{}".format, st.sampled_from(_HOSTS), st.sampled_from(ends))
    requests = {"methods": some(METHODS, 2, 1), "paths": some(["/v1/*", "/v1/admin/*", "/v2", "/*x"], 2, 1)}
    rule = st.fixed_dictionaries({"host": host}, optional=requests)
    return st.fixed_dictionaries(
        {
            "allow": st.lists(rule, min_size=1, max_size=4),
            "deny": st.lists(rule, max_size=2),
            "hosts": st.just(dict.fromkeys(NAMES, "127.0.0.1")),
        }
    )
