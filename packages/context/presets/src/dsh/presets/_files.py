"""Work modes as YAML files: those that dsh ships, under the user's own."""

from pathlib import Path
from typing import NamedTuple

from dsh.core import Context, DshError, Home, Plugin, Row, Rows, nearest, parse_yaml, read_yaml
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tools

_SHIPPED = Path(__file__).with_name("shipped")


class Definition(NamedTuple):
    description: str
    rows: list[Row]


def files(home: Home) -> dict[str, Path]:
    found = (
        path
        for folder in (_SHIPPED, home.path / "presets")
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix in (".yml", ".yaml") and path.stem != "standard"
    )
    return {path.stem: path for path in found}


def read(path: Path, text: bytes | None = None) -> Definition:
    document, origin = read_yaml(path) if text is None else parse_yaml(text, path)
    keys = origin.mapping(document or {}, "a preset", ("description", "prompt", "tools", "rows"))
    description, persona = (
        origin.at(key).string(keys[key], f"`{key}`").strip() if keys.get(key) else ""
        for key in ("description", "prompt")
    )
    listed = origin.at("tools").sequence(keys.get("tools"), "`tools`")
    names = [origin.at("tools", at).string(it, "a tool's name") for at, it in enumerate(listed)]
    rows = Rows()
    rows.insert(keys.get("rows"), origin.at("rows"), f"preset {path.stem}")
    own = [Row("preset", _outline(persona, names if "tools" in keys else None), origin=origin)]
    return Definition(
        description, [*(row for row in rows.by_id.values() if not row.disabled), *own]
    )


def _outline(persona: str, names: list[str] | None) -> Plugin:
    def outline(ctx: Context, tools: Tools, prompt: SystemPrompt) -> None:
        """The prompt and the choice of tools of a work mode."""
        from fnmatch import fnmatchcase

        if persona:
            prompt.section(ctx, "persona", persona)
        if (patterns := names) is not None:
            known = tools.all(ctx)
            for name in patterns:  # those of MCP servers arrive later
                if name.isidentifier() and name not in known and not name.startswith("mcp__"):
                    raise DshError(f"there is no tool {name!r}.{nearest(name, known)}")
            tools.restrict(ctx, "preset", lambda it: any(fnmatchcase(it.name, n) for n in patterns))

    return Plugin(outline, guard=False)
