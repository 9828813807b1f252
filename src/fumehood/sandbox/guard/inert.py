"""The settings of git that start no program and lead to no other config. All others are suspect."""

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
_SCHEMES = ("https", "http", "ssh", "git", "file")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def is_inert(setting: Setting, may_work_in: Callable[[str], bool]) -> bool:
    section, subsection, name = _split(setting[0])
    key, value = f"{section}.{name}" if subsection is None else f"{section}.*.{name}", setting[1] or ""
    if key in _ADDRESSES:  # Any other scheme, and `helper::address`, names a program.
        scheme, is_url, _ = value.partition("://")
        return not value.startswith("-") and (scheme in _SCHEMES if is_url else "::" not in value)
    if key == "submodule.*.update":
        return value in ("checkout", "rebase", "merge", "none")
    if key == "core.worktree":  # Every submodule has one. A checkout on the host writes where it leads.
        return may_work_in(value)
    return key in _PLAIN or section == "advice"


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
