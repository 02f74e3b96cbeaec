import asyncio
from contextlib import suppress

from dsh.core import Gate
from dsh.testing import eventually


async def change(gate, log, patience=60):
    async with gate.closed(lambda blockers, slow: log.append((blockers, slow)), patience):
        log.append("changed")


async def step(gate, log):
    async with gate.hold("other"):
        log.append("other")


async def test_a_change_waits_for_holds_and_goes_before_new_work():
    gate, log, strangers = Gate(), [], []
    outside = asyncio.Event()

    async def stranger():
        await outside.wait()
        await step(gate, log)

    strangers.append(asyncio.create_task(stranger()))
    async with gate.hold("step"):
        strangers.append(asyncio.create_task(change(gate, log)))
        await eventually(lambda: log)
        outside.set()
        async with gate.hold("a subagent's step, which inherits the hold"):
            await asyncio.sleep(0.01)
    await asyncio.gather(*strangers)
    assert log == [(["step"], False), "changed", "other"]


async def test_a_slow_hold_is_named_and_can_be_forced():
    gate, log = Gate(), []
    async with gate.hold("slow"):
        changing = asyncio.create_task(change(gate, log, patience=0.01))
        await eventually(lambda: (["slow"], True) in log)
        gate.force()
        await changing
    assert log[-1] == "changed"


async def test_a_pause_lets_a_change_through_and_holds_again_however_it_ends():
    gate, log = Gate(), []
    async with gate.hold("step"):
        async with gate.paused():
            await change(gate, log)
        assert (log, gate.blockers) == (["changed"], ["step"])
        with suppress(TimeoutError):
            async with asyncio.timeout(0), gate.paused():
                await asyncio.Event().wait()
        assert gate.blockers == ["step"]
    assert gate.blockers == []
