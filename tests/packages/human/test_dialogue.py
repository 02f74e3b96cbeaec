import pytest

from dsh.commands import Commands
from dsh.core import DshError
from dsh.questions import Answer, question_asked

QUESTIONS = [
    {"id": "db", "question": "Which database?", "options": [{"label": "A"}, {"label": "B"}]},
    {"id": "name", "question": "What is it called?"},
]


class Screen:
    agent = None

    async def switch_to(self, agent):
        self.agent = agent


async def command(harness, line):
    screen = Screen()
    return await harness.get(Commands).run(line, harness.agent, screen), screen.agent


def answer_with(harness, reply):
    @harness.ctx.on(question_asked)
    async def answer(questions):
        return reply(questions)


async def test_the_model_hears_each_answer(harness):
    await harness.start()
    answer_with(harness, lambda _: [Answer("db", ("A", "B"), "or C"), Answer("name")])
    result = await harness.call("ask_user_question", questions=QUESTIONS)
    assert result.text == "db: A; B; or C\nname: (declined to answer)"


async def test_the_model_is_told_when_nobody_can_answer(harness):
    result = await harness.call("ask_user_question", questions=QUESTIONS)
    assert result.is_error
    assert "nobody is here to answer" in result.text


@pytest.mark.parametrize("questions", [[], [QUESTIONS[0]] * 2])
async def test_questions_need_distinct_ids(harness, questions):
    result = await harness.call("ask_user_question", questions=questions)
    assert "an id of its own" in result.text


async def test_help_lists_each_command_with_its_usage(harness):
    await harness.start()
    text, _ = await command(harness, "/help")
    assert "| `/resume` | Go on with an earlier session. `[ID]` |" in text
    assert "`/model" in text


async def test_resume_offers_the_other_sessions_of_the_workspace(harness, model):
    model.script = lambda _: "ok"
    await harness.run("the first task")
    first = harness.agent
    await first.close()
    await harness.new_agent()
    offered = []

    def choose(questions):
        offered.extend(questions[0].options)
        return [Answer("session", (offered[0].label,))]

    answer_with(harness, choose)
    _, shown = await command(harness, "/resume")
    assert [(it.label, it.description[-6:]) for it in offered] == [("the first task", "1 turn")]
    assert (shown.id, shown.history.messages[-1].text) == (first.id, "ok")


async def test_resume_names_what_is_wrong(harness):
    await harness.start()
    with pytest.raises(DshError, match="no other session"):
        await command(harness, "/resume")
    with pytest.raises(DshError, match="there is no session 'zzz'"):
        await command(harness, "/resume zzz")


async def test_new_starts_a_session_with_the_same_settings(harness):
    await harness.start()
    await command(harness, "/model deepseek-v4-pro")
    await command(harness, "/permission read-only")
    _, shown = await command(harness, "/new")
    assert shown.id != harness.agent.id
    assert shown.cwd == harness.agent.cwd
    assert (shown.model.model, shown.workplace.permission) == ("deepseek-v4-pro", "read-only")


async def test_jobs_are_listed_and_killed(harness):
    await harness.call("bash", command="sleep 600", description="x", run_in_background=True)
    assert "bash-1 [running] sleep 600" in (await command(harness, "/jobs"))[0]
    assert "bash-1 [killed]" in (await command(harness, "/jobs kill bash-1"))[0]
    with pytest.raises(DshError, match="there is no job 'bash-9'"):
        await command(harness, "/jobs kill bash-9")
