"""The model's view of its background jobs."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager, suppress

from dsh.core import Context, Gate, plugin
from dsh.jobs import Job, Jobs
from dsh.sandbox import HOW_TO_ASK, looks_denied
from dsh.shell import DEFAULT_TIMEOUT, MAX_TIMEOUT
from dsh.tools import ToolCall, Tools


@contextmanager
def _watching(job: Job) -> Generator[None]:
    job.watchers += 1
    try:
        yield
    finally:
        job.watchers -= 1


async def _report(job: Job) -> str:
    state = str(job)  # first, so that a job which is said to have ended has no output left
    output = (await job.output.take(job.encoding)).removesuffix("\n") or "(no new output)"
    confined = job.agent.workplace.permission != "danger-full-access"
    hint = (
        f"\n[{HOW_TO_ASK}]" if job.status == "failed" and confined and looks_denied(output) else ""
    )
    return f"{state}\n{output}{hint}"


@plugin
def tool_jobs(ctx: Context, tools: Tools, jobs: Jobs, gate: Gate) -> None:
    """The job_list, job_output and job_kill tools."""

    @tools.register(ctx, read_only=True)
    async def job_list(call: ToolCall) -> str:
        """List your background jobs."""
        return "\n".join(map(str, jobs.of(call.agent))) or "You have no jobs."

    # Not read-only: taking output uses it up, so the call must not start early or be repeated.
    @tools.register(ctx, parallel=True, kind="read", timeout=None)
    async def job_output(
        call: ToolCall, job_id: str, wait: bool = False, timeout_ms: int | None = None
    ) -> str:
        """Get a job's status and new output. `wait` blocks until it ends or timeout_ms passes."""
        job = jobs.get(call.agent, job_id)
        if wait:
            seconds = DEFAULT_TIMEOUT if timeout_ms is None else min(timeout_ms / 1000, MAX_TIMEOUT)
            with _watching(job):
                async with gate.paused():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(seconds):
                            await job.ended.wait()
        return await _report(job)

    @tools.register(ctx, parallel=True)
    async def job_kill(call: ToolCall, job_id: str, reason: str = "") -> str:
        """Stop a background job."""
        with _watching(job := jobs.get(call.agent, job_id)):
            await job.kill()
        return await _report(job)
