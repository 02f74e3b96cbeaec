"""Chat Completions: from a request to its body."""

from collections.abc import Callable, Sequence
from itertools import groupby

from dsh.llm import (
    AssistantMessage,
    Body,
    Call,
    Image,
    Json,
    Message,
    Part,
    Request,
    Sink,
    Text,
    ToolMessage,
    ToolSchema,
)

from ._chat_stream import ChatDecoder
from ._codec import Decoder, Images, Transcript, image_stand_in, image_url, portable_id


class ChatCodec:
    path = "/chat/completions"

    def __init__(
        self,
        parameters: Callable[[Request], Json],
        images: Images,
        *,
        always_reasoning: bool = False,
        unsigned_call: Json | None = None,
    ) -> None:
        """`parameters` adds the server's own fields.

        With `always_reasoning`, each assistant message carries `reasoning_content`, even if empty.
        `unsigned_call` is added to a call that has no signature from this provider.
        """
        self._parameters = parameters
        self._images = images
        self._always_reasoning = always_reasoning
        self._unsigned_call = unsigned_call or {}

    def encode(self, request: Request) -> Body:
        provider, model = request.choice.provider, request.choice.model
        transcript = Transcript.of(request, (self, provider, model))
        transcript.extend(request.messages, lambda new: self._messages(new, provider, model))
        fields = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        system = {"role": "system", "content": request.system} if request.system else None
        fields |= self._parameters(request)
        return transcript.body(fields, request.tools, _tool, "messages", system)

    def decoder(self, request: Request, sink: Sink) -> Decoder:
        return ChatDecoder(sink)

    def _messages(self, messages: Sequence[Message], provider: str, model: str) -> list[Json]:
        encoded: list[Json] = []
        for _, group in groupby(messages, type):
            # A tool message holds only text, and nothing may come between a reply's results.
            shown: list[Part] = []
            for message in group:
                if isinstance(message, AssistantMessage):
                    encoded.append(self._assistant(message, message.provider == provider))
                elif isinstance(message, ToolMessage):
                    shown += (part for part in message.content if isinstance(part, Image))
                    text = message.text or "(no text)"
                    encoded.append(
                        {"role": "tool", "tool_call_id": _id(message.call_id), "content": text}
                    )
                else:
                    encoded.append(self._user(message.content, model))
            if shown:
                encoded.append(self._user([Text("Images from the results above:"), *shown], model))
        return encoded

    def _user(self, content: Sequence[Part], model: str) -> Json:
        parts: list[Json] = []
        for part in content:
            if isinstance(part, Text):
                parts.append({"type": "text", "text": part.text})
            elif url := image_url(part, self._images(model)):
                parts.append({"type": "image_url", "image_url": {"url": url}})
            else:
                parts.append({"type": "text", "text": image_stand_in(part)})
        plain = all("text" in part for part in parts)
        return {"role": "user", "content": "\n".join(p["text"] for p in parts) if plain else parts}

    def _assistant(self, message: AssistantMessage, own: bool) -> Json:
        encoded: Json = {"role": "assistant", "content": message.text}
        opaque = (message.opaque or {}) if own else {}
        field = opaque.get("reasoning_field", "reasoning_content")
        if self._always_reasoning:
            encoded["reasoning_content"] = message.reasoning
        elif own and message.reasoning:
            encoded[field] = message.reasoning
        if calls := message.calls:
            encoded["tool_calls"] = [_call(call, own) for call in calls]
            if "extra_content" not in encoded["tool_calls"][0]:  # only a reply's first is signed
                encoded["tool_calls"][0] |= self._unsigned_call
        if details := opaque.get("reasoning_details"):
            encoded["reasoning_details"] = details
        return encoded


def _id(call_id: str) -> str:
    return call_id if len(call_id) <= 40 else portable_id(call_id)  # OpenAI's limit


def _call(call: Call, own: bool) -> Json:
    function = {"name": call.name, "arguments": call.valid_arguments}
    encoded = {"id": _id(call.id), "type": "function", "function": function}
    signature = own and call.opaque and call.opaque.get("extra_content")
    return encoded | {"extra_content": signature} if signature else encoded


def _tool(tool: ToolSchema) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
