"""What the model is told about scripts, with its tools written as Python."""

from collections.abc import Iterable
from typing import Any, cast

from dsh.llm import Json
from dsh.scripts import python_name
from dsh.tools import Tool

_RULES = """\
In run_code, each tool is an async function that returns its result as a str, and raises \
RuntimeError if it fails: `text = await tool(name=value)`. Overlap independent calls with \
`await asyncio.gather(...)`, which takes no keywords. Do related work in one script and print \
only what you need to see. Variables do not outlive a script. It is a subset of Python: no \
`yield`, no packages, few modules (asyncio, json and re are imported; also math, collections, \
itertools, datetime), and no files, network or processes except through tools."""
_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list",
    "object": "dict",
}


def guide(tools: Iterable[Tool] | None) -> str:
    if tools is None:
        return _RULES
    return "\n".join([_RULES, "```python", *map(_stub, tools), "```"])


def _stub(tool: Tool) -> str:
    schema = tool.schema.parameters
    parameters: list[str] = []
    notes = [tool.schema.description]
    for name, shape in _properties(schema).items():
        default = "" if name in schema.get("required", ()) else f" = {shape.get('default')!r}"
        parameters.append(f"{python_name(name)}: {_type(shape)}{default}")
        if note := shape.get("description"):
            notes.append(f"{python_name(name)}: {note}")
    doc = "\n".join(notes).replace("\n", "\n  ")
    return f'async def {python_name(tool.name)}({", ".join(parameters)}):\n  """{doc}"""'


def _properties(schema: Json) -> dict[str, Json]:
    found: Json = schema.get("properties") or {}
    return {name: _shape(it) for name, it in found.items()}


def _shape(schema: object) -> Json:
    return cast(Json, schema) if isinstance(schema, dict) else {}  # `true` is a schema too


def _type(shape: Json) -> str:
    if "enum" in shape:
        return "|".join(map(repr, shape["enum"]))
    if options := shape.get("anyOf") or shape.get("oneOf"):
        return "|".join(_type(_shape(it)) for it in options)
    if fields := _properties(shape):
        needed = shape.get("required", ())
        pairs = (
            f"{key!r}{'' if key in needed else '?'}: {_type(it)}" for key, it in fields.items()
        )
        return f"{{{', '.join(pairs)}}}"
    if items := _shape(shape.get("items")):
        return f"list[{_type(items)}]"
    kinds: Any = shape.get("type", "")
    return "|".join(_TYPES.get(it, "Any") for it in ([kinds] if isinstance(kinds, str) else kinds))
