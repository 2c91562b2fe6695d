"""Brings git's part of a fork to the host, around the writing of its files."""

from __future__ import annotations

from contextlib import contextmanager

from snapcache.forks.git.sorting import sort_differences

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from snapcache.backends.contract import Difference
    from snapcache.forks.git.view import GitView


@contextmanager
def bringing_back(
    view: GitView, differences: Iterable[Difference], name: str
) -> Iterator[list[Difference]]:
    """Gives the plain files, which the block is to write. Commits are parked under `name`.

    Raises GitError if git's part fails, and after the block UnmergedError if commits wait for a
    merge. The fork must then keep all its changes. Otherwise an overlay has dropped git's.
    """
    files, written = sort_differences(view, differences)
    # Most commands leave git alone, and then little is loaded.
    if written or any(b"/.git/" in b"/%s/" % path for path, _ in files):
        from snapcache.forks.git.transfer import Transfer

        with Transfer(view, files, written, name) as transfer, transfer.around_files() as rest:
            yield rest
    else:
        yield files
    view.start_anew()


def keep_for_later(view: GitView, differences: Iterable[Difference], home: bytes) -> None:
    """After a failure, puts git's part in the `home` of the fork that is made of the changes."""
    from snapcache.forks.git.rescue import rescue

    rescue(view.pins, sort_differences(view, differences)[1], home)
