import asyncio
import threading
from dataclasses import dataclass

import pydantic
import pytest

from dsh.api import AsyncDsh, Delta, Dsh, Result, RunFailed, ToolCalled, ToolReturned, tool
from dsh.approval import ApprovalRequest, Approvals
from dsh.core import ConfigError
from dsh.testing import Failure, Hold, Reply, call
from dsh.tools import ToolCall

pytestmark = pytest.mark.usefixtures("as_user")


@dataclass
class Forecast:
    city: str
    degrees: int


class Place(pydantic.BaseModel):
    name: str


class Trip(pydantic.BaseModel):
    stops: list[Place]


def weather(city: str) -> int:
    """The temperature in a city."""
    return len(city)


def test_a_function_as_a_tool_and_a_typed_answer(model):
    model.script = [
        call("weather", city="Oslo"),
        call("final_answer", answer={"city": "Oslo", "degrees": "cold"}),
        "It is 4.",
        call("final_answer", answer={"city": "Oslo", "degrees": 4}),
    ]
    with Dsh(tools=[weather]) as dsh:
        result = dsh.run("How warm is Oslo?", Forecast)
    assert (result.output, result.steps) == (Forecast("Oslo", 4), 4)
    assert model.requests[1].last_result == "4"
    assert "degrees" in model.requests[2].last_result
    assert not any(thread.name == "dsh" for thread in threading.enumerate())


def test_pydantic_answers_and_a_model_that_gives_none(model):
    model.script = [call("final_answer", answer={"stops": [{"name": "Rome"}]}), *["No."] * 3]
    with Dsh() as dsh:
        assert dsh.run("Plan.", Trip).output == Trip(stops=[Place(name="Rome")])
        with pytest.raises(RunFailed, match="did not call final_answer"):
            dsh.run("Plan.", list[int])


def test_streaming_and_resuming(model):
    model.script = [call("forecast", city="Rome"), "Warm.", "Again."]
    with Dsh(tools=[tool(weather, name="forecast", read_only=True)]) as dsh:
        *events, result = dsh.stream("Rome?")
    kinds = (Delta, ToolCalled, ToolReturned)
    assert [type(it) for it in events if isinstance(it, kinds)] == [*kinds[1:], Delta]
    assert result.output == "Warm."
    with Dsh() as dsh, dsh.session(resume=result.session_id) as chat:
        assert chat.run("Sure?").output == "Again."
    assert "Rome?" in model.last.user_texts


def test_commands_run_from_the_loops_thread(model):
    model.script = [call("bash", command="echo $((6 * 7))"), lambda request: request.last_result]
    with Dsh() as dsh:
        assert dsh.run("Go.").output.strip() == "42"


def test_leaving_a_stream_stops_the_task(model):
    model.script = [Reply(["a", "b"], hold=Hold(-2)), "Next."]
    with Dsh() as dsh, dsh.session() as chat:
        for event in chat.stream("Go."):
            if isinstance(event, Delta):
                break
        assert chat.run("Now this.").output == "Next."


async def test_sessions_run_at_once_and_count_their_subagents(model):
    hold = Hold()

    def respond(request):
        if request.user_texts[-1] == "Sub.":
            return Reply("Found.", hold=hold, output_tokens=1000)
        return "Done." if request.results else call("subagent", prompt="Sub.")

    model.script = respond
    async with AsyncDsh() as dsh:

        async def last_event():
            return [event async for event in dsh.stream("Go.")][-1]

        both = asyncio.gather(dsh.run("Go."), last_event())
        await hold.reached(2)
        hold.release()
        for result in await both:
            assert isinstance(result, Result)
            assert result.usage.output_tokens > 1000


async def test_failures_are_raised(model):
    model.script = [Failure(401, "bad key"), "Hi."]
    async with AsyncDsh() as dsh:
        with pytest.raises(RunFailed, match="bad key") as failed:
            await dsh.run("Go.")
        assert failed.value.reason.kind == "error"
        with pytest.raises(ZeroDivisionError):
            await dsh.run("Go.", on_event=lambda _: 1 / 0)


@pytest.mark.parametrize("answer", [True, False, None])
def test_approvals(model, answer):
    async def risky(call: ToolCall) -> str:
        """Ask first."""
        request = ApprovalRequest(agent=call.agent, tool="risky", reason="Sure?")
        return (await call.agent.ctx.require(Approvals).ask(request)).choice.id

    model.script = [call("risky"), lambda request: request.last_result]
    options = {} if answer is None else {"approve": lambda _: answer}
    with Dsh(tools=[risky], **options) as dsh:
        assert dsh.run("Go.").output == {True: "once", False: "deny", None: "unavailable"}[answer]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"tools": [lambda x: x]}, ConfigError, "plain type"),
        ({"workspace": "missing"}, ConfigError, "not a folder"),
        ({"model": "nobody/x"}, ConfigError, "no model provider"),
        ({"permission": "all"}, ConfigError, "read-only"),
        ({"tool": []}, TypeError, "Did you mean 'tools'"),
    ],
)
def test_mistakes(options, error, words):
    with pytest.raises(error, match=words), Dsh(**options) as dsh:
        dsh.run("Go.")


def test_pydantic_models_anywhere_in_tools_and_answers(model):
    class Part(pydantic.BaseModel):
        size: int = pydantic.Field(alias="Size", gt=0)

    class Box(pydantic.BaseModel):
        parts: list[Part]

    def first(box: Box) -> Part:
        """The first part."""
        return box.parts[0]

    boxes = [{"parts": [{"Size": size}]} for size in (0, 2)]
    model.script = [
        *(call("first", box=it) for it in boxes),
        call("final_answer", answer=boxes[1:]),
    ]
    with Dsh(tools=[first]) as dsh:
        assert dsh.run("Go.", list[Box]).output == [Box(parts=[Part(Size=2)])]
    refused, given = model.last.results.values()
    assert "greater than 0" in refused
    assert given == '{"size":2}'
    assert b"exclusiveMinimum" in model.last.body
    assert b"$ref" not in model.last.body
