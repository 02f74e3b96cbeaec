"""A form for a plugin's config class, and the row's `config` from that form.

An empty field is left out, so its default holds. The kernel checks the values in the reload.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, cast, get_args, get_origin

import attrs
import msgspec
from ruamel.yaml import YAML

from dsh.core import flags_of, parse_yaml
from dsh.web import conceal, reveal

from ._entries import Entry


class Field(NamedTuple):
    name: str
    kind: Literal["choice", "text", "number", "yaml"]
    choices: list[str]
    value: str
    default: str | None  # None if a value is required
    help: str


def fields_of(entry: Entry) -> list[Field]:
    plugin = entry.mount and entry.mount.spec.plugin
    if not (entry.row and plugin and plugin.config):
        return []
    values = conceal(dict(entry.row.config))
    helps = {
        flag.field: f"{flag.options.get('help', '')} {flag.names[0]}".strip()
        for flag in flags_of(plugin.config)
    }
    return [_field(it, values, helps.get(it.alias, "")) for it in attrs.fields(plugin.config)]


def config_from(entry: Entry, texts: Mapping[str, str]) -> dict[str, Any]:
    stored = dict(entry.row.config) if entry.row else {}
    config: dict[str, Any] = {}
    for field in fields_of(entry):
        text = texts.get(field.name, "").replace("\r\n", "\n")
        if text == field.value and field.name in stored:
            config[field.name] = stored[field.name]
        elif text.strip():
            as_it_is = field.kind == "text" or (field.kind == "choice" and text not in _SWITCH)
            value = text if as_it_is else parse_yaml(text.encode(), Path(field.name))[0]
            config[field.name] = reveal(value, stored.get(field.name))
    return config


_SWITCH = ["true", "false"]


def _field(attribute: Any, values: Mapping[str, Any], help: str) -> Field:
    hint = attribute.type
    if get_origin(hint) in (Union, UnionType) and len(rest := {*get_args(hint)} - {NoneType}) == 1:
        hint = rest.pop()
    choices = (
        list(get_args(hint)) if get_origin(hint) is Literal else _SWITCH if hint is bool else []
    )
    kind = "text" if hint in (str, Path) else "number" if hint in (int, float) else "yaml"
    if choices and all(isinstance(it, str) for it in choices):
        kind = "choice"
    value, default = _text(values.get(attribute.alias)), attribute.default
    if kind == "text" and "\n" in value:
        kind, value = "yaml", _yaml(value)
    if hasattr(default, "factory"):
        default = None if default.takes_self else default.factory()
    shown = (
        None
        if default is attrs.NOTHING
        else _text(conceal({attribute.alias: _plain(default)})[attribute.alias])
    )
    return Field(attribute.alias, kind, choices, value, shown, help)


def _plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=str)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(cast(object, value), list | tuple | dict):
        return _yaml(_plain(value)) if value else ""
    return "" if value is None else str(value)


def _yaml(value: object) -> str:
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = False, False
    yaml.dump(value, text := io.StringIO())
    return text.getvalue().removesuffix("...\n").strip()
