"""What a guest left different in its writable grants."""

from __future__ import annotations

from collections.abc import Iterator

from snapcache.wasm.errors import OutputLimitExceededError
from snapcache.wasm.grants import FILE, FOLDER, LINK, REMOVED, Change
from snapcache.wasm.wasi.clock import Clock
from snapcache.wasm.wasi.filesystem import FileSystem
from snapcache.wasm.wasi.nodes import Folder, Node, join

# With the path of the grant before it, this still fits the kernel's 4,096 bytes.
_MAX_PATH = 2048


def collect_changes(files: FileSystem) -> dict[bytes, list[Change]]:
    tops = [top for top in files.tops if top.volume.writable]
    return {top.volume.guest: _changes_below(top, files.clock) for top in tops}


def _changes_below(top: Folder, clock: Clock) -> list[Change]:
    removed = top.volume.removed
    made: dict[bytes, Change] = {}
    nodes = dict(_made_below(top, clock))
    as_found = {path for path, node in nodes.items() if node.kept_from == path} - removed.keys()
    # What has only got another name stays as it is, and the others are linked to it.
    first_names = {nodes[path]: path for path in as_found if not nodes[path].was_dated}
    for path in sorted(nodes.keys() - first_names.values()):
        node = nodes[path]
        first = first_names.setdefault(node, path) if node.kind == FILE else path
        made[path] = Change(
            path,
            node.kind,
            bytes(node.data) if node.kind == LINK else node.data,
            node.mode,
            mtime_ns=None if clock.has_shown(node.modified_ns) else node.modified_ns,
            linked_to=None if first == path else first,
            is_as_found=path in as_found,
        )
    removals = [
        Change(path, REMOVED)
        for path, kind in sorted(removed.items(), reverse=True)
        if not (path in made and made[path].kind == kind == FOLDER)
    ]
    return removals + list(made.values())


def _made_below(top: Folder, clock: Clock) -> Iterator[tuple[bytes, Node]]:
    """A folder that was there already counts only if it was given a time."""
    pending: list[tuple[bytes, Node]] = [(b"", top)]
    while pending:
        path, node = pending.pop()
        if (node.origin is None and node is not top) or not clock.has_shown(node.modified_ns):
            if len(path) > _MAX_PATH:
                raise OutputLimitExceededError(
                    _MAX_PATH, f"the guest made a path of more than {_MAX_PATH:,} bytes"
                )
            yield path, node
        if isinstance(node, Folder):
            children = node.children.items()
            pending += [
                (join(path, name), one) for name, one in children if one.volume is top.volume
            ]
