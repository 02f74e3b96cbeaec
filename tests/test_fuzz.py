"""Each parser gets good input that is then spoilt, in its bytes or in its values.

$DSH_FUZZ multiplies the number of seeds.
"""

# ruff: noqa: PT017

import asyncio
import json
import os
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import msgspec
import pytest

from dsh.core import ConfigError, DshError, Rows, parse_yaml
from dsh.history import AssistantSaid, History, Progress
from dsh.jsonrpc import HeaderFrames, LineFrames, Peer
from dsh.llm import ModelError, ToolMessage
from dsh.session import Sessions, encode_line
from dsh.testing import Reply, Request, call
from dsh.testing._streams import Facts, events
from dsh.trajectory import Trajectory, sent_requests
from dsh.wire._chat_stream import ChatDecoder
from dsh.wire._messages_stream import MessagesDecoder
from dsh.wire._responses_stream import ResponsesDecoder
from dsh.wire._sse import EventSplitter

TIMES = int(os.environ.get("DSH_FUZZ", "1"))
ODD = [None, True, 0, -1, 1.5, 12.0, 10**30, "", "7", "x", "\0", "\ud83d", "~nobody/x.py"]
ODD += [[], {}, [None], [[]], [{}], {"a": {}}, {"type": "x"}, {"reason": []}]
SCRAPS = [b"\0", b"\xff", b"\xef\xbb\xbf", b"\n", b"\r", b"\n\n", b'"', b"\\", b"\\ud800", b": "]
SCRAPS += [b"[" * 2000, b'{"a":' * 2000, b"9" * 5000, b"1e999", b"NaN", b"\t", b"- ", b"? ", b"*a"]
SCRAPS += [b"&a ", b"<<: ", b"!!binary ", b"!!set ", b"!!omap ", b"!!int ", b"!!float ", b"---\n"]
SCRAPS += [b"!!timestamp ", b"!!bool ", b"!!pairs ", b"%YAML 1.9\n---\n", b"\\U99999999", b"0x_"]


def seeds(count):
    return ((seed, Random(seed)) for seed in range(count * TIMES))


def spoil_bytes(random, data):
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        if random.random() < 0.5:  # where a value begins
            start = data.find(random.choice([b": ", b'":', b"\n"]), start) + 2
        end = start + random.choice([0, 0, 1, 5, 50])
        data = data[:start] + random.choice([*SCRAPS, b"", data[start:end] * 2]) + data[end:]
    return data


def spoil_value(random, value):
    def places(it):
        for key in it if isinstance(it, dict) else range(len(it)) if isinstance(it, list) else ():
            yield it, key
            yield from places(it[key])

    holder, key = random.choice(list(places(value := json.loads(json.dumps(value)))))
    if random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = random.choice(ODD)
    return value


def spoil_list(random, items, spoil_one):
    items = list(items)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(items))
        items[at : at + 1] = random.choice(
            [[], [items[at], random.choice(items)], *[[spoil_one(items[at])]] * 4]
        )
    return items


def spoil_json(random, data):
    with suppress(ValueError, IndexError, RecursionError):
        return json.dumps(spoil_value(random, json.loads(data))).encode()
    return data


def pieces(random, data):
    cuts = sorted(random.randint(0, len(data)) for _ in range(random.choice([0, 3, 40])))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True) if a < b]


DECODERS = {
    "completions": ChatDecoder,
    "messages": lambda sink: MessagesDecoder(sink, "stamp"),
    "responses": ResponsesDecoder,
}


def good_stream(dialect):
    body = b'{"model":"m","stream":true,"stream_options":{"include_usage":true},"messages":[]}'
    calls = [call("read", file_path="文.py"), call("bash", command="ls")]
    calls = [type(it)(it.name, it.arguments, f"call_{it.name}") for it in calls]
    reply = Reply(["héllo ", "🙂"], calls, reasoning="hm")
    return b"".join(events(Request("POST", f"/{dialect}", {}, body, 0), reply, Facts("r", 9, 4, 2)))


def decode(dialect, chunks):
    splitter, decoder = EventSplitter(), DECODERS[dialect](lambda _: None)
    for chunk in chunks:
        if not decoder.done:
            decoder.feed(splitter.feed(chunk))
    if not decoder.done:
        decoder.feed(splitter.rest())
    return decoder.finish()


@pytest.mark.parametrize("dialect", DECODERS)
def test_a_stream_means_the_same_however_it_is_split_and_nothing_if_it_is_cut(dialect):
    expected = decode(dialect, [stream := good_stream(dialect)])
    assert (expected.message.text, len(expected.message.calls)) == ("héllo 🙂", 2)
    for seed, random in seeds(100):
        data = stream.replace(b"\n", random.choice([b"\n", b"\r\n"]))
        assert decode(dialect, pieces(random, data)) == expected, seed
        with pytest.raises(ModelError):
            decode(dialect, [stream[: random.randrange(len(stream.rstrip()))]])


