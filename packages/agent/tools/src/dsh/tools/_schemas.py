"""From a typed function to a JSON Schema, and from a model's arguments back to a call."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, cast, get_args, get_origin, get_type_hints

import msgspec

from dsh.core import DshError, nearest
from dsh.llm import Image, Json, Text

from ._types import ToolCall, ToolError, ToolResult


class Signature:
    """A parameter is described with `Annotated[str, "what it is for"]`."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._call_parameter: str | None = None
        self._notes: dict[str, str] = {}
        hints = get_type_hints(function, include_extras=True)
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in hints or parameter.kind in (
                parameter.VAR_KEYWORD,
                parameter.VAR_POSITIONAL,
            ):
                raise DshError(f"give parameter {name!r} of tool {function.__name__} a plain type.")
            if (hint := hints[name]) is ToolCall:
                self._call_parameter = name
                continue
            if get_origin(hint) is Annotated:
                self._notes[name] = "".join(it for it in get_args(hint) if isinstance(it, str))
            required = parameter.default is parameter.empty
            fields.append((name, hint) if required else (name, hint, parameter.default))
        self._optional = {field[0] for field in fields if len(field) == 3}
        self._struct = msgspec.defstruct("Arguments", fields, kw_only=True)

    @cached_property
    def schema(self) -> Json:
        (top,), parts = msgspec.json.schema_components(
            [self._struct], ref_template="{name}", schema_hook=_model_schema
        )
        schema = _compact(top, parts, ())
        for name, note in self._notes.items():
            if note:
                schema["properties"][name]["description"] = note
        return schema

    def check(self, arguments: Json) -> Json:
        """Accepts what has one meaning: "2" for 2, null for a default, a list written as text."""
        properties: Json = self.schema["properties"]
        given: Json = {}
        for name, value in arguments.items():
            if name not in properties:
                known = f"Parameters: {', '.join(properties) or 'none'}."
                raise ToolError(f"unknown parameter {name!r}.{nearest(name, properties)} {known}")
            if value is not None or name not in self._optional:
                given[name] = _unquoted(value, properties[name].get("type"))
        try:
            checked = msgspec.convert(given, self._struct, strict=False, dec_hook=_to_model)
        except msgspec.ValidationError as error:
            raise ToolError(f"invalid arguments: {error}.") from None
        for name in given:
            with suppress(TypeError):  # a pydantic model: what it dumps need not load again
                given[name] = msgspec.to_builtins(getattr(checked, name))
        return given

    async def run(self, call: ToolCall) -> ToolResult:
        checked = msgspec.convert(call.arguments, self._struct, strict=False, dec_hook=_to_model)
        values = msgspec.structs.asdict(checked)
        if self._call_parameter:
            values[self._call_parameter] = call
        if inspect.iscoroutinefunction(self._function):
            return as_result(await self._function(**values))
        return as_result(await asyncio.to_thread(self._function, **values))


def check_against(schema: Json) -> Callable[[Json], Json]:
    """A check for a tool that brings its own JSON Schema."""

    def check(arguments: Json) -> Json:
        import referencing
        from jsonschema.validators import validator_for

        properties: Json = schema.get("properties") or {}
        kinds = {
            name: cast(Json, it).get("type")
            for name, it in properties.items()
            if isinstance(it, dict)
        }
        given = {name: _unquoted(value, kinds.get(name)) for name, value in arguments.items()}
        # An empty registry, so that a `$ref` to a URL is never fetched.
        validator: Any = validator_for(schema)
        errors: list[Any] = []
        # A schema may be broken, or have JavaScript's regexes. Then its tool must judge the rest.
        with suppress(Exception):
            errors += validator(schema, registry=referencing.Registry[Any]()).iter_errors(given)
        for error in errors:
            name = error.path[0] if len(error.path) == 1 else None
            if error.instance is not None or name in (None, *schema.get("required", ())):
                raise ToolError(f"invalid arguments: {error.message[:500]} at {error.json_path}.")
            given.pop(name or "", None)  # null for what may be left out
        return given

    return check


def as_result(value: object) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    if isinstance(value, Text | Image):
        return ToolResult((value,))
    if value is None or isinstance(value, str):
        return ToolResult.of("Done." if value is None else value)
    return ToolResult.of(msgspec.json.encode(value, enc_hook=_from_model).decode())


def _model_schema(kind: Any) -> Json:
    """msgspec asks this of a type that it does not know. A pydantic model has an answer."""
    if not hasattr(kind, "model_json_schema"):
        raise DshError(
            f"the type {kind.__name__} has no JSON Schema. Use JSON's own types, a dataclass, a "
            "TypedDict, an attrs class, a msgspec Struct or a pydantic model."
        )
    schema = kind.model_json_schema(ref_template="{model}")
    return _compact(schema, schema.pop("$defs", {}), ())


def _to_model(kind: Any, value: object) -> object:
    return kind.model_validate_json(msgspec.json.encode(value))


def _from_model(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _unquoted(value: object, kind: object) -> object:
    if isinstance(value, str) and kind in ("array", "object", "integer", "number", "boolean"):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            pass
    return value


def _compact(schema: Json, parts: dict[str, Json], within: tuple[str, ...]) -> Json:
    """Inline references and drop what tells a model nothing: every byte is sent with each step."""
    if (name := schema.get("$ref")) is not None:
        if name in within:
            return {"type": "object"}
        whole = {key: it for key, it in parts[name].items() if key != "title"}
        schema, within = {**whole, **schema}, (*within, name)
    options = [it for it in schema.get("anyOf", ()) if it != {"type": "null"}]
    if len(options) == 1:
        rest = {key: it for key, it in schema.items() if key != "anyOf"}
        return _compact({**options[0], **rest}, parts, within)
    compact: Json = {}
    for key, value in schema.items():
        if key == "properties":
            compact[key] = {field: _compact(it, parts, within) for field, it in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            compact[key] = [_compact(it, parts, within) for it in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            compact[key] = _compact(cast(Json, value), parts, within)
        elif key != "$ref" and (value or key not in ("default", "required")):
            compact[key] = value
    if "enum" in compact and all(isinstance(it, str) for it in compact["enum"]):
        compact["type"] = "string"
    return compact
