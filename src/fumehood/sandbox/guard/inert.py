"""The settings of git that start no program and lead to no other config. All others are suspect."""

import os
from collections.abc import Callable

from fumehood.backends.repository import Setting

_WITH_ANY_VALUE = """
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
    core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.sparsecheckout
    core.sparsecheckoutcone core.untrackedcache core.compression core.abbrev core.whitespace core.longpaths
    extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
    index.sparse index.version user.name user.email user.useconfigonly author.name author.email
    committer.name committer.email init.defaultbranch commit.gpgsign tag.gpgsign pull.rebase pull.ff
    push.default push.autosetupremote push.followtags fetch.prune merge.ff merge.conflictstyle
    rebase.autostash rebase.autosquash rerere.enabled gc.auto maintenance.auto color.ui diff.renames
    receive.denynonfastforwards lfs.repositoryformatversion submodule.active submodule.*.active
    submodule.*.branch remote.*.fetch remote.*.push remote.*.mirror remote.*.tagopt remote.*.prune
    remote.*.promisor remote.*.partialclonefilter branch.*.merge branch.*.rebase branch.*.description
    branch.*.vscode-merge-base"""
_WITH_AN_ADDRESS = """
    remote.*.url remote.*.pushurl remote.pushdefault submodule.*.url branch.*.remote branch.*.pushremote"""
_PLAIN, _ADDRESSES = frozenset(_WITH_ANY_VALUE.split()), frozenset(_WITH_AN_ADDRESS.split())
_SCHEMES = ("https", "http", "ssh", "git")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def is_inert(
    setting: Setting, may_work_in: Callable[[str], bool], may_push_to: Callable[[str], bool]
) -> bool:
    section, subsection, name = _split(setting[0])
    key, value = f"{section}.{name}" if subsection is None else f"{section}.*.{name}", setting[1] or ""
    if key in _ADDRESSES:
        return not value.startswith("-") and _is_ordinary(value, may_push_to)
    if key == "submodule.*.update":
        return value in ("checkout", "rebase", "merge", "none")
    if key == "core.worktree":  # Every submodule has one. A checkout on the host writes where it leads.
        return may_work_in(value)
    return key in _PLAIN or section == "advice"


def _is_ordinary(address: str, may_push_to: Callable[[str], bool]) -> bool:
    """A repository on this host runs its hooks here. A remote's name is a path, if no remote has it."""
    scheme, is_url, rest = address.partition("://")
    if is_url and scheme == "file":
        from urllib.parse import unquote

        address = unquote(rest, errors="surrogateescape")
        path = "/" + address.partition("/")[2]
    elif is_url or "::" in address:  # Any other scheme, and `helper::address`, names a program.
        return bool(is_url) and scheme in _SCHEMES
    elif ":" in address.partition("/")[0]:  # host:path
        return True
    else:
        path = os.path.expanduser(address)
    has_brackets = address.startswith("[") or "@[" in address  # Git skips them, as if they held a host.
    return not has_brackets and "\0" not in path and may_push_to(path.rstrip("/") or "/")


def as_config(settings: list[Setting]) -> str:
    lines, current = [], None
    for key, value in settings:
        section, subsection, name = _split(key)
        header = f"[{section}]" if subsection is None else f'[{section} "{subsection.translate(_ESCAPES)}"]'
        if header != current:
            lines.append(current := header)
        lines.append(f"\t{name}" if value is None else f'\t{name} = "{value.translate(_ESCAPES)}"')
    return "".join(f"{line}\n" for line in lines)


def _split(key: str) -> tuple[str, str | None, str]:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return section, subsection if dot else None, name
