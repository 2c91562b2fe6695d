"""Starts the agent on a machine that has only Python. Its code is the first line of its stdin."""

from __future__ import annotations

import base64
import zlib
from functools import cache
from importlib import resources

# Each after those that it imports.
_MODULES = "wire lines host home worker files objects scanner trees pump tunnels commands hub"
# Any login shell takes this in single quotes. Nothing may follow the line until the agent greets.
_READER = (
    "import sys,zlib,binascii;exec(zlib.decompress(binascii.a2b_base64(sys.stdin.readline())))"
)
_LOADER = """
if sys.version_info < (3, 7):
    sys.exit("its Python is %d.%d, and 3.7 or later is needed" % sys.version_info[:2])
sys.modules["agent"] = type(sys)("agent")
for name, source in {sources!r}:
    module = sys.modules["agent." + name] = type(sys)("agent." + name)
    module.__package__ = "agent"
    exec(compile(source, "agent/" + name + ".py", "exec"), vars(module))
module.main({is_text})
"""


def agent_argv(python: str) -> list[str]:
    return [python, "-I", "-S", "-c", _READER]


@cache
def agent_code(*, is_text: bool) -> bytes:
    """With `is_text`, the agent reads and writes the lines of `lines.py`."""
    folder = resources.files(__package__) / "agent"
    sources = [(name, (folder / f"{name}.py").read_text("utf-8")) for name in _MODULES.split()]
    program = _LOADER.format(sources=sources, is_text=is_text)
    return base64.b64encode(zlib.compress(program.encode())) + b"\n"
