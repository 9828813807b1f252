"""A wrapped tool's definition: what of it is passed on, and the signature that the gate checks calls by."""

import json
import re
from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any, NamedTuple, Self

from mcp.types import Tool

from fumehood.gate.shapes import is_name
from fumehood.policy.tools import NAME

_LARGEST = 100_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_COMPOSED = ("$ref", "allOf", "anyOf", "oneOf", "patternProperties")
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


class Definition(NamedTuple):
    """All that a model or a user gets to read. Icons, hints and the output's schema are dropped."""

    name: str
    title: str | None
    description: str | None
    input_schema: dict[str, Any]

    @classmethod
    def of(cls, tool: Tool) -> Self:
        return cls(tool.name, tool.title, tool.description, tool.input_schema)

    def flaw(self) -> str | None:
        """Why it cannot be offered under any policy."""
        if not re.fullmatch(NAME, self.name) or self.name == "request_approval":
            return "a policy cannot declare that name"
        try:
            if len(json.dumps(self, allow_nan=False)) > _LARGEST:
                return f"its definition is over {_LARGEST} characters"
        except ValueError:
            return "its schema is not JSON"
        if any(not target.startswith("#") for target in _references(self.input_schema)):
            return "its schema refers to another document, which a client might fetch and no pin would cover"
        schema = self.input_schema
        if not (
            isinstance(schema.get("properties", {}), dict) and isinstance(schema.get("required", []), list)
        ):
            return "its schema is not valid"
        return None

    def stranger(self, arguments: dict[str, Any]) -> str | None:
        """An argument that it does not name. A server might read `To` as `to`, which the policy would not."""
        known = self.input_schema.get("properties", {})
        folded = {name.casefold() for name in known}
        strangers = (n for n in arguments if n not in known and (n.casefold() in folded or not self._is_open))
        return next(strangers, None)

    def documentation(self) -> str:
        """For code mode, where the signature tells only names and simple types."""
        properties = self.input_schema.get("properties", {})
        is_plain = all(
            is_name(name) and isinstance(schema, dict) and schema.keys() <= {"type", "title", "default"}
            for name, schema in properties.items()
        )
        schema = f"Its arguments: {json.dumps(self.input_schema, ensure_ascii=False)}" * (not is_plain)
        return "\n".join(filter(None, (self.description, schema)))

    def signature(self) -> Signature:
        """Names that Python cannot spell, such as `from`, go to a last parameter that takes any."""
        properties, required = self.input_schema.get("properties", {}), self.input_schema.get("required", [])
        named = [_parameter(n, schema, n in required) for n, schema in properties.items() if is_name(n)]
        named.sort(key=lambda parameter: parameter.default is not Parameter.empty)
        if self._is_open or len(named) < len(properties):
            rest = "more"
            while rest in properties:
                rest += "_"
            named.append(Parameter(rest, Parameter.VAR_KEYWORD, annotation=Any))
        return Signature(named)

    @property
    def _is_open(self) -> bool:
        schema = self.input_schema
        if "additionalProperties" in schema and schema["additionalProperties"] is not False:
            return True
        return any(key in schema for key in _COMPOSED) or not schema.keys() & {
            "properties",
            "additionalProperties",
        }


def _parameter(name: str, schema: object, is_required: bool) -> Parameter:
    schema = schema if isinstance(schema, dict) else {}
    kind = _TYPES.get(str(schema.get("type")), Any)
    if is_required:
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
    kind = kind if kind is Any else kind | None
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind, default=schema.get("default"))


def _references(schema: object) -> Iterator[str]:
    waiting = [schema]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            yield from (part[key] for key in _REFERENCES if isinstance(part.get(key), str))
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part
