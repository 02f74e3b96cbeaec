import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh.jsonrpc import Closed, HeaderFrames, LineFrames, Oversized, Peer, RpcError


class Pieces:
    def __init__(self, data, size):
        self.pieces = iter([data[at : at + size] for at in range(0, len(data), size)])

    async def read(self, _):
        return next(self.pieces, b"")


@pytest.mark.parametrize("framing", [LineFrames, HeaderFrames])
@given(st.lists(st.integers(1, 90), max_size=5), st.integers(1, 200))
def test_frames_survive_any_split_and_any_size(framing, sizes, piece):
    async def read_all():
        data = b"".join(framing(None).wrap(b"x" * size) for size in sizes)
        frames, found = framing(Pieces(data, piece), limit=40), []
        while True:
            try:
                if (frame := await frames.read()) is None:
                    return found
                found.append(len(frame.strip()))
            except Oversized:
                found.append("over")

    assert asyncio.run(read_all()) == [size if size <= 40 else "over" for size in sizes]


async def test_a_client_skips_noise_and_never_waits_for_ever():
    stream, sent, abandoned = asyncio.StreamReader(), [], []

    async def write(data):
        sent.extend(map(json.loads, data.splitlines()))

    peer = Peer(LineFrames(stream, limit=100), write, client=True, abandon=abandoned.append)
    serving = asyncio.create_task(peer.serve())
    asked = [asyncio.create_task(peer.request("ask")) for _ in range(5)]
    await asyncio.sleep(0)
    asked[4].cancel()
    stream.feed_data(b'Welcome!\n{"id":2,"error":{"code":7,"message":"no"}}\n')
    stream.feed_data(b'{"id":1,"result":null}\n{"id":3,"result":"%b"}\n' % (b"x" * 100))
    await asyncio.wait(asked[:3])
    stream.feed_eof()
    await serving
    results = await asyncio.gather(*asked[:4], return_exceptions=True)
    assert [type(it) for it in results] == [type(None), RpcError, RpcError, Closed]
    assert abandoned == [5]
    assert [it["method"] for it in sent] == ["ask"] * 5
