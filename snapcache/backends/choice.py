"""Opens a backend by name."""

from __future__ import annotations

from snapcache.backends.contract import Backend

NAMES = ("native", "overlay", "copy")


def open_backend(
    name: str,
    workspace: bytes,
    scratch_parents: tuple[bytes, ...],
    *,
    in_ram: bool,
    in_fork: bool = False,
    may_trace: bool = True,
    home: bytes = b"",
) -> Backend:
    if name == "overlay":
        from snapcache.backends.overlay.backend import Overlay

        return Overlay(
            workspace,
            scratch_parents,
            in_ram=in_ram,
            mend_renames=may_trace,
            home=home,
            volatile=True,
        )
    if name == "copy":
        from snapcache.backends.copy.backend import Copy

        return Copy(workspace, scratch_parents, home=home)
    from snapcache.backends.native import Native

    return Native(workspace, ends_leftovers=in_fork, mend_renames=in_fork and may_trace)
