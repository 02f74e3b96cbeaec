from dsh.core import Context, plugin
from dsh.fs import FileSystem
from dsh.tools import Tools


@plugin
def wordcount(ctx: Context, tools: Tools, fs: FileSystem) -> None:
    @tools.register(ctx, read_only=True)
    async def count_words(file_path: str) -> str:
        """Count the words in a file."""
        return str(len((await fs.read_text(file_path)).split()))
