"""Loads our own modules from their bytecode, with less ceremony than importlib.

A hit loads sixty small modules. Without this it takes 2.3 times a bare Python, and with it 1.8;
the limit is 2. That is worth the use of CPython's private interfaces. The modules that it loads
import through it in turn, and no others do. Anything unusual is left to importlib: missing or
outdated bytecode, -O, -X importtime, and a process with threads, which would need its locks.
"""

import _collections_abc
import _imp
import _thread
import builtins
import gc
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType
    from typing import Any

_OURS = ("snapcache.", "snapcache_store.")
_EXTENSIONS = ("blake3.blake3", "lmdb.cpython")
# Bytecode is at most this many times its source. A buffer that is far too large costs page faults.
_GROWTH = 3
_ENDING = f"{sys.implementation.cache_tag}.pyc"
_IS_UNUSUAL = sys.flags.optimize or sys.pycache_prefix or "importtime" in sys._xoptions
# The compiler has dealt with the first. The second only passes on what `os` has loaded already.
_STAND_INS = {"__future__": type(sys)("__future__"), "collections.abc": _collections_abc}
vars(_STAND_INS["__future__"])["annotations"] = None
_plain_import = builtins.__import__


def load(name: str) -> "Any":
    """The module of that full name."""
    return _import(name, fromlist=("__name__",))


def start() -> None:
    """The command line. A hit makes little garbage and lives for milliseconds."""
    gc.disable()
    for name in _EXTENSIONS if not _IS_UNUSUAL else ():
        _load_extension(name)
    load("snapcache.cli.entry").main()


def _load_extension(name: str) -> None:
    """If it is installed beside us. Its package then finds it without a search of its folder."""
    path = f"{__file__.rsplit('/', 2)[0]}/{name.replace('.', '/')}{_imp.extension_suffixes()[0]}"
    if name in sys.modules or not os.access(path, os.F_OK):
        return
    package_name, _, leaf = name.partition(".")
    folder = path.rpartition("/")[0]
    source = f"{folder}/__init__.py"
    if code := _current_code(source, f"{folder}/__pycache__/__init__.{_ENDING}"):
        extension = sys.modules[name] = _imp.create_dynamic(ModuleSpec(name, None, origin=path))
        _imp.exec_dynamic(extension)
        _execute(package_name, source, code, [folder], {leaf: extension})


def _import(
    name: str,
    scope: "Any" = None,
    local_scope: "Any" = None,
    fromlist: "Sequence[str] | None" = (),
    level: int = 0,
) -> "Any":
    module = None if level else _STAND_INS.get(name) or sys.modules.get(name) or _load_ours(name)
    if module is not None and fromlist and not _thread._count():
        names = vars(module)
        for wanted in fromlist:
            if wanted not in names and not ("__path__" in names and _load_ours(f"{name}.{wanted}")):
                break
        else:
            return module
    return _plain_import(name, scope, local_scope, fromlist or (), level)


_BUILTINS = {**vars(builtins), "__import__": _import}


def _load_ours(name: str, *, is_folder: bool = False) -> "Any":
    """None if it is not ours to load."""
    if not name.startswith(_OURS) or name in sys.modules or _thread._count() or _IS_UNUSUAL:
        return None
    package_name, _, leaf = name.rpartition(".")
    package = (
        sys.modules.get(package_name)
        or _load_ours(package_name, is_folder=True)
        or load(package_name)
    )
    if name in sys.modules:
        return None  # its package has just imported it
    for place in getattr(package, "__path__", ())[:1]:
        source, folder = f"{place}/{leaf}.py", f"{place}/{leaf}"
        if code := not is_folder and _current_code(source, f"{place}/__pycache__/{leaf}.{_ENDING}"):
            module = _execute(name, source, code, None)
        elif os.access(source := f"{folder}/__init__.py", os.F_OK):
            module = _execute(name, source, None, [folder])  # it holds only a docstring
        else:
            break
        setattr(package, leaf, module)
        return module
    return None


def _current_code(source: str, cached: str) -> "CodeType | None":
    try:
        status = os.stat(source)
        descriptor = os.open(cached, os.O_RDONLY)
        try:
            data = os.read(descriptor, room := status.st_size * _GROWTH + 1024)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    # PEP 552: no flags, then the source's mtime and size.
    stamp = (int(status.st_mtime) & 0xFFFFFFFF) << 32 | status.st_size << 64
    if data[:16] != MAGIC_NUMBER + stamp.to_bytes(12, "little") or len(data) == room:
        return None
    code: CodeType = marshal.loads(data[16:])
    return code


def _execute(
    name: str,
    source: str,
    code: "CodeType | None",
    path: "list[str] | None",
    children: "dict[str, Any] | None" = None,
) -> "Any":
    module = sys.modules[name] = type(sys)(name)
    spec = ModuleSpec(name, SourceFileLoader(name, source), origin=source)
    names = vars(module)
    names.update(children or ())
    names.update(__spec__=spec, __loader__=spec.loader, __file__=source, __builtins__=_BUILTINS)
    if path:
        names["__path__"] = spec.submodule_search_locations = path
    names["__package__"] = spec.parent
    try:
        if code:
            exec(code, names)
    except BaseException:
        del sys.modules[name]
        raise
    return module
