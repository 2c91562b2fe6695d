"""What a guest left different in its writable grants."""

from __future__ import annotations

from snapcache.wasm.errors import OutputLimitExceededError
from snapcache.wasm.grants import FOLDER, LINK, REMOVED, Change
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.nodes import Folder, join

# With the path of the grant before it, this still fits the kernel's 4,096 bytes.
_MAX_PATH = 2048


def collect_changes(files: FileSystem) -> dict[bytes, list[Change]]:
    return {top.volume.guest: _changes_below(top) for top in files.tops if top.volume.writable}


def _changes_below(top: Folder) -> list[Change]:
    made: dict[bytes, Change] = {}
    pending = [(b"", top)]
    while pending:
        prefix, folder = pending.pop()
        for name, node in folder.children.items():
            if node.volume is not top.volume:
                continue
            path = join(prefix, name)
            if node.origin is None:
                if len(path) > _MAX_PATH:
                    raise OutputLimitExceededError(
                        _MAX_PATH, f"the guest made a path of more than {_MAX_PATH:,} bytes"
                    )
                content = bytes(node.data) if node.kind == LINK else node.data
                made[path] = Change(path, node.kind, content, node.mode)
            if isinstance(node, Folder):
                pending.append((path, node))
    removals = [
        Change(path, REMOVED)
        for path, kind in sorted(top.volume.removed.items(), reverse=True)
        if not (path in made and made[path].kind == kind == FOLDER)
    ]
    return removals + [made[path] for path in sorted(made)]
