"""What servers call things and send, as the model gets it."""

import base64
import re
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from dsh.attachments import Attachments
from dsh.core import Context, DshError
from dsh.llm import Part, Text

if TYPE_CHECKING:
    from mcp_types import BlobResourceContents, ContentBlock, TextResourceContents

    Block = ContentBlock | BlobResourceContents | TextResourceContents


def public_name(server: str, name: str) -> str:
    """Within 64 plain characters. A name that had to change ends in a hash, to stay its own."""
    whole = f"mcp__{server}__{name}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= 64 and "__" not in f"{server}_":
        return whole
    return f"{plain[:55]}_{zlib.crc32(ascii((server, name)).encode()):08x}"


def parts_of(ctx: Context, blocks: "Iterable[Block]") -> list[Part]:
    return [_part(ctx, it) for it in blocks]


def _part(ctx: Context, block: "Block") -> Part:
    import mcp_types as types

    match block:
        case types.TextContent() | types.TextResourceContents():
            return Text(block.text)
        case types.EmbeddedResource():
            return _part(ctx, block.resource)
        case types.ResourceLink():
            return Text(f"Resource {block.uri}: {block.description or block.name}")
        case types.BlobResourceContents():
            return _binary(ctx, block.blob, block.mime_type or "")
        case _:
            return _binary(ctx, block.data, block.mime_type)


def _binary(ctx: Context, encoded: str, media_type: str) -> Part:
    try:
        data = base64.b64decode(encoded)
        if re.match(r"text/|.*[/+](json|xml)\b", media_type):
            return Text(data.decode(errors="backslashreplace"))
        if media_type.startswith("image/"):
            return ctx.require(Attachments).store(data)
    except (DshError, ValueError) as error:
        return Text(f"[Left out: {media_type} that cannot be read: {error}]")
    return Text(f"[Left out: {len(data):,} bytes of {media_type or 'binary data'}.]")
