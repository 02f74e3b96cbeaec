"""The two ends of a step, which every loop shares; and the end of a whole task."""

from dsh.history import Reason, StepStart, TurnStart, UserSaid, close_step, close_turn

from ._agent import Agent, Outcome
from ._events import Input, Stop, agent_pre_step, agent_turn_stopping, agent_unfinished
from ._inbox import Dropped


async def _accept(messages: Input) -> Input | Stop:
    return messages


async def begin_step(agent: Agent) -> bool:
    """Open a turn if none is open, claim input, and open a step. False if the turn was stopped."""
    session = agent.session
    close_step(session)
    if not agent.progress.in_turn:
        session.append(TurnStart(agent.progress.turn + 1))
    claimed = agent.inbox.batch(new_turn=agent.progress.step == 0)
    admitted = await agent.ctx.waterfall(agent_pre_step, _accept, list(claimed), agent)
    if not isinstance(admitted, Stop):
        session.append(StepStart(agent.progress.turn, agent.progress.step + 1))
        for message in admitted:
            session.append(UserSaid(message))
    left = tuple(message.id for message in claimed if message.id in agent.inbox.pending)
    if left and (not isinstance(admitted, Stop) or admitted.discard_input):
        session.append(Dropped(left))
    if isinstance(admitted, Stop):
        close_turn(session, Reason(admitted.kind, admitted.message))
    return not isinstance(admitted, Stop)


async def end_step(agent: Agent) -> None:
    """Close the step; and the turn too, unless the model has results or new input to read."""
    close_step(agent.session)
    reply = agent.progress.reply
    if (reply and reply.message.calls) or agent.inbox.wakes("next-step"):
        return
    objection = await agent.ctx.serial(agent_turn_stopping, agent)
    if isinstance(objection, Stop):
        close_turn(agent.session, Reason(objection.kind, objection.message))
    elif objection:
        agent.steer(objection.content, source=objection.source)
    elif not agent.inbox.wakes("next-step"):
        close_turn(agent.session, Reason("completed"))


async def settle(agent: Agent) -> Outcome:
    """Wait until the agent is idle and nothing that it started, such as a subagent, is due."""
    while (outcome := await agent.idle()).reason.kind == "completed":
        if not await agent.ctx.serial(agent_unfinished, agent) and agent.phase == "idle":
            return agent.outcome
    return outcome
