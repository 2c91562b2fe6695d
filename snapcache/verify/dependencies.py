"""Reads from a tree which packages are installed."""

from __future__ import annotations

import stat

from snapcache.capture.tools.packages import installed_package
from snapcache.verify.result import Tree


def dependencies_in(tree: Tree) -> dict[str, str]:
    """Each package's version; several, where it is installed more than once."""
    versions: dict[str, set[str]] = {}
    for path, node in tree.items():
        if package := installed_package(path, node.content if stat.S_ISREG(node.mode) else None):
            name, version = package
            versions.setdefault(name, set()).add(version)
    return {name: " and ".join(sorted(each)) for name, each in sorted(versions.items())}
