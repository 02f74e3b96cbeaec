"""`AGENTS.md` and `CLAUDE.md`: the user's, the project's, and those of folders that tools touch."""

import posixpath
from contextlib import suppress
from weakref import WeakKeyDictionary

import attrs

from dsh.agent import Agent, Input, Stop, agent_pre_step
from dsh.core import Context, DshError, Home, Next, bounded, plugin
from dsh.fs import FileError, FileSystem, inside
from dsh.system_prompt import FACT, SystemPrompt
from dsh.tools import ToolCall, ToolResult, tools_execute
from dsh.workplace import working_in

from ._files import Watch, as_text

NAMES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
_MAIN, _DEEPER = "instructions", "instructions in "
_INTRO = "Follow these standing instructions. Later files win, and the user's messages over all."
_LARGEST = 4 << 20  # bytes of a file


@attrs.frozen
class Config:
    max_bytes: int = bounded(65_536, at_least=1)


class _Reader:
    """One agent's instruction files."""

    def __init__(self, agent: Agent, home: Home, max_bytes: int) -> None:
        self.watch = Watch()
        self.texts: dict[str, str] = {}  # by the name of the fact
        self._home = home
        self._max_bytes = max_bytes
        told = (it.removeprefix(FACT) for it in agent.history.context)
        self._deeper = [it.removeprefix(_DEEPER) for it in told if it.startswith(_DEEPER)]
        self._touched: set[str] = set()  # folders, as calls spelt them
        self._unseen: list[str] = []
        self._looked_in = set(self._deeper)
        self._root = ""
        self._above: list[str] = []

    def touch(self, path: str) -> None:
        folder, name = posixpath.split(path)
        if name in NAMES:
            self._looked_in.clear()
            self._touched.clear()
            self.watch.expire()
        if folder not in self._touched:
            self._touched.add(folder)
            self._unseen.append(folder)

    async def refresh(self, agent: Agent) -> bool:
        """Whether the files were read again."""
        due = self.watch.due(agent)
        if not (due or self._unseen) or (fs := agent.ctx.get(FileSystem)) is None:
            return False
        with working_in(agent.workplace):
            try:
                if due:
                    await self._find_root(fs)
                if await self._look_deeper(fs) or due:
                    await self._read_all(agent, fs)
                    return True
            except DshError as error:
                self.watch.warn(agent, f"Could not look for instructions: {error}")
        return False

    async def _find_root(self, fs: FileSystem) -> None:
        folders = [fs.workspace]
        while not await _exists(fs, posixpath.join(folders[-1], ".git")):
            if (parent := posixpath.dirname(folders[-1])) == folders[-1]:
                del folders[1:]  # outside a repository, nothing above the workspace counts
                break
            folders.append(parent)
        self._root, self._above = folders[-1], folders[::-1]

    async def _look_deeper(self, fs: FileSystem) -> bool:
        known = len(self._deeper)
        while self._unseen:
            folder = await fs.resolve(self._unseen.pop() or ".")
            while inside(folder, self._root) and folder not in (*self._above, *self._deeper):
                if folder in self._looked_in:
                    break
                self._looked_in.add(folder)
                for name in NAMES:
                    if await _exists(fs, posixpath.join(folder, name)):
                        self._deeper.insert(known, folder)
                        break
                folder = posixpath.dirname(folder)
        return len(self._deeper) > known

    async def _read_all(self, agent: Agent, fs: FileSystem) -> None:
        found = self._own(agent)
        for folder in self._above:
            found |= await self._read(agent, fs, folder)
        texts = {_MAIN: self._render(agent, found)}
        for folder in self._deeper:
            texts[_DEEPER + folder] = self._render(agent, await self._read(agent, fs, folder))
        for name, text in texts.items():
            withdrawn = "There are none now." if FACT + name in agent.history.context else ""
            self.texts[name] = f"{_INTRO}\n{text}" if text else withdrawn

    def _own(self, agent: Agent) -> dict[str, str]:
        path = self._home.path / NAMES[0]
        try:
            with path.open("rb") as file:
                return {str(path): _checked(file.read(_LARGEST + 1), str(path))}
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, DshError) as error:
            self.watch.warn(agent, f"Skipped instructions: {error}")
        return {}

    async def _read(self, agent: Agent, fs: FileSystem, folder: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in (posixpath.join(folder, name) for name in NAMES):
            try:
                if (stat := await fs.stat(path)) and stat.kind == "file":
                    text = _checked(await fs.read(path, size=_LARGEST + 1), path)
                    if text not in found.values():  # one is often a link to the other
                        found[path] = text
            except DshError as error:
                self.watch.warn(agent, f"Skipped instructions: {error}")
        return found

    def _render(self, agent: Agent, found: dict[str, str]) -> str:
        """The room is shared out evenly, so that a long file cannot push a short one out."""
        room, shown = self._max_bytes, dict[str, str]()
        for path in sorted(found, key=lambda path: len(found[path])):
            data, share = found[path].encode(), room // (len(found) - len(shown))
            shown[path], room = data[:share].decode(errors="ignore"), room - min(len(data), share)
            if len(data) > share:
                shown[path] += "\n[Cut off here. Read the file for the rest.]"
                limit = f"instructions may hold {self._max_bytes:,} bytes in all"
                self.watch.warn(agent, f"Only the start of {path} is sent: {limit}. Shorten it.")
        return "\n".join(f"\n## {path}\n{shown[path]}" for path in found if shown[path])


def _checked(data: bytes, path: str) -> str:
    if len(data) > _LARGEST:
        raise DshError(f"{path} is over {_LARGEST >> 20} MiB. Shorten it.")
    return as_text(data, path)


async def _exists(fs: FileSystem, path: str) -> bool:
    with suppress(FileError):
        return await fs.stat(path) is not None
    return False


@plugin
def instructions(ctx: Context, home: Home, prompt: SystemPrompt, config: Config) -> None:
    """Tells the model what `AGENTS.md` and `CLAUDE.md` files say, and when they change."""
    readers = WeakKeyDictionary[Agent, _Reader]()

    def tell(owner: Context, name: str) -> None:
        prompt.fact(owner, name, lambda it: readers[it].texts.get(name) if it in readers else None)

    tell(ctx, _MAIN)

    @ctx.on(agent_pre_step, priority=-100)
    async def look(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        if (reader := readers.get(agent)) is None:
            reader = readers[agent] = _Reader(agent, home, config.max_bytes)
        known = len(reader.texts) or 1
        if await reader.refresh(agent):
            for name in list(reader.texts)[known:]:
                tell(ctx.within(agent.ctx), name)
        return await next(messages)

    @ctx.on(tools_execute)
    async def notice(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        path = call.arguments.get("file_path") or call.arguments.get("path")
        touches = call.tool.kind in ("read", "edit") and isinstance(path, str)
        if touches and (reader := readers.get(call.agent)):
            reader.touch(str(path))
        return await next(call)
