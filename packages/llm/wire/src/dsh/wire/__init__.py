"""Wire dialects, each written once, and the provider that joins one to an address."""

from ._chat_request import ChatCodec
from ._codec import Codec, Decoder
from ._endpoint import Catalog, Endpoint, ModelConfig, Post

__all__ = ["Catalog", "ChatCodec", "Codec", "Decoder", "Endpoint", "ModelConfig", "Post"]
