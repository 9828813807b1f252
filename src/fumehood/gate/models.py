"""Parameters that involve Pydantic. This is loaded only for a tool that has one."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python


class Model:
    def __init__(self, kind: Any) -> None:
        try:
            self._adapter = pydantic.TypeAdapter(kind)
            self._adapter.json_schema()
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(error.message) from None

    def convert(self, data: object) -> object:
        try:
            return self._adapter.validate_python(data)
        except Exception as error:  # A validator may raise anything.
            raise ValueError(str(error)) from None


def constrained(kind: Any, field: FieldInfo) -> Any:
    """The type of a parameter whose default is `Field(...)`."""
    if field.validation_alias:
        raise TypeError("a parameter cannot have an alias; rename it")
    about = pydantic.Field(description=field.description, discriminator=field.discriminator)
    return Annotated[kind, *field.metadata, about]


def schemas(models: Mapping[str, Model], suffix: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each one's JSON Schema, and the definitions that they share, whose names end in `suffix`."""
    shapes, shared = pydantic.TypeAdapter.json_schemas(
        [(name, "validation", model._adapter) for name, model in models.items()],
        ref_template=f"#/$defs/{{model}}{suffix}",
    )
    definitions = {name + suffix: shape for name, shape in shared.get("$defs", {}).items()}
    return {name: shape for (name, _), shape in shapes.items()}, definitions


def contents(value: object) -> Any:
    """What it holds, as plain data. `model_dump` is no guide: it can leave out, mask and rewrite."""
    return msgspec.to_builtins(value, builtin_types=(bytes,), str_keys=True, enc_hook=_opened)


def _opened(value: Any) -> object:
    if isinstance(value, pydantic.RootModel):
        return value.root
    if isinstance(value, pydantic.BaseModel):
        found = dict(value.model_extra or {})
        for name, field in type(value).model_fields.items():
            held = getattr(value, name)
            # A hidden default is the host's own, and none of the model's doing.
            if name in value.model_fields_set or not (field.exclude or hasattr(held, "get_secret_value")):
                found[field.alias or name] = held
        return found
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__next__"):
        raise TypeError("an iterator cannot be read twice; take a list")
    return to_jsonable_python(value)
