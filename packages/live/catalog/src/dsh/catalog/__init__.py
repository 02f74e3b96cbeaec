"""Markdown that describes tools, events, services and config, read from the loaded code."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from dsh.core import Event, Plugin, flags_of, service_name
from dsh.llm import Json, ToolSchema

Plugins = Mapping[str, Plugin]  # by the name that a row gives


def tools(schemas: Iterable[tuple[str, ToolSchema]]) -> str:
    """`schemas` are pairs of a plugin's name and a tool that it registers."""
    sections: list[str] = []
    for owner, schema in schemas:
        properties: dict[str, Json] = schema.parameters.get("properties", {})
        required = schema.parameters.get("required", ())
        lines = [
            f"- `{name}`{'' if name in required else '?'} ({_json_type(it)}) "
            + it.get("description", "")
            for name, it in properties.items()
        ]
        parts = (
            f"## {schema.name}",
            f"From `{owner}`. {schema.description}",
            "\n".join(map(str.rstrip, lines)),
        )
        sections.append("\n\n".join(filter(None, parts)))
    return "\n\n".join(sections)


def events(found: Iterable[Event[..., Any]]) -> str:
    return "\n\n".join(
        f"## {it.name}\n\n{it.mode}{', policy' if it.policy else ''}; "
        f"from `{_package(it.spec)}`\n\n```python\n{_outline(it.spec)}\n```"
        for it in found
    )


def service_classes(plugins: Iterable[Plugin]) -> dict[str, type]:
    """The class that first gave each service its name."""
    used = [cls for it in plugins for cls in (it.provided, *(need.cls for need in it.needs)) if cls]
    bases = (base for cls in used for base in cls.__mro__ if "__dsh_service__" in vars(base))
    return dict(sorted({service_name(base) or "": base for base in bases}.items()))


def services(classes: Mapping[str, type], plugins: Plugins) -> str:
    sections: list[str] = []
    for name, cls in classes.items():
        providers = ", ".join(f"`{row}`" for row, it in plugins.items() if it.provides == name)
        origin = f"From `{_package(cls)}`; provided by {providers or 'the kernel'}."
        sections.append(f"## {name}\n\n{origin}\n\n```python\n{_outline(cls)}\n```")
    return "\n\n".join(sections)


def config(plugins: Plugins) -> str:
    sections: list[str] = []
    for name, it in plugins.items():
        needs = ", ".join(f"`{need}`" for need in need_names(it))
        facts = (
            it.description,
            needs and f"Needs {needs}.",
            it.provides and f"Provides `{it.provides}`.",
        )
        lines = _config_lines(it.config, "") if it.config else []
        sections.append(
            "\n\n".join(
                filter(None, (f"## {name}", " ".join(filter(None, facts)), "\n".join(lines)))
            )
        )
    return "\n\n".join(sections)


def need_names(plugin: Plugin) -> list[str]:
    """`?` marks what is optional, and `~` what is looked up at each use."""
    marks = {"required": "", "optional": "?", "live": "~"}
    return [f"{need.service}{marks[need.kind]}" for need in plugin.needs]


def _config_lines(cls: type[Any], indent: str) -> list[str]:
    flags = {it.field: it.names[0] for it in flags_of(cls) if it.names[0].startswith("-")}
    lines: list[str] = []
    for field in attrs.fields(attrs.resolve_types(cls)):
        kind = field.type.__name__ if type(field.type) is type else str(field.type)
        kind = re.sub(r"(?<![\w'.])(\w+\.)+(?=\w)", "", kind)
        default = "" if hasattr(field.default, "factory") else f" = {field.default!r}"
        default = ", required" if field.default is attrs.NOTHING else default[:60]
        flag = f" (`{flags[field.alias]}`)" if field.alias in flags else ""
        lines.append(f"{indent}- `{field.alias}: {kind}{default}`{flag}")
        for inner in (field.type, *getattr(field.type, "__args__", ())):
            if isinstance(inner, type) and attrs.has(inner) and inner is not cls:
                lines += _config_lines(inner, indent + "  ")
    return lines


def _json_type(schema: Json) -> str:
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"]))
    if fields := schema.get("properties"):
        return f"{{{', '.join(fields)}}}"
    if schema.get("type") == "array" and "items" in schema:
        return f"list of {_json_type(schema['items'])}"
    return " | ".join(map(_json_type, schema.get("anyOf", ()))) or str(schema.get("type", "any"))


def _package(defined: Callable[..., object]) -> str:
    return defined.__module__.partition("._")[0]


def _outline(defined: Callable[..., object]) -> str:
    """Its source, with only the public signatures and docstrings."""
    try:
        top: Any = ast.parse(textwrap.dedent(inspect.getsource(defined))).body[0]
    except (OSError, TypeError, SyntaxError):
        return defined.__name__
    top.decorator_list = []
    if isinstance(top, ast.ClassDef):
        top.body = [it for it in top.body if not getattr(it, "name", "").startswith("_")] or [
            ast.Pass()
        ]
    for node in top.body if isinstance(top, ast.ClassDef) else [top]:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body[:1] if ast.get_docstring(node) else [ast.Expr(ast.Constant(...))]
    return re.sub(r":\n +\.\.\.", ": ...", ast.unparse(top)).replace("\n\n", "\n")
