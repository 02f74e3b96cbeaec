import pytest

from dsh.core import Row, Spec, Tree


@pytest.fixture
async def tree():
    tree = Tree()
    yield tree
    await tree.close()


@pytest.fixture
def specs():
    """Specs for plugins, each under its function's name unless it comes as a Row."""

    def make(*items):
        rows = [it if isinstance(it, Row) else Row(it.name, it) for it in items]
        return [Spec(row, row.name) for row in rows]

    return make


@pytest.fixture
def mount(tree, specs):
    async def apply(*items, **options):
        return await tree.apply(specs(*items), **options)

    return apply


@pytest.fixture
def states(tree):
    return lambda: {name: it.state for name, it in tree.mounts.items()}
