import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead

import pytest

from dsh.testing import Failure, Hold, Raw, Reply, call

CHAT, MESSAGES, RESPONSES = "/chat/completions", "/v1/messages", "/v1/responses"
HI = {"role": "user", "content": "hi"}


def post(model, path, history, key=None, **fields):
    body = {"model": "deepseek-flash", "stream": True, "max_tokens": 10, **fields}
    body.setdefault("tools", [{"type": "function", "name": "t"}])
    body["input" if path == RESPONSES else "messages"] = history
    headers = {"authorization": f"Bearer {key or model.key}", "anthropic-version": "2023-06-01"}
    request = urllib.request.Request(model.url + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["error"]["message"]


def data(stream):
    return [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: {")]


def asked(*ids, arguments="{}", **fields):
    calls = [{"id": it, "function": {"name": "t", "arguments": arguments}} for it in ids]
    message = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": calls}
    return message | fields


def told(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "ok"}


def says(role, *content):
    return {"role": role, "content": list(content)}


USE = {"type": "tool_use", "id": "a", "name": "t", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TEXT = {"type": "text", "text": "x"}
CALL = {"type": "function_call", "call_id": "a", "name": "t", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}


@pytest.mark.parametrize(
    ("path", "history"),
    [
        (CHAT, [HI, asked("a"), told("a")]),
        (MESSAGES, [HI, says("assistant", TEXT, USE), says("user", RESULT)]),
        (RESPONSES, [HI, CALL, OUTPUT]),
    ],
)
def test_a_valid_history_reads_alike_in_each_dialect(model, path, history):
    model.script = [Reply("hello", [call("t", n=1)], reasoning="hm")]
    status, stream = post(model, path, history)
    assert status == 200
    assert all(word in stream for word in ("hello", "hm", "call_"))
    assert (model.last.user_texts, model.last.results) == (["hi"], {"a": "ok"})


@pytest.mark.parametrize(
    ("path", "history", "words"),
    [
        (CHAT, [HI, asked("a")], "insufficient tool messages"),
        (CHAT, [HI, asked("a"), HI, told("a")], "insufficient tool messages"),
        (CHAT, [HI, told("a")], "must be a response"),
        (CHAT, [HI, asked("a"), told("a"), asked("a"), told("a")], "Duplicate"),
        (CHAT, [HI, asked(reasoning_content=None), HI], "must be passed back"),
        (CHAT, [HI, asked(content=None), HI], "content or tool_calls"),
        (CHAT, [HI, asked("a", arguments="{"), told("a")], "arguments as JSON"),
        (CHAT, [{"role": "user", "content": "\ud83d"}], "unicode"),
        (MESSAGES, [HI, says("assistant", USE)], "without `tool_result`"),
        (MESSAGES, [HI, says("assistant", USE), says("user", TEXT, RESULT)], "without `tool_res"),
        (MESSAGES, [says("user", RESULT)], "unexpected `tool_use_id`"),
        (MESSAGES, [HI, says("assistant", USE, USE), says("user", RESULT)], "unique"),
        (MESSAGES, [HI, says("assistant", USE | {"id": "a|b"})], "pattern"),
        (MESSAGES, [HI, says("assistant"), HI], "non-empty"),
        (MESSAGES, [HI, says("assistant", {"type": "thinking", "thinking": "x"})], "signature"),
        (RESPONSES, [HI, CALL], "No tool output"),
        (RESPONSES, [HI, OUTPUT], "No tool call"),
        (RESPONSES, [HI, CALL, OUTPUT, CALL, OUTPUT], "Duplicate"),
        (RESPONSES, [HI, {"type": "reasoning", "id": "rs_1"}], "not persisted"),
    ],
)
def test_refuses_what_the_real_apis_refuse(model, path, history, words):
    status, message = post(model, path, history, store=False)
    assert words in message
    assert model.take_refusals() == [f"{status} {message}"]


def test_a_thinking_block_is_bound_to_its_prefix(model):
    model.script = lambda _: Reply("x", reasoning="hm")
    deltas = [it["delta"] for it in data(post(model, MESSAGES, [HI])[1]) if "delta" in it]
    said = says("assistant", {"type": "thinking", "thinking": "hm"} | deltas[1], TEXT)
    said["content"][0]["type"] = "thinking"
    assert post(model, MESSAGES, [HI, said, HI])[0] == 200
    assert "different conversation" in post(model, MESSAGES, [HI, said, HI], system="new")[1]
    lenient = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert post(model, MESSAGES, [HI, said, HI], system="new", thinking=lenient)[0] == 200
    assert len(model.take_refusals()) == 1


def test_key_window_and_the_end_of_the_script(model):
    model.script, model.context_window = ["one"], 100
    assert post(model, CHAT, [HI], key="wrong")[0] == 401
    assert "maximum context length is 100" in post(model, CHAT, [HI], max_tokens=90)[1]
    assert post(model, CHAT, [HI])[0] == 200
    assert "no answer left" in post(model, CHAT, [HI])[1]
    assert len(model.take_refusals()) == 3


def test_cache_hits_follow_the_prefix(model):
    model.script = lambda _: "x"
    long = {"role": "user", "content": "word " * 400}
    histories = [[long], [long, asked(), HI], [HI, asked(), long]]
    usages = [data(post(model, CHAT, it)[1])[-1]["usage"] for it in histories]
    first, extended, changed = (usage["prompt_cache_hit_tokens"] for usage in usages)
    assert first == 0 < changed < 50 < 500 < extended
    assert model.requests[1].extends(model.requests[0])
    assert not model.requests[2].extends(model.requests[1])


def test_faulty_answers(model):
    model.script = [Failure(429, "slow"), Reply("x", error="boom"), Raw(b"?"), Reply("x", cut=1)]
    assert post(model, CHAT, [HI]) == (429, "slow")
    assert data(post(model, CHAT, [HI])[1])[-1]["error"]["message"] == "boom"
    assert post(model, CHAT, [HI]) == (200, "?")
    with pytest.raises(IncompleteRead):
        post(model, CHAT, [HI])


def test_a_held_reply_lets_others_pass(model):
    hold = Hold(after=1)
    model.script = [Reply("late", hold=hold), "early"]
    with ThreadPoolExecutor() as threads:
        late = threads.submit(post, model, CHAT, [HI])
        hold.wait()
        assert "early" in post(model, CHAT, [HI])[1]
        assert not late.done()
        hold.release()
        assert "late" in late.result()[1]


def test_requests_without_tools_have_their_own_script(model):
    model.script, model.aside_script = ["main"], ["aside"]
    assert "aside" in post(model, CHAT, [HI], tools=[])[1]
    model.aside_script = None
    assert "main" in post(model, CHAT, [HI], tools=[])[1]
    assert (len(model.asides), len(model.requests)) == (1, 1)
