"""One suite for every provider, each against a stand-in that checks what it is sent."""

import pytest
from aiohttp import web

URL = "https://site.test/a"


def deepseek(request, body):
    assert request.path == "/anthropic/v1/messages"
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert body["tools"][0]["type"] == "web_search_20250305"
    found = {"type": "web_search_result", "url": URL, "title": "Ä", "page_age": "2026-01-02"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "content": [found, found]},
        {"type": "text", "text": "So.", "citations": [{"url": URL, "cited_text": "the\ngist"}]},
    ]
    reply = {"content": blocks, "usage": {"input_tokens": 70, "output_tokens": 9}}
    return request.headers["x-api-key"], body["messages"][0]["content"], reply


def exa(request, body):
    assert (request.path, body["numResults"], body["type"]) == ("/search", 8, "auto")
    found = {"url": URL, "title": "Ä", "publishedDate": "2026-01-02T00:00:00.000Z"}
    reply = {"results": [{**found, "highlights": ["the\ngist"]}]}
    return request.headers["x-api-key"], body["query"], reply


def perplexity(request, body):
    assert (request.path, body["max_results"]) == ("/search", 8)
    found = {"url": URL, "title": "Ä", "date": "2026-01-02", "snippet": "the\ngist"}
    key = request.headers["authorization"].removeprefix("Bearer ")
    return key, body["query"], {"id": "1", "results": [found]}


@pytest.fixture(params=[deepseek, exa, perplexity])
async def variable(request, harness, serve, monkeypatch):
    """Sets up one provider alone, and gives the name of its key."""
    name = request.param.__name__

    async def handler(received):
        key, query, reply = request.param(received, await received.json())
        if key != "right-key":
            return web.Response(status=401, text=f"bad key {key}")
        return web.Response(text="<html>") if "garbled" in query else web.json_response(reply)

    url = await serve(handler)
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{url}/v1/")
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "right-key")
    config = {} if name == "deepseek" else {"base_url": url}
    await harness.start(patch=[{"id": f"web-search-{name}", "config": config}])
    return f"{name.upper()}_API_KEY"


async def test_lists_sources(harness, variable):
    result = await harness.call("web_search", queries=["one", " one ", ""])
    assert result.text == f"# one\n- Ä <{URL}> 2026-01-02\n  the gist"
    spent = [it["data"]["usage"]["inputTokens"] for it in harness.events("request/usage")]
    assert spent == ([70] if variable == "DEEPSEEK_API_KEY" else [])


async def test_one_failed_query_leaves_the_others(harness, variable):
    result = await harness.call("web_search", queries=["garbled", "two"])
    assert not result.is_error
    assert "cannot read" in result.text
    assert URL in result.text


async def test_a_bad_or_missing_key_is_named_and_not_shown(harness, variable, monkeypatch):
    monkeypatch.setenv(variable, "wrong-key")
    result = await harness.call("web_search", queries=["one"])
    assert result.is_error
    assert variable in result.text
    assert "wrong-key" not in result.text
    monkeypatch.delenv(variable)
    assert variable in (await harness.call("web_search", queries=["one"])).text


async def test_a_deepseek_reply_without_a_search_is_a_failure(harness, serve, monkeypatch):
    async def handler(request):
        assert request.path == "/v1/messages"
        refused = {"type": "web_search_tool_result_error", "error_code": "too_many_requests"}
        return web.json_response(
            {"content": [{"type": "web_search_tool_result", "content": refused}]}
        )

    monkeypatch.setenv("DEEPSEEK_SEARCH_BASE_URL", await serve(handler))
    result = await harness.call("web_search", queries=["one"])
    assert result.is_error
    assert "too_many_requests" in result.text


async def test_a_chosen_provider_is_never_swapped_for_another(harness):
    await harness.start(patch=[{"id": "tool-web", "config": {"search_provider": "exa"}}])
    assert "must set EXA_API_KEY." in (await harness.call("web_search", queries=["one"])).text


@pytest.mark.parametrize("path", ["", "/v1", "/anthropic"])
async def test_a_gateways_key_goes_to_the_gateway_and_the_search_is_priced(harness, serve, path):
    async def handler(received):
        return web.json_response(deepseek(received, await received.json())[2])

    gateway = {"base_url": await serve(handler) + path}
    await harness.start(patch=[{"id": "llm-deepseek", "config": gateway}])
    assert URL in (await harness.call("web_search", queries=["one"])).text
    assert [it["data"]["cost"] > 0 for it in harness.events("request/usage")] == [True]
