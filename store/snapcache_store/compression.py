"""zstd, loaded on first use. Contexts are per thread: a shared one crashes."""

from __future__ import annotations

import _thread

from snapcache_store.errors import DamagedError

_LEVEL = 3
_contexts = _thread._local()


def compress(data: bytes | memoryview) -> bytes:
    if not hasattr(_contexts, "compressor"):
        import zstandard

        _contexts.compressor = zstandard.ZstdCompressor(level=_LEVEL)
    frame: bytes = _contexts.compressor.compress(data)
    return frame


def decompress(frame: bytes, size: int) -> bytes:
    """Expand a frame to exactly `size` bytes, and never allocate more."""
    import zstandard

    if not hasattr(_contexts, "decompressor"):
        _contexts.decompressor = zstandard.ZstdDecompressor()
    try:
        if zstandard.frame_content_size(frame) != size:
            raise DamagedError("a compressed blob states the wrong size")
        data: bytes = _contexts.decompressor.decompress(frame)
    except zstandard.ZstdError as error:
        raise DamagedError(f"a compressed blob can't be read ({error})") from error
    return data
