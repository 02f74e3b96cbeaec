"""JSON-RPC 2.0 over byte streams. Either end may ask; a bad frame never ends the connection."""

from ._frames import MAX_FRAME, Frames, HeaderFrames, LineFrames, Oversized, Reader
from ._peer import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, Closed, Peer, RpcError
from ._stdio import claim_stdio

__all__ = [
    "INTERNAL_ERROR",
    "INVALID_PARAMS",
    "MAX_FRAME",
    "METHOD_NOT_FOUND",
    "Closed",
    "Frames",
    "HeaderFrames",
    "LineFrames",
    "Oversized",
    "Peer",
    "Reader",
    "RpcError",
    "claim_stdio",
]
