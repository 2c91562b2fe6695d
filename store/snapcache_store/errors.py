"""Everything that can go wrong with a store."""

import errno


class StoreError(Exception):
    """The store can't do what was asked. The message names the cause."""


class DamagedError(StoreError):
    """Stored bytes are missing, or are not what their name says."""


class DamagedDatabaseError(DamagedError):
    """The LMDB file itself can't be used."""


class BusyError(StoreError):
    """Another process has held a lock for too long."""


class FullDiskError(StoreError):
    """There is no room for a commit."""


class NewerFormatError(StoreError):
    """The store was written by a later release, and is left as it is."""


class UnsafeTreeError(DamagedError):
    """A tree would write outside its folder, or is past a stated limit."""


def is_full_disk(error: BaseException | None) -> bool:
    is_refused = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_refused or isinstance(error, FullDiskError)
