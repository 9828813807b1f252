"""A tool's function, and the check of a call's arguments against its signature."""

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from fumehood.gate.plain import SCALARS, plain

_ABSENT = inspect.Parameter.empty

Arguments = tuple[dict[str, Any], dict[str, Any]]
"""The values, then a plain copy with the defaults too, so that what is judged and shown is what runs."""


def unchecked(arguments: Mapping[str, object]) -> Arguments:
    """For a tool that has no function here. Raises ValueError."""
    data = {name: _plain(name, value) for name, value in arguments.items()}
    return dict(data), data


class Function:
    def __init__(self, function: Callable[..., object], session_type: type) -> None:
        self.function, self._session_type = function, session_type
        self.is_async = is_async(function)
        whole = inspect.signature(function)
        parameters = [p.replace(annotation=self._resolved(p)) for p in whole.parameters.values()]
        if any(p.kind is p.VAR_POSITIONAL for p in parameters):
            raise TypeError(f"a tool's arguments need names, and {_name(function)} takes *args")
        self._for_session = [p.name for p in parameters if self._is_for_session(p)]
        self._by_position = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]
        offered = [p for p in parameters if p.name not in self._for_session]
        self.signature = whole.replace(parameters=offered)
        """As the model is to see it."""
        self._named = {p.name: p for p in offered if p.kind is not p.VAR_KEYWORD}
        self._rest = next((p for p in offered if p.kind is p.VAR_KEYWORD), None)
        self.positional = [p.name for p in offered if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.names_if_closed = [] if self._rest else list(self._named)
        """Its parameters' names, or none if it takes any name."""
        self.about = inspect.getdoc(getattr(function, "func", function)) or ""

    def returns(self) -> Any:
        try:
            return self._hint(self.signature.return_annotation)
        except (NameError, TypeError):
            return Any

    def by_name(self, placed: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        """Raises TypeError, as calling it would."""
        if len(placed) > len(self.positional):
            most = len(self.positional)
            raise TypeError(
                f"{_name(self.function)} takes {most} arguments by position, and got {len(placed)}"
            )
        arguments = dict(zip(self.positional, placed, strict=False))
        if named and (twice := arguments.keys() & named.keys()):
            raise TypeError(f"{_name(self.function)} got two values for the argument {min(twice)!r}")
        return arguments | named

    def wants_text(self, name: str, text: str) -> bool:
        """Whether that parameter has a type, which this text fits."""
        parameter = self._named.get(name) or self._rest
        if not parameter or parameter.annotation in (_ABSENT, Any, object):
            return False
        try:
            _converted(name, text, parameter.annotation)
        except ValueError:
            return False
        return True

    def takes(self, name: str) -> bool:
        return self._parameter(name) is not None

    def _parameter(self, name: str) -> inspect.Parameter | None:
        return self._named.get(name) or (None if name in self._for_session else self._rest)

    def check(self, arguments: Mapping[str, object]) -> Arguments:
        """Raises ValueError."""
        values, data = {}, {}
        for name, given in arguments.items():
            if not (parameter := self._parameter(name)):
                raise ValueError(
                    f"it has no argument {name!r:.80}; it takes {', '.join(self._named) or 'none'}"
                )
            kind = parameter.annotation
            if type(given) is kind and kind in SCALARS:
                values[name] = data[name] = given
            else:
                values[name] = _converted(name, given, kind)
                data[name] = _plain(name, values[name])
        for name, parameter in self._named.items() if len(values) < len(self._named) or self._rest else ():
            if name not in values and parameter.default is _ABSENT:
                raise ValueError(f"the argument {name!r} is missing")
            if name not in values:
                data[name] = _default(parameter.default)
        return values, data

    def bound(self, values: dict[str, Any], session: object) -> Callable[[], object]:
        if not (self._for_session or self._by_position):
            return partial(self.function, **values)
        named = values | dict.fromkeys(self._for_session, session)
        return partial(self.function, *(named.pop(p.name, p.default) for p in self._by_position), **named)

    def schema(self) -> dict[str, Any]:
        kinds = [Any if p.annotation is _ABSENT else p.annotation for p in self._named.values()]
        shapes, definitions = msgspec.json.schema_components(kinds, schema_hook=_shape)
        return {
            "type": "object",
            "properties": dict(zip(self._named, shapes, strict=True)),
            "required": [name for name, p in self._named.items() if p.default is _ABSENT],
            "additionalProperties": self._rest is not None,
        } | ({"$defs": definitions} if definitions else {})

    def _resolved(self, parameter: inspect.Parameter) -> Any:
        if parameter.annotation is _ABSENT:
            return _ABSENT
        try:
            kind = self._hint(parameter.annotation)
            msgspec.inspect.type_info(kind)
        except (NameError, TypeError) as error:
            problem = f"cannot check the argument {parameter.name!r} of {_name(self.function)}: {error}"
            raise TypeError(problem) from None
        return kind

    def _hint(self, annotation: Any) -> Any:
        inner = inspect.unwrap(getattr(self.function, "func", self.function))
        names = {"Session": self._session_type} | getattr(inner, "__globals__", {})
        holder = type("holder", (), {"__annotations__": {"it": annotation}})
        return typing.get_type_hints(holder, names, {}, include_extras=True)["it"]

    def _is_for_session(self, parameter: inspect.Parameter) -> bool:
        kind = parameter.annotation
        if kind is _ABSENT:
            return parameter.name == "session"
        return kind is self._session_type or self._session_type in typing.get_args(kind)


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _name(function: object) -> str:
    return getattr(function, "__name__", repr(function))


def _plain(name: str, value: object) -> Any:
    if not isinstance(name, str):
        raise ValueError(f"the name of an argument must be text, not {name!r:.80}")
    try:
        return plain(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"the argument {name!r:.80} cannot be judged: {error}") from None


def _default(value: object) -> Any:
    try:
        return plain(value)
    except TypeError:
        return None


def _converted(name: str, given: object, kind: Any) -> Any:
    data = _plain(name, given)
    try:
        return data if kind is _ABSENT else msgspec.convert(data, kind, dec_hook=_richer, str_keys=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"the argument {name!r:.80} does not fit: {error}") from None


def _richer(kind: Any, data: object) -> object:
    if hasattr(kind, "model_validate"):  # Pydantic's.
        return kind.model_validate(data)
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(data, str):
        return kind(data)
    return data  # msgspec then refuses it, unless it is of that type.


def _shape(kind: Any) -> dict[str, Any]:
    if hasattr(kind, "model_json_schema"):
        return dict(kind.model_json_schema())
    return {"type": "string"} if issubclass(kind, PurePath) else {}
