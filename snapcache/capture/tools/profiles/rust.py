"""cargo and rustc."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.capture.tools.profile import ALWAYS, Cache, Profile


def _searched_folders(argv: Sequence[bytes]) -> list[bytes]:
    """rustc checks the crates there by their hashes, and its siblings write there all the time."""
    return [word.partition(b"=")[2] for word in argv if word.startswith(b"dependency=")]


def _is_output(argv: Sequence[bytes], path: bytes) -> bool:
    """It only asks whether these are writable. cargo names their folder in full."""
    folders = (word for index, word in enumerate(argv[1:]) if argv[index] == b"--out-dir")
    return path.endswith((b".d", b".rmeta", b".rlib")) and path.rpartition(b"/")[0] in folders


_BOOKKEEPING = Cache(
    ("$CARGO_HOME", "~/.cargo"),
    (".global-cache", ".global-cache-journal", ".package-cache", ".package-cache-mutate"),
    "cargo cargo-clippy rustup",
)

PROFILES = (
    Profile("cargo", caches=(_BOOKKEEPING,), builds=ALWAYS, is_no_subtask=ALWAYS),
    Profile("rustc", is_known=ALWAYS, searched_folders=_searched_folders, is_output=_is_output),
)
