"""A trajectory, as lines or as data."""

from collections import Counter
from collections.abc import Iterator
from textwrap import indent

from dsh.history import as_title, title_of
from dsh.llm import Json, Usage
from dsh.session import Session
from dsh.trajectory import CallTrace, Step, Trajectory

from ._listing import moment

_CAUSES = {
    "model": "the model changed",
    "prompt": "the system prompt changed",
    "tools": "the tools changed",
}


def as_data(session: Session) -> Json:
    trajectory = session.project(Trajectory)
    return {
        "header": session.header,
        "title": title_of(session),
        "usage": trajectory.usage,
        "cost": trajectory.cost,
        "cacheHitShare": trajectory.cache_hit_share,
        "breaks": [
            {"step": it.number, "causes": it.breaks} for it in trajectory.steps if it.breaks
        ],
        "headers": trajectory.headers,
        "turns": trajectory.turns,
        "steps": trajectory.steps,
    }


def overview(session: Session) -> Iterator[str]:
    trajectory, header = session.project(Trajectory), session.header
    yield f"{session.id}  {title_of(session)}"
    yield f"Begun {moment(header.created_at)} in {header.cwd}"
    if header.forked_from:
        yield f"A fork of {header.forked_from}"
    if header.parent_session:
        yield f"A subagent of {header.parent_session}"
    if trajectory.headers:
        first = trajectory.headers[0]
        yield f"Tools: {', '.join(tool.name for tool in first.tools) or 'none'}"
        yield f"\nSystem prompt\n{indent(first.system, '  ')}"
    for turn in trajectory.turns:
        reason = turn.reason
        ending = f"{reason.kind} {as_title(reason.message)}".strip() if reason else "open"
        facts = (moment(turn.started), _span(turn.started, turn.ended), ending)
        yield "\n" + _joined(f"Turn {turn.number}", *facts, "rewound" * turn.rewound)
        for number in turn.steps:
            yield from _step(trajectory.step(number))
    yield from _totals(trajectory)


def _totals(trajectory: Trajectory) -> Iterator[str]:
    steps, share = trajectory.steps, trajectory.cache_hit_share
    calls = sum(len(step.calls) for step in steps)
    yield f"\nTurns: {len(trajectory.turns):,}. Steps: {len(steps):,}. Calls: {calls:,}."
    if models := dict.fromkeys(str(header.choice) for header in trajectory.headers):
        yield f"Model: {', '.join(models)}"
    cost = "" if trajectory.cost is None else f". Cost: {trajectory.cost:.4f}"
    yield f"Tokens: {_tokens(trajectory.usage) or 'none reported'}{cost}"
    if share is not None:
        yield f"Cache hits: {share:.1%} of input tokens"
    causes = Counter(_causes(step) for step in steps if step.breaks)
    yield f"Prefix breaks: {causes.total() or 'none'}"
    for cause in causes:
        numbers = ", ".join(str(step.number) for step in steps if _causes(step) == cause)
        yield f"  {cause}: step {numbers}"


def _step(step: Step) -> Iterator[str]:
    yield f"  {_heading(step)}"
    for message in step.inputs:
        fact = message.source.startswith("fact:")
        yield f"    {message.source}" if fact else f"    {message.source}: {as_title(message.text)}"
    yield from (f"    failed: {as_title(it.error)}" for it in step.attempts if it.error)
    if step.reply and step.reply.text.strip():
        yield f"    assistant: {as_title(step.reply.text)}"
    yield from (f"    {_call(call)}" for call in step.calls)


def step_in_full(step: Step) -> Iterator[str]:
    def block(label: str, text: str) -> str:
        return f"\n{label}\n{indent(text.rstrip(), '  ')}"

    yield _heading(step)
    yield from (block(message.source, message.text) for message in step.inputs)
    yield from (block("failed", it.error) for it in step.attempts if it.error)
    if step.reply:
        texts = {"reasoning": step.reply.reasoning, "assistant": step.reply.text}
        yield from (block(label, text) for label, text in texts.items() if text)
    for call in step.calls:
        yield block(_call(call), call.arguments)
        if call.result:
            yield block("result", call.result.text)


def _heading(step: Step) -> str:
    last = step.attempts[-1] if step.attempts else None
    return _joined(
        f"Step {step.number}",
        _span(step.started, step.ended),
        f"model {_span(last.started, last.ended)}" if last and last.ended else "",
        _tokens(step.usage),
        step.finish if step.finish and step.finish != "stop" else "",
        f"prefix break: {_causes(step)}" if step.breaks else "",
    )


def _call(call: CallTrace) -> str:
    state = "no result" if call.result is None else "failed" * call.result.is_error
    named = f"{call.name}({as_title(call.title or call.arguments)})"
    return _joined(named, _span(call.started, call.ended), state)


def _causes(step: Step) -> str:
    return " and ".join(_CAUSES.get(cause, cause) for cause in step.breaks)


def _tokens(usage: Usage) -> str:
    if not usage.total_tokens:
        return ""
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    return f"{usage.prompt_tokens:,} in{cached}, {usage.output_tokens:,} out"


def _span(started: float | None, ended: float | None) -> str:
    if started is None or ended is None:
        return ""
    return f"{length:.0f} ms" if (length := ended - started) < 1000 else f"{length / 1000:,.1f} s"


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))
