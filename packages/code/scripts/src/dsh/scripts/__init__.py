"""Contract for scripts: Python from a model, which reaches nothing but the functions it is given.

A tool calls `run_script`. `InnerCalls` makes other tools into functions for it.
"""

from ._calls import InnerCalled, InnerCalls, InnerReturned, python_name
from ._run import Function, ScriptError, ScriptRunner, run_script

__all__ = [
    "Function",
    "InnerCalled",
    "InnerCalls",
    "InnerReturned",
    "ScriptError",
    "ScriptRunner",
    "python_name",
    "run_script",
]
