"""The style sheets and modules that plugins have added."""

from pathlib import Path
from urllib.parse import quote

from aiohttp import web as http

from dsh.web import Markup, Web

OWN = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Assets:
    def __init__(self, web: Web) -> None:
        self._web = web
        self._listed: tuple[int, list[str]] = (-1, [])

    def urls(self) -> list[str]:
        """What a page loads: each folder's style sheets, and its `main.js`. Ours come first."""
        if self._listed[0] != self._web.epoch:
            folders = sorted(self._web.asset_folders.items(), key=lambda it: it[1] != OWN)
            urls = [
                f"/static/{quote(row, safe='')}/{quote(file.name)}?v={file.stat().st_mtime_ns}"
                for row, folder in folders
                for file in sorted(folder.iterdir())
                if file.suffix == ".css" or (file.name == "main.js" and folder != OWN)
            ]
            self._listed = (self._web.epoch, urls)
        return self._listed[1]

    def links(self) -> Markup:
        """For the head of the page. Our modules load side by side, not import by import."""
        sheets = [("stylesheet", url) for url in self.urls() if ".css?" in url]
        modules = [("modulepreload", f"/static/_/{it.name}") for it in sorted(OWN.glob("*.js"))]
        return Markup().join(
            Markup('<link rel="{}" href="{}">').format(*it) for it in sheets + modules
        )

    async def serve(self, request: http.Request) -> http.StreamResponse:
        row, name = request.match_info["row"], request.match_info["file"]
        folder = OWN if row == "_" else self._web.asset_folders.get(row)
        # Chosen from the folder's listing, so no spelling of a name leads out of it.
        for file in folder.iterdir() if folder else ():
            if file.name == name and file.suffix in _TYPES:
                headers = {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"}
                return http.Response(body=file.read_bytes(), headers=headers)
        raise http.HTTPNotFound
