"""Variables, to records and back, so that what they share stays shared and yet each fails alone.

One pickle of them all would fail as a whole, and one for each would split what they share. So a first pass,
which writes nothing, finds the *owners* of every object: the variables that reach it. Objects with the
same several owners make a group, which is pickled once, and later pickles refer to its members by number.

Whatever an object refers to has those owners or more. So a cycle lies within one group, groups can be written
from the most owners to the fewest, and a group that fails to load costs just the variables that need it.
"""

from __future__ import annotations

import pickle
import sys
import types

from fumehood.guest.snapshots import reason
from fumehood.guest.snapshots.reducers import Pickler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from fumehood.guest.snapshots.records import Reader, Writer

_PYTHONS_OWN = frozenset(
    f"__{name}__" for name in ("builtins", "name", "doc", "package", "loader", "spec", "warningregistry")
) | {"__annotations__", "__annotate__", "__conditional_annotations__"}
_ATOMS = frozenset(map(id, (type(None), bool, int, float)))
_SHORT = 256
"""Below this length, nobody minds whether two equal texts are one."""
_NAMESPACE = "globals"


class _Nowhere:
    def write(self, data: object) -> None:
        pass


class _Survey(Pickler):
    def __init__(self, names: dict[str, Any], reached: dict[int, object]) -> None:
        super().__init__(_Nowhere(), names)
        self._reached = reached

    def persistent_id(self, thing: Any) -> str | None:
        kind = type(thing)
        if id(kind) in _ATOMS or ((kind is str or kind is bytes) and len(thing) < _SHORT):
            return None
        if thing is self.names:
            return _NAMESPACE
        self._reached[id(thing)] = thing
        return None


class _Saver(Pickler):
    def __init__(self, writer: Writer, names: dict[str, Any], written: dict[int, object]) -> None:
        super().__init__(writer, names)
        self._written = written

    def persistent_id(self, thing: object) -> object:
        return self._written.get(id(thing))


def save(writer: Writer, names: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The names that were saved, and why the others were not."""
    chosen = [each for each in names.copy().items() if type(each[0]) is str and each[0] not in _PYTHONS_OWN]
    if tools := sys.modules.get("fumehood.guest.tools"):  # They are the session's, and come with it.
        chosen = [each for each in chosen if not tools.toolbox.owns(*each)]
    chosen.sort(key=lambda each: _rank(each[1]))
    failures: dict[str, str] = {}
    groups = _find_groups(chosen, names, failures)
    pending = sorted(groups, key=int.bit_count, reverse=True)
    written: dict[int, object] = {id(names): _NAMESPACE}

    def dump(head: dict[str, Any], value: object) -> str | None:
        writer.record(head)
        return _attempt(lambda: _Saver(writer, names, written).dump(value))

    for at, (name, value) in enumerate(chosen):
        for owners in [owners for owners in pending if owners >> at & 1]:
            number = len(groups) - len(pending)
            pending.remove(owners)
            if not dump({"kind": "group", "number": number}, groups[owners]):
                written.update((id(each), f"{number}.{place}") for place, each in enumerate(groups[owners]))
        if name not in failures and (failure := dump({"kind": "variable", "name": name}, value)):
            failures[name] = failure
    writer.record({"kind": "end", "skipped": failures})
    return sorted(name for name, _ in chosen if name not in failures), failures


def _rank(value: object) -> int:
    """Loading an instance can run its methods, which need the modules and functions to be there."""
    kind = type(value)
    return 0 if issubclass(kind, types.ModuleType) else 1 if kind is types.FunctionType else 2


def _find_groups(
    chosen: list[tuple[str, Any]], names: dict[str, Any], failures: dict[str, str]
) -> dict[int, list[object]]:
    """By their owners, as a bit for each variable."""
    things: dict[int, object] = {}
    owners: dict[int, int] = {}
    for at, (name, value) in enumerate(chosen):
        reached: dict[int, object] = {}
        if failure := _attempt(lambda: _Survey(names, reached).dump(value)):  # noqa: B023
            failures[name] = failure
            continue
        bit = 1 << at
        for key in list(reached):
            if sys.getrefcount(reached[key]) <= 2:
                del reached[key]  # A copy that was made for pickling. It may be large, and it frees others.
            else:
                owners[key] = owners[key] | bit if key in owners else bit
        things |= reached
    groups: dict[int, list[object]] = {}
    for key, bits in owners.items():
        if bits.bit_count() > 1:
            groups.setdefault(bits, []).append(things[key])
    return groups


class _Lost(Exception):
    """A group failed to load. The text says why."""


class _Loader(pickle.Unpickler):
    def __init__(self, reader: Reader, names: dict[str, Any], groups: dict[int, Any]) -> None:
        super().__init__(reader.data())
        self._names, self._groups = names, groups

    def persistent_load(self, reference: str) -> object:
        if reference == _NAMESPACE:
            return self._names
        number, place = map(int, reference.split("."))
        if isinstance(group := self._groups[number], str):
            raise _Lost(group)
        return group[place]


def restore(reader: Reader, names: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The names that were restored, and why the others were not, be it now or when they were saved."""
    groups: dict[int, Any] = {}
    restored, failures = [], {}
    while (head := reader.record())["kind"] != "end":
        loaded: list[object] = []
        failure = _attempt(lambda: loaded.append(_Loader(reader, names, groups).load()))  # noqa: B023
        if head["kind"] == "group":
            groups[head["number"]] = failure or loaded[0]
        elif failure:
            failures[head["name"]] = failure
        else:
            names[head["name"]] = loaded[0]
            restored.append(head["name"])
    return sorted(restored), failures | {name: f"not saved: {why}" for name, why in head["skipped"].items()}


def _attempt(work: Callable[[], object]) -> str | None:
    """Why it failed, if it did."""
    try:
        work()
    except KeyboardInterrupt:
        raise
    except _Lost as lost:
        return str(lost)
    except BaseException as error:  # An import can even call `sys.exit`.
        return reason(error)
    return None
