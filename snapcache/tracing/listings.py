"""A folder's entries, each as one letter for its kind and then its name."""

import os


def may_search(folder: bytes, mode: int) -> bool:
    """Whether a path can lead through it. The usual mode costs no syscall."""
    return mode & 0o111 == 0o111 or os.access(folder, os.X_OK)


def read_listing(folder: bytes) -> list[bytes]:
    """Sorted. A folder that can't be listed is empty."""
    try:
        with os.scandir(folder) as entries:
            return sorted(
                (
                    b"f"
                    if entry.is_file(follow_symlinks=False)
                    else b"d"
                    if entry.is_dir(follow_symlinks=False)
                    else b"l"
                    if entry.is_symlink()
                    else b"?"
                )
                + entry.name
                for entry in entries
            )
    except OSError:
        return []
