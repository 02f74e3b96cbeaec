"""OpenAI Responses: from a request to its body. The server stores nothing: all goes each time."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

from dsh.llm import (
    AssistantMessage,
    Body,
    Call,
    Json,
    Message,
    ModelChoice,
    Part,
    Reasoning,
    Request,
    Sink,
    Text,
    ToolMessage,
    ToolSchema,
)

from ._codec import Decoder, Images, Transcript, image_stand_in, image_url, portable_id
from ._responses_stream import ResponsesDecoder


class ResponsesCodec:
    path = "/responses"

    def __init__(self, effort: Callable[[ModelChoice], str | None], images: Images) -> None:
        """`effort` gives the server's word for it. `images` is None for a model that is blind."""
        self._effort = effort
        self._images = images

    def encode(self, request: Request) -> Body:
        choice = request.choice
        transcript = Transcript.of(request, (self, choice.provider, choice.model))
        transcript.extend(request.messages, lambda new: list(self._items(new, choice)))
        fields: Json = {
            "model": choice.model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": _cache_key(request),
        }
        if request.system:
            fields["instructions"] = request.system
        if choice.max_tokens:
            fields["max_output_tokens"] = max(choice.max_tokens, 16)
        if effort := self._effort(choice):
            fields["reasoning"] = {"effort": effort}
        return transcript.body(fields, request.tools, _tool, "input")

    def decoder(self, request: Request, sink: Sink) -> Decoder:
        return ResponsesDecoder(sink)

    def _items(self, messages: Sequence[Message], choice: ModelChoice) -> Iterator[Json]:
        for message in messages:
            if isinstance(message, AssistantMessage):
                own = (message.provider, message.model) == (choice.provider, choice.model)
                yield from _reply(message, own)
            elif isinstance(message, ToolMessage):
                plain = all(isinstance(part, Text) for part in message.content)
                output = message.text if plain else self._parts(message.content, choice.model)
                call_id = portable_id(message.call_id)
                yield {"type": "function_call_output", "call_id": call_id, "output": output}
            else:
                content = self._parts(message.content, choice.model)
                yield {"type": "message", "role": "user", "content": content}

    def _parts(self, content: Sequence[Part], model: str) -> list[Json]:
        parts: list[Json] = []
        for part in content:
            if isinstance(part, Text):
                parts.append({"type": "input_text", "text": part.text})
            elif url := image_url(part, self._images(model)):
                parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
            else:
                parts.append({"type": "input_text", "text": image_stand_in(part)})
        return parts


def _reply(message: AssistantMessage, own: bool) -> list[Json]:
    """A model's own items go back with their ids, which tie its reasoning to what followed."""
    heads: Iterator[Json] = iter((message.opaque or {}).get("messages", ()) if own else ())
    items: list[Json] = []
    for block in message.content:
        if isinstance(block, Reasoning):
            if own and (item := (block.opaque or {}).get("item")):
                items.append(item)
        elif isinstance(block, Call):
            item_id = (block.opaque or {}).get("item_id") if own else None
            call = {"type": "function_call", "call_id": portable_id(block.id), "name": block.name}
            items.append(call | {"arguments": block.valid_arguments})
            items[-1] |= {"id": item_id} if item_id else {}
        elif head := next(heads, None):
            part: Json = {"type": "output_text", "text": block.text, "annotations": []}
            said = {"type": "message", "role": "assistant", "status": "completed"}
            items.append(said | {"content": [part], **head})
        else:
            items.append({"type": "message", "role": "assistant", "content": block.text})
    while items and items[-1]["type"] == "reasoning":  # one that nothing follows is refused
        items.pop()
    return items


def _cache_key(request: Request) -> str:
    """The same for requests that start alike, such as a fork's. It identifies nobody."""
    opening = request.messages[0].text[:2000] if request.messages else ""
    return hashlib.sha256(f"{request.system[:2000]}{opening}".encode()).hexdigest()[:32]


def _tool(tool: ToolSchema) -> Json:
    described = {"name": tool.name, "description": tool.description}
    return {"type": "function", **described, "parameters": tool.parameters, "strict": False}
