"""Tools as a script's functions. Each call passes the whole pipeline, and is logged.

As in a step, parallel-safe calls overlap and any other is a barrier, in the order they are made.
"""

import asyncio
import json
import keyword
from collections.abc import Mapping

from dsh.history import ToolKind
from dsh.llm import Call, Image, Json, ToolMessage
from dsh.session import Record
from dsh.tools import Tool, ToolCall, ToolError, ToolResult, Tools

from ._run import Function


class InnerCalled(Record, frozen=True):
    """A script has called a tool. The model sees only the result of the call `parent_id`."""

    TYPE = "tool/code-dispatch-start"
    parent_id: str
    call_id: str
    name: str
    arguments: str
    title: str = ""
    kind: ToolKind = "other"


class InnerReturned(Record, frozen=True):
    TYPE = "tool/code-dispatch"
    parent_id: str
    message: ToolMessage
    meta: Json | None = None


def python_name(name: str) -> str:
    """How a script spells the name of a tool or a parameter."""
    spelt = "".join(it if f"_{it}".isidentifier() else "_" for it in name)
    return (
        f"_{spelt}" if spelt[:1].isdigit() else f"{spelt}_" if keyword.iskeyword(spelt) else spelt
    )


class InnerCalls:
    """The calls that one script makes to the tools in `among`."""

    def __init__(self, outer: ToolCall, tools: Tools, among: Mapping[str, Tool]) -> None:
        self.functions = {python_name(name): self._function(it) for name, it in among.items()}
        self.images: list[Image] = []  # a script cannot hold these, so its tool passes them on
        self.failures: list[str] = []  # each as `tool: why`
        self._outer = outer
        self._tools = tools
        self._among = among
        self._count = 0
        self._room = asyncio.Semaphore(tools.max_parallel)
        self._unfinished: dict[asyncio.Event, bool] = {}  # in order; whether each is parallel

    def _function(self, tool: Tool) -> Function:
        async def function(*by_position: object, **by_name: object) -> str:
            result = await self._call(tool, _arguments(tool, by_position, by_name))
            if result.is_error:
                self.failures.append(f"{tool.name}: {result.text.removeprefix('Error: ')}")
                raise ToolError(self.failures[-1])
            self.images += [part for part in result.content if isinstance(part, Image)]
            return result.text

        function.__name__ = python_name(tool.name)
        return function

    async def _call(self, tool: Tool, arguments: str) -> ToolResult:
        self._count += 1
        call = Call(f"{self._outer.id}.{self._count}", tool.name, arguments)
        earlier = [it for it, shares in self._unfinished.items() if not (shares and tool.parallel)]
        self._unfinished[finished := asyncio.Event()] = tool.parallel
        try:
            for other in earlier:
                await other.wait()
            async with self._room:
                return await self._logged(call)
        finally:
            del self._unfinished[finished]
            finished.set()

    async def _logged(self, call: Call) -> ToolResult:
        agent, parent_id = self._outer.agent, self._outer.id
        result = ToolResult.error("This call was interrupted, and may have had part of its effect.")
        try:
            ready = self._tools.prepare(agent, call, self._among)
            title = ready.tool.summarize(ready.arguments)
        except ToolError as error:
            ready, title, result = None, "", ToolResult.error(str(error))
        kind = self._among[call.name].kind
        agent.session.append(
            InnerCalled(parent_id, call.id, call.name, call.arguments, title, kind)
        )
        self._outer.show(f"→ {call.name} {title}\n")
        try:
            if ready:
                result = await self._tools.execute(ready)
        finally:
            message = ToolMessage(call.id, call.name, result.content, result.is_error)
            agent.session.append(InnerReturned(parent_id, message, result.meta))
        return result


def _arguments(tool: Tool, by_position: tuple[object, ...], by_name: dict[str, object]) -> str:
    properties: Json = tool.schema.parameters.get("properties") or {}
    names = {python_name(name): name for name in properties}
    if len(by_position) > len(names) or by_name.keys() & list(names)[: len(by_position)]:
        raise ToolError(f"{tool.name} takes each of these at most once: {', '.join(names)}.")
    given = dict(zip(names, by_position, strict=False), **by_name)
    try:
        return json.dumps(
            {names.get(key, key): it for key, it in given.items()}, ensure_ascii=False
        )
    except (TypeError, ValueError) as error:
        raise ToolError(f"{tool.name} takes only JSON values: {error}.") from None
