"""What the model is told about writing plugins."""

SECTION = """\
You can extend yourself with Python plugins: tools, policies, even your own loop. Read \
cordis_inspect_query(provider="guide") first. Then cordis_define a version and cordis_run it; it \
works from your next call on, in this session only."""

GUIDE = '''\
A plugin is one function in one file. Its parameters name the services it needs; all that it
registers through `ctx` is undone when it stops. It runs outside the sandbox, so reach files and
processes through the `fs` and `subprocess` services. Only installed libraries can be imported.

A tool:

    from dsh.core import Context, plugin
    from dsh.fs import FileSystem
    from dsh.tools import ToolError, Tools

    @plugin
    def lines(ctx: Context, tools: Tools, fs: FileSystem) -> None:
        @tools.register(ctx, read_only=True)
        async def count_lines(file_path: str) -> str:
            """Count the lines of a file."""
            return str((await fs.read_text(file_path)).count("\\n"))

Raise ToolError for an expected failure. Any other exception in a new version's first uses brings
the last good version back. `@ctx.on(event)` adds a listener, which takes any of the event's
parameters by name; `ctx.spawn(coroutine)` runs a background task.

A loop replaces the current one from the next step on. It must keep no state between steps:

    from dsh.agent import Agent, Loop, begin_step, end_step
    from dsh.core import plugin
    from dsh.request import Requests
    from dsh.tools import Tools

    @plugin
    def my_loop(requests: Requests, tools: Tools) -> Loop:
        class MyLoop:
            async def step(self, agent: Agent) -> None:
                if await begin_step(agent):
                    reply = await requests.ask(agent)
                    async with tools.pool(agent) as pool:
                        await pool.run(reply.calls)
                    await end_step(agent)
        return MyLoop()

Before it is mounted, a version is started in a sandboxed process with an empty workspace, where it
must get through a scripted turn and its own tests. Tests go in `code.test`:

    async def test_counts(harness, user):
        user.write("a.txt", "one\\ntwo\\n")
        assert (await harness.call("count_lines", file_path="a.txt")).text == "2"

Look contracts up with the providers "services", "events", "tools" and "config".'''
