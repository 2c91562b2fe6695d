"""Reads the values to seek from the credential files on disk. A small miss loads this."""

from __future__ import annotations

import os

from snapcache.engine.secrets.credential_files import LARGEST, credentials_in, is_credential_file
from snapcache.engine.secrets.verdict import Source
from snapcache.paths import is_within, record_path
from snapcache_store.digest import READ_FLAGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator


def files_around(folder: bytes, workspace: bytes) -> list[bytes]:
    """The hidden credential files, such as `.env`, from a folder up to the workspace's top."""
    folders = [folder if is_within(folder, workspace) else workspace]
    while len(folders[-1]) > len(workspace):
        folders.append(os.path.dirname(folders[-1]))
    paths = []
    for each in folders:
        try:
            names = sorted(name for name in os.listdir(each) if name[:1] == b".")
        except OSError:
            continue
        paths += [record_path(os.path.join(each, name), workspace) for name in names]
    return list(filter(is_credential_file, paths))


def values_in(paths: Iterable[bytes], workspace: bytes) -> Iterator[tuple[bytes, Source]]:
    """`paths` are as records name them. Links are followed."""
    for path in paths:
        whole = os.path.join(workspace, path)
        # `.env` may be a virtualenv, or a password manager's pipe, which opening would wake.
        if not os.path.isfile(whole):
            continue
        try:
            with open(os.open(whole, READ_FLAGS), "rb") as file:
                data = file.read(LARGEST + 1) or b""
        except OSError:
            continue
        for name, text in credentials_in(path, data) if len(data) <= LARGEST else ():
            yield text, Source(name, path)
