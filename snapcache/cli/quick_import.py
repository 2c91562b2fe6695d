"""Loads our own modules from their bytecode, with less ceremony than importlib.

A hit loads fifty small modules, and this spares it a tenth of its time. Anything unusual, such as
missing or outdated bytecode, is left to importlib.
"""

from __future__ import annotations

import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_PACKAGES = ("snapcache.", "snapcache_store.")
_LARGEST_BYTECODE = 1 << 16


def install() -> None:
    if not sys.flags.optimize and sys.pycache_prefix is None:
        sys.meta_path.insert(0, _BytecodeLoader())


class _BytecodeLoader:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not path or not name.startswith(_PACKAGES):
            return None
        leaf = name.rpartition(".")[2]
        source = f"{path[0]}/{leaf}.py"
        try:
            status = os.stat(source)
            cached = f"{path[0]}/__pycache__/{leaf}.{sys.implementation.cache_tag}.pyc"
            descriptor = os.open(cached, os.O_RDONLY)
            try:
                data = os.read(descriptor, _LARGEST_BYTECODE)
            finally:
                os.close(descriptor)
        except OSError:
            return None
        # PEP 552: no flags, then the source's mtime and size.
        stamp = (int(status.st_mtime) & 0xFFFFFFFF) << 32 | status.st_size << 64
        if (
            data[:16] != MAGIC_NUMBER + stamp.to_bytes(12, "little")
            or len(data) == _LARGEST_BYTECODE
        ):
            return None
        code = marshal.loads(data[16:])
        return ModuleSpec(name, self, origin=source, loader_state=code)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__file__ = module.__spec__.origin
        exec(module.__spec__.loader_state, vars(module))
