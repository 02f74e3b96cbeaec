"""Gets a page, judging the address of every hop, and makes text of it."""

import asyncio
import codecs
import re
from collections.abc import Sequence
from email.message import Message
from html import unescape
from urllib.parse import urljoin

from dsh.core import DshError
from dsh.fs import UNDECODED, codec_of, decode
from dsh.http import Http, HttpError
from dsh.tools import ToolError, ToolResult

from ._addresses import refusal

MAX_BYTES = 5_000_000  # after decompression
MAX_CHARACTERS = 200_000
MAX_REDIRECTS = 10
_ERROR_CHARACTERS = 2000
_HEADERS = {
    "user-agent": "Mozilla/5.0 (compatible; dsh)",
    "accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
}
_REDIRECTS = (301, 302, 303, 307, 308)
_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip|wasm)$")
_META_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?\s*([\w-]+)""", re.IGNORECASE)
_TITLE = re.compile(r"<title[^<>]{0,200}>([^<]{1,500})<", re.IGNORECASE)
# On the web these labels name a wider encoding than in Python (WHATWG Encoding, section 4.2).
_WIDER = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


async def fetch(
    http: Http, url: str, allow: Sequence[str], seconds: float, encoding: str | None
) -> ToolResult:
    def vet(host: str, addresses: Sequence[str]) -> None:
        if why := refusal(host, addresses, allow):
            raise ToolError(
                f"did not fetch {url}: {why}. The user can list it under `allow` in the config "
                "of the row tool-web."
            )

    url = url.strip() if "://" in url else f"https://{url.strip()}"
    for _ in range(MAX_REDIRECTS + 1):
        try:
            async with http.get(url, _HEADERS, seconds + 1, vet) as response:
                if response.status in _REDIRECTS and "location" in response.headers:
                    url = urljoin(url, response.headers["location"])
                    continue
                media = Message()
                media["content-type"] = response.headers.get("content-type", "")
                if _BINARY.match(media.get_content_type()):
                    raise _not_text(url, media)
                body = await response.read(MAX_BYTES + 1)
        except (HttpError, ValueError) as error:
            raise ToolError(f"could not fetch {url}: {str(error).rstrip('.')}.") from None
        return await asyncio.to_thread(_result, url, response.status, media, body, encoding)
    raise ToolError(f"gave up after {MAX_REDIRECTS} redirects, at {url}.")


def _result(url: str, status: int, media: Message, body: bytes, encoding: str | None) -> ToolResult:
    is_html = media.get_content_type() in ("text/html", "application/xhtml+xml")
    text, escaped = decode(body[:MAX_BYTES], encoding or _declared(media, body, is_html))
    if "\0" in text[:8000]:
        raise _not_text(url, media)
    notes = [f"Only the first {MAX_BYTES:,} bytes were read."] if len(body) > MAX_BYTES else []
    notes += [UNDECODED] if escaped and not notes else []
    text = text.removeprefix("\ufeff")
    if is_html:
        text = _markdown(text, url, notes)
    failed = status >= 400
    if len(text) > (limit := _ERROR_CHARACTERS if failed else MAX_CHARACTERS):
        notes.append(f"Cut at {limit:,} of {len(text):,} characters.")
    heading = f"Error: HTTP {status} from {url}" if failed else f"Fetched {url}"
    shown = text[:limit].rstrip() or "(no text; the page may need JavaScript)"
    lines = [heading, "", shown, *(f"[{note}]" for note in notes)]
    return ToolResult.of("\n".join(lines), is_error=failed, meta={"url": url, "status": status})


def _declared(media: Message, body: bytes, is_html: bool) -> str | None:
    """The encoding that the page states, in the order of the HTML standard."""
    if body.startswith(codecs.BOM_UTF8):
        return None
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    meta = _META_CHARSET.search(body, 0, 4096) if is_html else None
    try:
        codec = codec_of(media.get_content_charset() or (meta[1].decode() if meta else None))
    except DshError:
        return None
    return _WIDER.get(codec, codec)


def _markdown(html: str, url: str, notes: list[str]) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        exclude_selectors=["svg"],
        extract_metadata=False,
        inline_data_media="alt_text_only",
        max_depth=512,
        # Some sites put the whole page in a form, and an index is often all navigation.
        preprocessing=PreprocessingOptions(remove_forms=False, remove_navigation=False),
    )
    converted = convert(html, options)
    notes += [warning.message for warning in converted.warnings[:1]]
    title = _TITLE.search(html)
    heading = f"Title: {' '.join(unescape(title[1]).split())}\n\n" if title else ""
    return heading + (converted.content or "")


def _not_text(url: str, media: Message) -> ToolError:
    kind = media["content-type"] or "binary"
    return ToolError(f"{url} is not text ({kind}). Download it with a command instead.")
