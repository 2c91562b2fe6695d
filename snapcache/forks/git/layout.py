"""What each path in a git folder is for, as gitrepository-layout(5) has it."""

from __future__ import annotations

# Only git reads and changes these for us.
MANAGED = (
    b"HEAD",
    b"index",
    b"packed-refs",
    b"refs",
    b"logs",
    b"reftable",
    b"commondir",
    b"gitdir",
)
CONFIGS = (b"config", b"config.worktree")
# Refs that each checkout has for itself. They are never packed.
CHECKOUT_REFS = (b"refs/bisect", b"refs/rewritten", b"refs/worktree")
# A merge, rebase, cherry-pick, revert or bisection that is under way. These go with HEAD.
OPERATION = (
    b"MERGE_HEAD",
    b"MERGE_MODE",
    b"MERGE_MSG",
    b"MERGE_AUTOSTASH",
    b"SQUASH_MSG",
    b"CHERRY_PICK_HEAD",
    b"REVERT_HEAD",
    b"REBASE_HEAD",
    b"BISECT_START",
    b"BISECT_LOG",
    b"BISECT_TERMS",
    b"BISECT_NAMES",
    b"BISECT_HEAD",
    b"BISECT_EXPECTED_REV",
    b"BISECT_ANCESTORS_OK",
    b"rebase-merge",
    b"rebase-apply",
    b"sequencer",
)
AUTOSTASHES = (b"MERGE_AUTOSTASH", b"rebase-merge/autostash", b"rebase-apply/autostash")
# Each command overwrites these without a thought, so either side's version will do.
PASSING = (
    b"COMMIT_EDITMSG",
    b"TAG_EDITMSG",
    b"FETCH_HEAD",
    b"ORIG_HEAD",
    b"AUTO_MERGE",
    b"MERGE_RR",
    b"gc.log",
    b"info/refs",
)
# Their files are named for their content and never change, so forks can share them.
STORES = (b"objects", b"lfs/objects")


def is_transient(path: bytes) -> bool:
    """Whether it belongs to a process of git's, and means nothing without that."""
    return path.endswith((b".lock", b"gc.pid", b".snapcache"))


def is_object_file(path: bytes) -> bool:
    """Whether a path within `objects` is a loose object or a part of a pack."""
    folder, _, name = path.partition(b"/")
    if folder == b"pack":
        return name.startswith((b"pack-", b"loose-")) and not name.endswith((b".keep", b".bitmap"))
    return len(folder) == 2 and len(name) in (38, 62)