@pytest.mark.parametrize("dialect", DECODERS)
def test_a_spoilt_stream_is_refused_or_gives_a_reply_that_the_log_reads_back(dialect):
    stream, accepted = good_stream(dialect), 0
    datas = EventSplitter().feed(stream)
    for seed, random in seeds(1500):
        spoilt = spoil_list(random, datas, lambda it, random=random: spoil_json(random, it))
        data = b"".join(b"data: %b\n\n" % it for it in spoilt)
        with suppress(ModelError):
            reply = decode(dialect, [data if seed % 4 else spoil_bytes(random, stream)])
            line, _ = encode_line(AssistantSaid(reply.message, reply.usage))
            assert msgspec.json.decode(line, type=AssistantSaid).usage == reply.usage, seed
            assert all(0 <= count < 2**53 for count in msgspec.structs.astuple(reply.usage)), seed
            accepted += 1
    assert accepted > 300


async def test_a_spoilt_log_opens_and_pairs_each_call_with_a_result(harness, user):
    good = (Path(__file__).parent / "packages/session/format-1.jsonl").read_bytes()
    await harness.start(agent=False)
    sessions = harness.ctx.require(Sessions)
    log = user.write(user.dsh_home / "history/any/spoilt.jsonl", b"")
    for seed, random in seeds(300):
        lines = spoil_list(random, good.splitlines(), lambda it, r=random: spoil_json(r, it))
        data = b"\n".join(lines) + b"\n" if seed % 3 else spoil_bytes(random, good)
        log.write_bytes(data := data[: random.choice([None, random.randrange(len(data))])])
        try:
            session = sessions.open("spoilt", write=True)
        except DshError as error:
            assert "Upgrade dsh" in str(error), seed
            continue
        with closing(session):
            session.project(Progress), session.project(Trajectory), list(sent_requests(session))
            history, waiting = session.project(History), set()
        for message in history.messages:
            if isinstance(message, ToolMessage):
                waiting.remove(message.call_id)
            else:
                assert not waiting, seed
                waiting = {it.id for it in getattr(message, "calls", ())}
        assert log.read_bytes().startswith(data[: data.rfind(b"\n") + 1]), seed


class Chunks:
    def __init__(self, chunks):
        self._chunks = iter(chunks)

    async def read(self, _):
        return next(self._chunks, b"")


@pytest.mark.parametrize("framing", [LineFrames, HeaderFrames])
async def test_a_peer_answers_the_request_after_any_spoilt_frames(framing):
    good = [
        b'{"jsonrpc":"2.0","id":1,"method":"echo","params":{"a":[1,"b"]}}',
        b'{"jsonrpc":"2.0","method":"echo","params":{}}',
        b'{"jsonrpc":"2.0","id":"a","result":{}}',
        b'{"jsonrpc":"2.0","id":2,"error":{"code":1,"message":"no"}}',
    ]
    wrap = framing(None).wrap
    for seed, random in seeds(400):
        frames = [random.choice([spoil_bytes, spoil_json])(random, it) for it in good]
        data = b"".join(map(wrap, [*frames, b'{"id":"last","method":"echo","params":[7]}']))
        if broken := seed % 4 == 0:  # the framing itself, after which it need only end in order
            data = spoil_bytes(random, data)
        written = []

        async def write(data, written=written):
            written.append(data)

        peer = Peer(framing(Chunks(pieces(random, data)), random.choice([100, 10**6])), write)
        peer.on("echo")(lambda params: params)
        await asyncio.wait_for(peer.serve(), 60)
        await peer.flush()
        reader, answers = framing(Chunks(written)), []
        while frame := await reader.read():
            answers.append(msgspec.json.decode(frame))
        assert broken or answers[-1] == {"jsonrpc": "2.0", "id": "last", "result": [7]}, seed


PATCH = b"""\
- insert:
    - {id: a, name: ./a.py, config: &a {word: "hi", sizes: [1, 2.5], day: 2026-01-01}}
    - id: group
      isolate: [fs]
      rows:
        - id: b
          guard: true
          config: *a
- id: group
  disabled: true
- id: a
  name: other
"""


def test_a_spoilt_patch_applies_or_is_refused_with_the_name_of_its_file():
    path, applied = Path("/patches/mine.yml"), 0
    document = json.loads(json.dumps(parse_yaml(PATCH, path)[0], default=str))
    for seed, random in seeds(1000):
        as_json = json.dumps(spoil_value(random, document)).encode()
        try:
            rows = Rows()
            rows.apply(*parse_yaml(spoil_bytes(random, PATCH) if seed % 3 else as_json, path), "")
            applied += 1
        except ConfigError as error:
            assert str(error).startswith(str(path)), seed
        else:
            assert all(isinstance(row.id, str) and str(row.origin) for row in rows.by_id.values())
    assert applied > 50
