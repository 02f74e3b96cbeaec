import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = sorted(
    ".".join(file.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
    for pattern in ("core/src", "packages/*/*/src", "distributions/*/src")
    for source in ROOT.glob(pattern)
    for file in source.rglob("*.py")
    if b"    >>> " in file.read_bytes()
)


@pytest.mark.parametrize("module", MODULES)
def test_examples_in_docstrings(module):
    assert doctest.testmod(importlib.import_module(module)).failed == 0
