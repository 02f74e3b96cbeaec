"""The wire formats of the search services."""

import os
from typing import NamedTuple, TypeVar

import msgspec

from dsh.history import SideUsage
from dsh.http import Http, HttpError, bearer
from dsh.llm import Json, Models, Provider, Usage
from dsh.tools import ToolCall, ToolError
from dsh.web_search import Hit
from dsh.wire import Endpoint

T = TypeVar("T")
_MAX_BYTES = 10_000_000
_DEEPSEEK_URL = "https://api.deepseek.com"
_DEEPSEEK_MODEL = "deepseek-flash"
_IDLE_SECONDS = 600.0  # the tool's own limit comes first


class Account(NamedTuple):
    name: str
    http: Http
    base_url: str | None
    variable: str
    key: str

    async def post(self, url: str, headers: dict[str, str], body: Json, shape: type[T]) -> T:
        headers = {"content-type": "application/json", **headers}
        request = self.http.post(url, headers, msgspec.json.encode(body), _IDLE_SECONDS)
        try:
            async with request as response:
                data = await response.read(_MAX_BYTES)
        except HttpError as error:
            raise ToolError(f"could not reach {self.name} search: {error}.") from None
        if response.status != 200:
            said = data.decode(errors="replace").replace(self.key, "[key]")[:300]
            hint = f" The user should check {self.variable}." * (response.status in (401, 403))
            raise ToolError(f"{self.name} search answered HTTP {response.status}: {said}{hint}")
        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ToolError(f"{self.name} search sent what dsh cannot read: {error}.") from None


class _Source(msgspec.Struct):
    """A result or a citation, with the fields of every service."""

    url: str = ""
    title: str | None = None
    snippet: str | None = None
    highlights: list[str] | None = None
    cited_text: str | None = None
    date: str | None = None
    published: str | None = msgspec.field(default=None, name="publishedDate")
    page_age: str | None = None

    def hit(self, cited: str = "") -> Hit:
        snippet = self.snippet or " … ".join(self.highlights or ()) or cited
        date = self.date or (self.published or "")[:10] or self.page_age
        return Hit(self.url, self.title or "", snippet, date or "")


class _Results(msgspec.Struct):
    results: list[_Source]


class _Refusal(msgspec.Struct):
    error_code: str = "unknown"


class _Block(msgspec.Struct):
    type: str
    content: list[_Source] | _Refusal | str | None = None
    citations: list[_Source] | None = None


class _Tokens(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    usage: _Tokens = msgspec.field(default_factory=_Tokens)


async def _exa(account: Account, query: str, count: int, _: ToolCall) -> list[Hit]:
    url = f"{(account.base_url or 'https://api.exa.ai').rstrip('/')}/search"
    contents = {"highlights": {"maxCharacters": 600}}
    body = {"query": query, "numResults": count, "type": "auto", "contents": contents}
    found = await account.post(url, {"x-api-key": account.key}, body, _Results)
    return [source.hit() for source in found.results]


async def _perplexity(account: Account, query: str, count: int, _: ToolCall) -> list[Hit]:
    url = f"{(account.base_url or 'https://api.perplexity.ai').rstrip('/')}/search"
    headers = {"authorization": bearer(url, account.key)}
    found = await account.post(url, headers, {"query": query, "max_results": count}, _Results)
    return [source.hit() for source in found.results]


async def _deepseek(account: Account, query: str, _: int, call: ToolCall) -> list[Hit]:
    """DeepSeek has no search endpoint: a model searches, and the sources are in its reply."""
    body: Json = {
        "model": _DEEPSEEK_MODEL,
        "max_tokens": 4096,
        "messages": [{"role": "user", "content": f"Search the web, and cite sources for: {query}"}],
        "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 3}],
    }
    ctx = call.agent.ctx
    chat = ctx.require(Models).providers(ctx).get("deepseek-anthropic")
    headers = {"x-api-key": account.key, "anthropic-version": "2023-06-01"}
    reply = await account.post(_messages_url(account, chat), headers, body, _Message)
    used = reply.usage
    usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_input_tokens or 0)
    price = chat.info(_DEEPSEEK_MODEL).price if chat else None
    call.agent.session.append(SideUsage("web search", usage, price and price.of(usage)))
    outcomes = [it.content for it in reply.content if it.type == "web_search_tool_result"]
    if not (lists := [it for it in outcomes if isinstance(it, list)]):
        codes = ", ".join(it.error_code for it in outcomes if isinstance(it, _Refusal))
        raise ToolError(f"DeepSeek made no search ({codes or 'no reason given'}). Try again.")
    cited = {it.url: it.cited_text or "" for block in reply.content for it in block.citations or ()}
    hits = {it.url: it.hit(cited.get(it.url, "")) for sources in lists for it in sources if it.url}
    return sorted(hits.values(), key=lambda hit: not hit.snippet)


def _messages_url(account: Account, chat: Provider | None) -> str:
    """The key may belong to a gateway, so it goes where chat requests take it."""
    if base := account.base_url or os.environ.get("DEEPSEEK_SEARCH_BASE_URL"):
        return f"{_root(base)}/v1/messages"
    if isinstance(chat, Endpoint):
        base = chat.base_url if chat.key_name == account.variable else _DEEPSEEK_URL
    else:
        base = os.environ.get("DEEPSEEK_BASE_URL") or _DEEPSEEK_URL
    return f"{_root(base).removesuffix('/anthropic')}/anthropic/v1/messages"


def _root(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/v1")


ENGINES = {"deepseek": _deepseek, "exa": _exa, "perplexity": _perplexity}
