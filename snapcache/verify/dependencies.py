"""Reads from a tree which packages are installed, as npm, pnpm, pip and uv lay them out."""

from __future__ import annotations

import json
import os
import re
import stat

from snapcache.verify.result import Tree

_NODE_MANIFEST = re.compile(rb"(?:^|/)node_modules/((?:@[^/]+/)?[^/.][^/]*)/package\.json$")
_PYTHON_METADATA = re.compile(rb"/site-packages/([^/-]+)-([^/]+)\.dist-info$")
_LARGEST_MANIFEST = 1 << 20


def dependencies_in(tree: Tree) -> dict[str, str]:
    """Each package's version; several, where it is installed more than once."""
    versions: dict[str, set[str]] = {}
    for path, node in tree.items():
        if found := _PYTHON_METADATA.search(path):
            versions.setdefault(os.fsdecode(found[1]), set()).add(os.fsdecode(found[2]))
        elif (found := _NODE_MANIFEST.search(path)) and stat.S_ISREG(node.mode):
            versions.setdefault(os.fsdecode(found[1]), set()).add(_version_in(node.content))
    return {name: " and ".join(sorted(each)) for name, each in sorted(versions.items())}


def _version_in(manifest: bytes) -> str:
    try:
        with open(manifest, "rb") as file:
            return str(json.loads(file.read(_LARGEST_MANIFEST))["version"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return "without a version"
