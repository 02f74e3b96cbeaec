"""Pages that need no server. They run no script and fetch nothing."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from dsh.core import printable
from dsh.session import Session
from dsh.trajectory import Step, Trajectory

from ._values import Result, Trial

_LONGEST = 50_000  # characters of one block; the files beside the page have the rest
_STYLE = """
:root { color-scheme: light dark; --dim: light-dark(#59636e, #9aa4af);
  --line: light-dark(#d9dee3, #39414a); --panel: light-dark(#f5f7f9, #1c2127);
  --good: light-dark(#17753a, #5cc97c); --bad: light-dark(#c02a2a, #ff8078);
  --accent: light-dark(#2457c5, #82aaff) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h2 { margin-top: 2rem; font-size: 1.15rem } h3 { font-size: 1rem; margin-bottom: .3rem }
a { color: var(--accent) } .dim { color: var(--dim) }
.pass { color: var(--good) } .fail { color: var(--bad) }
pre { background: var(--panel); padding: .6rem .8rem; border-radius: 6px; margin: .3rem 0;
  white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px }
summary { cursor: pointer }
"""


def text(value: object) -> str:
    """`value` as text in a page."""
    return escape(printable(str(value)))


def page(title: str, style: str = "") -> str:
    """The start of a page, up to its heading. The rest of it needs no closing tags."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{text(title)}</title><style>{_STYLE}{style}</style><h1>{text(title)}</h1>\n"
    )


def trajectory_page(session: Session, trial: Trial, result: Result, folder: Path) -> str:
    verdict = {
        True: '<b class="pass">passed</b>, ',
        False: '<b class="fail">failed</b>, ',
        None: "",
    }
    parts = [
        page(f"{trial.task.id}: {trial.variant}, repeat {trial.repeat}"),
        f"<p>{verdict[result.passed]}{result.status}, {result.steps:,} steps, "
        f'{result.tokens:,} tokens, {result.time:,.1f} s. <a href="log.jsonl">Log</a>, '
        '<a href="../../../report.html">report</a></p>',
        f'<p class="fail">{text(result.error)}</p>' if result.error else "",
    ]
    for step in session.project(Trajectory).steps:
        parts += _step(step)
    for title, name in (("Diff", "diff.patch"), ("Check", "check.txt")):
        if (folder / name).exists():
            with (folder / name).open(encoding="utf-8", errors="backslashreplace") as file:
                shown = _block(file.read(_LONGEST + 1) or "No change.")
            command = _block(f"$ {trial.task.check}") if title == "Check" else ""
            parts.append(f'<h2><a href="{name}">{title}</a></h2>{command}{shown}')
    return "\n".join(parts)


def _step(step: Step) -> Iterator[str]:
    yield f"<h2>Step {step.number}</h2>"
    for message in step.inputs:
        task = message.source == "user"
        yield _folded("Task" if task else f"Context: {message.source}", message.text, shown=task)
    yield from (f'<p class="fail">{text(it.error)}</p>' for it in step.attempts if it.error)
    if step.reply and step.reply.reasoning:
        yield _folded("Reasoning", step.reply.reasoning)
    if step.reply and step.reply.text:
        yield _folded("Reply", step.reply.text, shown=True)
    for call in step.calls:
        failed = " (failed)" if call.result and call.result.is_error else ""
        returned = call.result.text if call.result else ""
        yield _folded(f"{call.name}{failed}: {call.title}"[:200], call.arguments, returned)


def _folded(title: str, *blocks: str, shown: bool = False) -> str:
    inner = "".join(map(_block, blocks))
    return f"<details{' open' * shown}><summary>{text(title)}</summary>{inner}</details>"


def _block(content: str) -> str:
    cut = "\n[The rest is left out here.]" if len(content) > _LONGEST else ""
    return f"<pre>{text(content[:_LONGEST])}{cut}</pre>"
