import pytest
from aiohttp import web


@pytest.fixture
async def serve():
    """Starts a loopback server around a handler, and gives its URL."""
    runners = []

    async def start(handler, host="127.0.0.1"):
        runners.append(runner := web.ServerRunner(web.Server(handler), shutdown_timeout=0.01))
        await runner.setup()
        try:
            await web.TCPSite(runner, host, 0).start()
        except OSError:
            pytest.skip(f"{host} is not a loopback address here")
        return f"http://{host}:{runner.addresses[0][1]}"

    yield start
    for runner in runners:
        await runner.cleanup()
