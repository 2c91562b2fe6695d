"""zstd, loaded on first use. Contexts are per thread: a shared one crashes."""

from __future__ import annotations

import _thread
import sys

from snapcache_store.errors import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEVEL = 3
_contexts = _thread._local()
_loading = _thread.allocate_lock()
_loaded: list[Any] = []


def compress(data: bytes | memoryview) -> bytes:
    if not hasattr(_contexts, "compressor"):
        _contexts.compressor = _library().ZstdCompressor(level=_LEVEL)
    frame: bytes = _contexts.compressor.compress(data)
    return frame


def compress_all(texts: list[bytes]) -> list[bytes]:
    """On all cores. None may be empty."""
    frames = _library().ZstdCompressor(level=_LEVEL).multi_compress_to_buffer(texts, threads=-1)
    return [frames[number].tobytes() for number in range(len(texts))]


def decompress(frame: bytes, size: int) -> bytes:
    """Expand a frame to exactly `size` bytes, and never allocate more."""
    zstandard = _library()
    if not hasattr(_contexts, "decompressor"):
        _contexts.decompressor = zstandard.ZstdDecompressor()
    try:
        if zstandard.frame_content_size(frame) != size:
            raise DamagedError("a compressed blob states the wrong size")
        data: bytes = _contexts.decompressor.decompress(frame)
    except zstandard.ZstdError as error:
        raise DamagedError(f"a compressed blob can't be read ({error})") from error
    return data


def _library() -> Any:
    with _loading:
        if not _loaded:
            _loaded.append(_extension_alone() or __import__("zstandard"))
    return _loaded[0]


def _extension_alone() -> Any:
    """The package takes twenty times as long to import as the extension that does the work."""
    if "zstandard" in sys.modules:
        return None
    try:
        # What importlib.machinery exports; that would import much more.
        from _frozen_importlib_external import PathFinder

        package: Any = PathFinder.find_spec("zstandard")
        spec: Any = PathFinder.find_spec("zstandard.backend_c", package.submodule_search_locations)
        extension = spec.loader.create_module(spec)
        spec.loader.exec_module(extension)
    except (ImportError, AttributeError):
        return None
    return extension
