"""Contract for files. Every call acts for the workplace that the tool pipeline has bound."""

from ._files import Denied, FileError, FileSystem, Kind, Stat, inside
from ._text import UNDECODED, codec_of, decode

__all__ = [
    "UNDECODED",
    "Denied",
    "FileError",
    "FileSystem",
    "Kind",
    "Stat",
    "codec_of",
    "decode",
    "inside",
]
