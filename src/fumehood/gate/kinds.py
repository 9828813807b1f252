"""One parameter's type: plain data made into it, and its JSON Schema."""

import dataclasses
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import msgspec

from fumehood.gate.plain import plain

if TYPE_CHECKING:
    from fumehood.gate.models import Model

_PYDANTIC = ("pydantic", "pydantic_core", "annotated_types")


class Kind:
    def __init__(self, annotation: Any) -> None:
        """Raises TypeError for a type that cannot be checked whole."""
        self.model: Model | None = None
        self.plain = plain
        self.choices = [annotation]
        parts = list(_parts(annotation, set()))
        if any(map(is_pydantic, parts)):
            if any(isinstance(part, msgspec.Meta) for part in parts):
                raise TypeError("Pydantic would ignore its msgspec.Meta; use one library for it")
            try:
                from fumehood.gate import models
            except ImportError:
                raise TypeError("its constraints need Pydantic 2; install it, or use msgspec.Meta") from None
            self.model, self.plain = models.Model(annotation), models.contents  # type: ignore[assignment]
            return
        try:
            msgspec.inspect.type_info(annotation)
        except TypeError:
            if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
                raise
            self.choices = list(typing.get_args(annotation))  # msgspec cannot tell them apart, so try each.
            msgspec.inspect.multi_type_info(self.choices)

    def convert(self, data: object) -> object:
        """Raises ValueError."""
        if self.model:
            return self.model.convert(data)
        problems = []
        for choice in self.choices:
            try:
                return data if choice is Any else msgspec.convert(data, choice, dec_hook=_richer)
            except (msgspec.ValidationError, RecursionError) as error:
                problems.append(str(error))
        raise ValueError("; or ".join(problems))


def schemas(kinds: Mapping[str, Kind]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each one's JSON Schema, and the definitions that they refer to."""
    own = {name: kind.choices for name, kind in kinds.items() if not kind.model}
    every = [choice for choices in own.values() for choice in choices]
    shapes, definitions = msgspec.json.schema_components(every, schema_hook=_shape)
    left, found = iter(shapes), {}
    for name, choices in own.items():
        found[name] = {"anyOf": [next(left) for _ in choices]} if len(choices) > 1 else next(left)
    if rest := {name: kind.model for name, kind in kinds.items() if kind.model}:
        from fumehood.gate import models

        more, shared = models.schemas(rest, ".model" if definitions else "")
        found, definitions = found | more, definitions | shared
    return {name: found[name] for name in kinds}, definitions


def is_pydantic(part: object) -> bool:
    """One of its types or constraints, or something derived from one."""
    if isinstance(part, type) and hasattr(part, "__get_pydantic_core_schema__"):
        return True
    lineage = (part if isinstance(part, type) else type(part)).__mro__
    is_derived = any(str(kind.__module__).partition(".")[0] in _PYDANTIC for kind in lineage)
    return is_derived or hasattr(part, "__pydantic_validator__")


def _parts(kind: Any, seen: set[int]) -> Iterator[object]:
    """It, and every type and constraint within it."""
    yield kind
    inner = [*typing.get_args(kind), *filter(None, [typing.get_origin(kind)])]
    if id(kind) not in seen and not is_pydantic(kind):
        if isinstance(kind, type):
            seen.add(id(kind))
            with suppress(NameError, TypeError):  # msgspec reports it, if it matters.
                inner += typing.get_type_hints(kind, include_extras=True).values()
            if dataclasses.is_dataclass(kind):
                inner += [field.default for field in dataclasses.fields(kind)]
        elif not inner and (meant := getattr(kind, "__supertype__", getattr(kind, "__value__", None))):
            seen.add(id(kind))
            inner.append(meant)
    for part in inner:
        yield from _parts(part, seen)


def _richer(kind: Any, data: object) -> object:
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(data, str):
        return kind(data)
    return data  # msgspec then refuses it, unless it is of that type.


def _shape(kind: Any) -> dict[str, Any]:
    return {"type": "string"} if issubclass(kind, PurePath) else {}
