"""`/rewind`: which turn, the preview, leave to go on, and leave for each file of the user's."""

from collections.abc import Iterator, Sequence

from dsh.agent import Agent
from dsh.commands import Invocation
from dsh.core import DshError
from dsh.history import as_title
from dsh.questions import Answer, Option, Question, ask
from dsh.rewind import Applied, Preview, Rewind, What
from dsh.trajectory import fenced, plain

from ._listing import moment

_OFFERED = 20
_LISTED = 40
_DIFF_LINES = 120
_UNCHANGED = "Nothing was changed."
_CANCEL = Option("Cancel")
_KEEP, _OVERWRITE, _CHOOSE = "Keep them as they are", "Put them back too", "Choose"
_WHAT: dict[str, What] = {"both": "both", "conversation": "conversation", "files": "files"}
_LABELS: dict[What, str] = {
    "both": "Conversation and files",
    "conversation": "Conversation only",
    "files": "Files only",
}
_ACTIONS = {"restore": "restore", "create": "bring back", "delete": "delete"}


async def converse(invocation: Invocation) -> str:
    agent, words = invocation.agent, invocation.argument.lower().split()
    rewind = agent.ctx.require(Rewind)
    what = _WHAT[words.pop()] if words and words[-1] in _WHAT else None
    if words == ["undo"] and not what:
        preview = await rewind.preview_undo(agent)
        what = preview.what
    elif len(words) > 1 or not all(word.isdecimal() for word in words):
        raise DshError("write /rewind [TURN] [both|conversation|files], or /rewind undo.")
    elif (turn := int(words[0]) if words else await _which_turn(agent, rewind)) is None:
        return _UNCHANGED
    else:
        preview = await rewind.preview(agent, turn, what or "both")
    if preview.what == "files" and not preview.changes:
        return " ".join(["There are no files to put back.", *map(plain, preview.notes)])
    if (chosen := await _confirm(agent, preview, what)) is None:
        return _UNCHANGED
    if chosen != preview.what and preview.turn is not None:
        shown, preview = preview, await rewind.preview(agent, preview.turn, chosen)
        if chosen == "files" and preview.changes != shown.changes:
            raise DshError("files have changed since the preview, so nothing was done.")
    if (overwrite := await _conflicts(agent, preview.conflicts)) is None:
        return _UNCHANGED
    applied = await rewind.apply(agent, preview, overwrite)
    if preview.prompt and preview.dropped_turns:
        invocation.screen.put_back(preview.prompt)
    return "\n\n".join(_outcome(preview, applied))


async def _ask(agent: Agent, question: Question, document: str = "") -> Answer:
    if (answers := await ask(agent, [question], document)) is None:
        raise DshError("a rewind needs confirmation, and nobody is here to give it.")
    return answers[0] if answers else Answer(question.id)


async def _which_turn(agent: Agent, rewind: Rewind) -> int | None:
    if not (points := rewind.points(agent)[::-1][:_OFFERED]):
        raise DshError("the conversation has no turns to take back.")
    turns = {f"Turn {it.turn}: {as_title(it.prompt)}".strip(": "): it for it in points}
    options = tuple(Option(label, moment(point.time)) for label, point in turns.items())
    answer = await _ask(agent, Question("turn", "Go back to before which turn?", "Rewind", options))
    if answer.selected:
        return turns[answer.selected[0]].turn
    return int(answer.text) if answer.text.strip().isdecimal() else None


async def _confirm(agent: Agent, preview: Preview, what: What | None) -> What | None:
    kinds: list[What] = [what] if what else [*_LABELS] if preview.changes else ["conversation"]
    choices: dict[str, What] = {_LABELS[kind]: kind for kind in kinds}
    question = Question("what", "What goes back?", "Rewind", (*map(Option, choices), _CANCEL))
    answer = await _ask(agent, question, "\n\n".join(_document(preview)))
    return choices.get(answer.selected[0]) if answer.selected else None


async def _conflicts(agent: Agent, paths: list[str]) -> Sequence[str] | None:
    """Those to overwrite, or None to call the rewind off."""
    if not paths:
        return ()
    labels = (_KEEP, _OVERWRITE, *([_CHOOSE] if paths[1:] else ()))
    text = "You, or another program, changed these files since. What about them?"
    question = Question("conflicts", text, "Rewind", (*map(Option, labels), _CANCEL))
    answer = await _ask(agent, question, _list(paths))
    if _CHOOSE in answer.selected:
        each = Question("files", "Which go back?", "Rewind", (*map(Option, paths),), True)
        return (await _ask(agent, each)).selected
    return paths if _OVERWRITE in answer.selected else () if _KEEP in answer.selected else None


def _document(preview: Preview) -> Iterator[str]:
    if preview.turn is None:
        yield "**Undo the last rewind**"
    else:
        yield f"**Back to before turn {preview.turn}** {plain(as_title(preview.prompt))}"
    if preview.dropped_turns:
        yield f"Turns that leave the conversation: {_numbers(preview.dropped_turns)}."
    if preview.restored_turns:
        yield f"Turns that come back: {_numbers(preview.restored_turns)}."
    if preview.changes:
        mark = " (changed outside this session)"
        yield _list(
            [f"{_ACTIONS[it.action]} {it.path}{mark * it.conflict}" for it in preview.changes]
        )
    elif preview.what != "conversation" and not preview.notes:
        yield "No file has to change."
    if lines := [line for change in preview.changes for line in change.diff.splitlines()]:
        more = [f"… and {len(lines) - _DIFF_LINES:,} more lines"] * (len(lines) > _DIFF_LINES)
        yield fenced("\n".join([line[:300] for line in lines[:_DIFF_LINES]] + more), "diff")
    yield from map(plain, preview.notes)


def _outcome(preview: Preview, applied: Applied) -> Iterator[str]:
    where = "The rewind is undone" if preview.turn is None else f"Back before turn {preview.turn}"
    done = f"{where}: {_LABELS[preview.what].lower()}."
    files = f" Files put back: {len(applied.changed):,}." * (preview.what != "conversation")
    yield f"{done}{files} `/rewind undo` takes this back."
    if applied.kept:
        yield f"Kept as they are:\n\n{_list(applied.kept)}"
    if applied.failed:
        yield f"Could not be put back:\n\n{_list(applied.failed)}"


def _list(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _LISTED:,} more"] * (len(items) > _LISTED)
    return "\n".join(f"- {plain(item)}" for item in [*items[:_LISTED], *more])


def _numbers(turns: Sequence[int]) -> str:
    return ", ".join(map(str, turns))
