"""How npm, pnpm, pip and uv name a monorepo's packages, and lay out those that they install."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

MONOREPO_FILES = (b"package.json", b"pnpm-workspace.yaml")

_NODE_MANIFEST = re.compile(rb"(?:^|/)node_modules/((?:@[^/]+/)?[^/.][^/]*)/package\.json$")
_PYTHON_METADATA = re.compile(rb"/site-packages/([^/-]+)-([^/]+)\.dist-info$")
_LARGEST_MANIFEST = 1 << 20


def workspace_words(name: bytes, text: bytes) -> list[bytes]:
    """The words in one of MONOREPO_FILES that may name its packages."""
    if name == b"package.json":
        text = b" ".join(re.findall(rb'"workspaces"[^[]*\[([^]]*)', text))
    return re.split(rb"""[\s"',]+""", text)


def installed_package(path: bytes, file: bytes | None) -> tuple[str, str] | None:
    """The name and version that a path stands for. If it is a plain file, `file` is its place."""
    if found := _PYTHON_METADATA.search(path):
        return os.fsdecode(found[1]), os.fsdecode(found[2])
    if file is not None and (found := _NODE_MANIFEST.search(path)):
        return os.fsdecode(found[1]), _version_in(file)
    return None


def _version_in(manifest: bytes) -> str:
    import json

    try:
        with open(manifest, "rb") as file:
            return str(json.loads(file.read(_LARGEST_MANIFEST))["version"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return "without a version"


def with_new_hashes(record: bytes, folder: bytes, contents: Mapping[bytes, bytes]) -> bytes:
    """A wheel's RECORD, for files with these contents. Its paths start from `folder`."""
    from base64 import urlsafe_b64encode
    from hashlib import sha256

    def renew(row: re.Match[bytes]) -> bytes:
        if (content := contents.get(os.path.normpath(os.path.join(folder, row[1])))) is None:
            return row[0]
        digest = urlsafe_b64encode(sha256(content).digest()).rstrip(b"=")
        return b"%s,sha256=%s,%d" % (row[1], digest, len(content))

    return re.sub(rb"(?m)^([^,\n]+),sha256=[\w-]+,\d+", renew, record)
