"""Images are stored once, by content. Messages and the log hold only references."""

import hashlib

from dsh.core import DshError, Home, plugin, service, write_whole
from dsh.llm import Image

MAX_BYTES = 20 * 1024**2


@service("attachments")
class Attachments:
    def __init__(self, home: Home) -> None:
        self._home = home

    def store(self, data: bytes, name: str = "") -> Image:
        """Raises DshError unless it is a whole image. A large one is scaled down."""
        from ._pictures import fitted

        if len(data) > MAX_BYTES:
            raise DshError(f"{name or 'the image'} is over {MAX_BYTES >> 20} MiB. Scale it down.")
        data, media_type = fitted(data, name or "the file")
        image = Image(hashlib.sha256(data).hexdigest(), media_type, name)
        folder = self._home.folder("images")
        if not (folder / image.digest).exists():
            write_whole(folder / image.digest, data)
        return image

    def load(self, image: Image) -> bytes | None:
        """None if it is no longer in the store."""
        path = self._home.path / "images" / image.digest
        return path.read_bytes() if image.digest.isalnum() and path.is_file() else None


@plugin
def attachments(home: Home) -> Attachments:
    """Keeps the images of all sessions in `$DSH_HOME/images`."""
    return Attachments(home)
