"""The registry of tools."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TypedDict, TypeVar, Unpack
from weakref import WeakValueDictionary

from dsh.agent import Agent
from dsh.core import Context, DshError, Registry, Scope, Tree, nearest, service
from dsh.history import OutsideTool, ToolKind
from dsh.llm import Call, Json, ToolSchema

from ._pipeline import run_pipeline
from ._pool import Pool
from ._schemas import Signature, as_result, check_against
from ._types import Tool, ToolCall, ToolError, ToolResult

F = TypeVar("F", bound=Callable[..., object])
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Traits(TypedDict, total=False):
    read_only: bool  # it changes nothing, so it may start early, be repeated, and run in plan mode
    parallel: bool  # it may overlap with others; implied by `read_only`
    kind: ToolKind
    timeout: float | None  # in seconds; None for a tool that keeps its own limit, or waits
    title: Callable[[Json], str]  # what screens show of a call; by default its first text argument
    preview: Callable[[ToolCall], Awaitable[str]]  # the diff that a call would make, for approval


@service("tools")
class Tools:
    def __init__(self, ctx: Context, tree: Tree, pool_size: int, timeout: float) -> None:
        self._ctx = ctx
        self._tree = tree
        self.max_parallel = pool_size
        self._timeout = timeout
        self._tools = Registry[Tool]("tool")
        self._replacements = Registry[Tool]("replacement for the tool")
        self._filters = Registry[Callable[[Tool], bool]]("tool filter")
        self._gateways = Registry[None]("gateway")
        # By the function's id, for one that is registered for each of many agents.
        self._signatures = WeakValueDictionary[int, Signature]()

    def register(
        self,
        ctx: Context,
        *,
        name: str | None = None,
        description: str | None = None,
        replace: bool = False,
        **traits: Unpack[Traits],
    ) -> Callable[[F], F]:
        """Offer a typed function to the model. Its docstring is the description.

        It may return text, an Image, a ToolResult or JSON data. A plain `def` runs in a thread.
        With `replace`, it takes the place of any other tool of its name.
        """

        def add(function: F) -> F:
            signature = self._signatures.get(id(function)) or Signature(function)
            self._signatures[id(function)] = signature
            text = description or re.sub(
                r"(?<!\n)\n(?![\n*-])", " ", inspect.getdoc(function) or ""
            )
            schema = ToolSchema(name or function.__name__, text, signature.schema)
            self._add(ctx, schema, signature.check, signature.run, traits, replace)
            return function

        return add

    def register_schema(
        self,
        ctx: Context,
        schema: ToolSchema,
        handler: Callable[[ToolCall], Awaitable[object]],
        **traits: Unpack[Traits],
    ) -> Callable[[], None]:
        """Offer a tool that is described by raw JSON Schema. The returned function withdraws it."""

        async def run(call: ToolCall) -> ToolResult:
            return as_result(await handler(call))

        return self._add(ctx, schema, check_against(schema.parameters), run, traits)

    def restrict(self, ctx: Context, name: str, keep: Callable[[Tool], bool]) -> Callable[[], None]:
        """In the scope of `ctx`, offer the model only the tools for which `keep` holds."""
        return self._filters.add(ctx, name, keep)

    def funnel(self, ctx: Context, gateway: str) -> Callable[[], None]:
        """In the scope of `ctx`, offer only the tool `gateway`, which calls the allowed ones."""
        return self._gateways.add(ctx, gateway, None)

    def all(self, ctx: Context) -> Mapping[str, Tool]:
        """The tools in scope, whether offered to the model or not."""
        return ctx.scope.view(
            (self, "all"), lambda _: {**self._tools.view(ctx), **self._replacements.view(ctx)}
        )

    def allowed(self, ctx: Context) -> Mapping[str, Tool]:
        """The tools that pass every restriction."""

        def build(_: Scope) -> Mapping[str, Tool]:
            filters = self._filters.view(ctx).values()
            return {
                name: it for name, it in self.all(ctx).items() if all(keep(it) for keep in filters)
            }

        return ctx.scope.view((self, "allowed"), build)

    def offered(self, ctx: Context) -> Mapping[str, Tool]:
        """The tools that the model is given: the gateways if there are any, or the allowed."""
        if gateways := self._gateways.view(ctx):
            return {name: it for name, it in self.all(ctx).items() if name in gateways}
        return self.allowed(ctx)

    def usable(self, ctx: Context, name: str) -> bool:
        """Whether the model can call that tool, itself or through a gateway."""
        return name in self.allowed(ctx) or name in self.offered(ctx)

    def schemas(self, ctx: Context) -> tuple[ToolSchema, ...]:
        return ctx.scope.view(
            (self, "schemas"), lambda _: tuple(tool.schema for tool in self.offered(ctx).values())
        )

    def outside(self, ctx: Context) -> tuple[OutsideTool, ...]:
        """Those in scope that come from plugins that act."""
        mounts = self._tree.mounts.values()
        acting = {it.id for it in mounts if it.spec.plugin and it.spec.plugin.acts}
        theirs = (it for it in self.all(ctx).values() if it.owner in acting)
        return tuple(OutsideTool(it.owner, it.schema, it.read_only) for it in theirs)

    def prepare(
        self, agent: Agent, call: Call, among: Mapping[str, Tool] | None = None
    ) -> ToolCall:
        """Find the tool and check the arguments, or raise ToolError."""
        known = self.offered(agent.ctx) if among is None else among
        if (tool := known.get(call.name)) is None:
            raise ToolError(f"there is no tool {call.name!r}.{nearest(call.name, known)}")
        try:
            arguments = call.parse()
        except ValueError as error:
            raise ToolError(
                f"nothing was run, because the arguments are not a valid JSON object ({error}). "
                f"They began: {call.arguments[:200]}"
            ) from None
        return ToolCall(call.id, tool, tool.check(arguments), agent, agent.workplace)

    async def execute(self, call: ToolCall) -> ToolResult:
        """Run one call through the pipeline. Logging it is up to the caller."""
        return await run_pipeline(call, self._tree)

    def pool(self, agent: Agent) -> Pool:
        """Runs and logs one step's calls: `async with tools.pool(agent) as pool`."""

        def prepare(call: Call) -> ToolCall:
            # A reload may have replaced this registry while an earlier call waited.
            return self._ctx.require(Tools).prepare(agent, call)

        return Pool(agent, prepare, self.execute, self.max_parallel)

    def _add(
        self,
        ctx: Context,
        schema: ToolSchema,
        check: Callable[[Json], Json],
        run: Callable[[ToolCall], Awaitable[ToolResult]],
        traits: Traits,
        replace: bool = False,
    ) -> Callable[[], None]:
        if not _NAME.fullmatch(schema.name):
            raise DshError(f"name the tool {schema.name!r} with up to 64 letters, digits, _ and -.")
        traits = {"timeout": self._timeout, **traits}
        traits["parallel"] = traits.get("parallel", False) or traits.get("read_only", False)
        registry = self._replacements if replace else self._tools
        return registry.add(ctx, schema.name, Tool(schema, check, run, ctx.name, **traits))
