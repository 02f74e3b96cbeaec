"""Tells the model its permissions, and asks the user when a call needs more."""

import json
import shlex

from dsh.agent import Agent
from dsh.approval import ApprovalRequest, Approvals
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, Live, Next, nearest, plugin
from dsh.fs import FileSystem
from dsh.sandbox import Policies, Sandbox, sandbox_gap
from dsh.session import Record
from dsh.subprocess import Subprocess
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, tools_pre_execute
from dsh.workplace import PERMISSIONS, Permission, PermissionSet, narrower

_FULL: Permission = "danger-full-access"
_ASK = (
    " If a call is denied and the task needs it, repeat it with sandbox_permissions and a "
    "justification to ask the user. Do not work around a denial."
)
_MEANING: dict[Permission, str] = {
    "read-only": "Tools can read, but not change files.",
    "workspace-write": "Tools can write only in the workspace and $TMPDIR.",
    _FULL: "Nothing is confined, and nobody is asked.",
}


class SandboxMode(Record, frozen=True):
    """What confines the session's commands from here on."""

    TYPE = "sandbox/mode"
    mode: Permission
    backend: str
    writable: tuple[str, ...]
    network: bool


@plugin(guard=True)
def permission(
    ctx: Context,
    approvals: Live[Approvals],
    prompt: SystemPrompt | None,
    commands: Commands | None,
) -> None:
    """Asks the user when a call wants more than its session has, or when no sandbox reaches."""

    @ctx.on(tools_pre_execute, priority=-100)
    async def judge(next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
        has = call.workplace.permission
        wanted = call.arguments.get("sandbox_permissions")
        grant: Permission = wanted if wanted in PERMISSIONS else has
        reasons = [str(call.arguments.get("justification") or "").strip()]
        if has != _FULL and (gap := _gap(call, grant)):
            grant, reasons = _FULL, [f"It would run unconfined, as {gap}.", *reasons]
        if narrower(grant, has) == grant:
            return await next(call)
        reason = " ".join(filter(None, reasons)) or f"It asks for {grant}, and gives no reason."
        decision = await approvals.get(call.agent.ctx).ask(await _request(call, grant, reason))
        if not decision.allowed:
            raise ToolError(f"{decision.refusal} {reasons[0] if len(reasons) > 1 else ''}".strip())
        return await next(call.replace(workplace=call.workplace._replace(permission=grant)))

    def tell(agent: Agent) -> str:
        mode = agent.workplace.permission
        return f"Permission: {mode}. {_MEANING[mode]}{'' if mode == _FULL else _ASK}"

    if prompt:
        prompt.fact(ctx, "permission", tell)
    if commands:
        register = commands.register(ctx, "permission", usage="[PRESET]", complete=_presets)
        register(_permission_command)


def _gap(call: ToolCall, grant: Permission) -> str | None:
    """Why a call that runs commands would not be held to `grant`."""
    scope = call.agent.ctx
    if call.tool.kind != "execute" or call.tool.read_only or not (runner := scope.get(Subprocess)):
        return None
    place = call.workplace._replace(permission=grant)
    sandbox, policies = scope.get(Sandbox), scope.get(Policies)
    confined = runner.world.local and grant != _FULL
    if (
        confined
        and sandbox
        and policies
        and (backend := sandbox.backend(policy := policies.of(place)))
    ):
        mode = SandboxMode(grant, backend, policy.writable, policy.network)
        if mode != call.agent.session.latest(SandboxMode):
            call.agent.session.append(mode)
    return sandbox_gap(scope, runner.world, place)


async def _request(call: ToolCall, grant: Permission, reason: str) -> ApprovalRequest:
    given = {k: v for k, v in call.arguments.items() if k not in _OWN_PARAMETERS}
    command, path = given.get("command"), given.get("file_path") or given.get("path")
    command = command if isinstance(command, str) and call.tool.kind == "execute" else None
    path = path if isinstance(path, str) and command is None else None
    if path and (fs := call.agent.ctx.get(FileSystem)):
        path = await fs.resolve(path)
    detail, syntax = "", "diff"
    if call.tool.preview:
        detail = await call.tool.preview(call)
    elif command is None:
        detail, syntax = json.dumps(given, indent=2, ensure_ascii=False), "json"
    if command and (folder := given.get("workdir") or given.get("cwd")):
        command = f"cd {shlex.quote(folder)} && {command}"  # so that a rule holds only there
    return ApprovalRequest(
        agent=call.agent,
        tool=call.name,
        reason=reason,
        call_id=call.id,
        grant=grant,
        command=command,
        path=path,
        detail=detail,
        syntax=syntax,
    )


_OWN_PARAMETERS = ("sandbox_permissions", "justification")


def _presets(_: Agent) -> tuple[str, ...]:
    return PERMISSIONS


async def _permission_command(invocation: Invocation) -> str:
    """Show or set what tools may do without asking."""
    agent, wanted = invocation.agent, invocation.argument.strip()
    if not wanted:
        now = agent.workplace.permission
        return "\n".join(
            f"- `{it}`{' (current)' if it == now else ''}: {_MEANING[it]}" for it in PERMISSIONS
        )
    if wanted not in PERMISSIONS:
        hint = nearest(wanted, PERMISSIONS) or f" Choose from: {', '.join(PERMISSIONS)}."
        raise DshError(f"there is no preset {wanted!r}.{hint}")
    agent.session.append(PermissionSet(wanted))
    now = agent.workplace.permission
    capped = "" if now == wanted else " A subagent has no more than its parent."
    return f"Permission: `{now}`. {_MEANING[now]}{capped}"
