"""Makes an image one that every provider takes. One that is refused would fail each later step."""

import io
import warnings
import zlib

from PIL import Image, ImageOps

from dsh.core import DshError

FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
MAX_EDGE = 2000  # pixels
MAX_SENT = 3_700_000  # bytes: under 5 MB as base64
MAX_PIXELS = 80_000_000


def fitted(data: bytes, name: str) -> tuple[bytes, str]:
    """The bytes to send, and their media type. An image within the limits is not changed."""
    data = _without_bad_notes(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture.load()
    except Image.UnidentifiedImageError:
        raise DshError(f"{name} is not a PNG, JPEG, GIF or WebP image.") from None
    except Image.DecompressionBombError:
        raise DshError(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise DshError(f"{name} is damaged ({error}). Save it again.") from None
    kind, still = picture.format or "", not getattr(picture, "is_animated", False)
    if kind in FORMATS and still and max(picture.size) <= MAX_EDGE and len(data) <= MAX_SENT:
        return data, f"image/{kind.lower()}"
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    upright.thumbnail((MAX_EDGE, MAX_EDGE))
    if kind in ("PNG", "GIF") and len(data := _saved(upright, "PNG")) <= MAX_SENT:
        return data, "image/png"
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return _saved(flat.convert("RGB"), "JPEG"), "image/jpeg"


def _without_bad_notes(data: bytes) -> bytes:
    """Viewers skip a PNG's optional chunk if its checksum is wrong; Pillow refuses the image."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, at = bytearray(data[:8]), 8
    while at < len(data) and data[at + 4 : at + 8] != b"IDAT" and data[at + 4 : at + 8].isalpha():
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        if chunk[4:5].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
        at += len(chunk)
    return bytes(kept) + data[at:]


def _saved(picture: Image.Image, kind: str) -> bytes:
    picture.save(file := io.BytesIO(), kind, quality=85)
    return file.getvalue()
