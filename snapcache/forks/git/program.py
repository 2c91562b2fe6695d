"""Runs git on one git folder, and on no other that the environment names."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from copy import copy

from snapcache.errors import SnapcacheError

# The user's hooks have run in the fork already, and nothing may reach the network from here.
_SETTINGS = (
    b"core.hooksPath=/dev/null",
    b"core.fsmonitor=false",
    b"core.splitIndex=false",
    b"protocol.allow=never",
    b"log.showSignature=false",
)
_KEPT_PREFIXES = (b"GIT_AUTHOR_", b"GIT_COMMITTER_", b"GIT_CONFIG_", b"GIT_EXEC_PATH")
_OWN_VARIABLES = {b"LC_ALL": b"C", b"GIT_NO_LAZY_FETCH": b"1", b"GIT_NO_REPLACE_OBJECTS": b"1"}


class GitError(SnapcacheError):
    """The message is a cause. Whoever knows what was under way adds the remedy."""


class Git:
    """It inherits our environment, but for what names a repository."""

    def __init__(self) -> None:
        self._environment = {
            name: value
            for name, value in os.environb.items()
            if not name.startswith(b"GIT_") or name.startswith(_KEPT_PREFIXES)
        } | _OWN_VARIABLES

    def using(self, **variables: bytes) -> Git:
        """`variables` are git's own, without their `GIT_`."""
        twin = copy(self)
        added = {b"GIT_" + name.encode(): value for name, value in variables.items()}
        twin._environment = self._environment | added
        return twin

    def __call__(self, *words: str | bytes, feed: bytes = b"") -> bytes:
        done = self._run(words, feed)
        if done.returncode:
            said = os.fsdecode(done.stderr).strip().splitlines() or ["it was stopped"]
            cause = next((line for line in said if line.startswith(("fatal", "error"))), said[0])
            cause = cause.removeprefix("fatal: ").removeprefix("error: ").rstrip(".")
            raise GitError(f"`git {os.fsdecode(words[0])}` failed: {cause}")
        return done.stdout

    def answer(self, *words: str | bytes, feed: bytes = b"") -> bytes | None:
        """None if git says no."""
        done = self._run(words, feed)
        return None if done.returncode else done.stdout.rstrip(b"\n")

    def fields(self, *words: str | bytes) -> list[bytes]:
        """For a command that ends each with a zero byte."""
        return self(*words).split(b"\0")[:-1]

    def _run(self, words: Iterable[str | bytes], feed: bytes) -> subprocess.CompletedProcess[bytes]:
        settings = (word for setting in _SETTINGS for word in (b"-c", setting))
        try:
            # In a session of its own, git outlives a Ctrl-C or a kill, and removes its locks.
            return subprocess.run(
                [b"git", *settings, *words],
                input=feed,
                capture_output=True,
                cwd=self._environment.get(b"GIT_WORK_TREE", b"/"),
                env=self._environment,
                start_new_session=True,
                check=False,
            )
        except OSError as error:
            raise GitError(f"git can't be started ({error.strerror})") from error


def lines(items: Iterable[bytes], end: bytes = b"\n") -> bytes:
    return b"".join(item + end for item in items)


def quoted(path: bytes) -> bytes:
    """For a list of paths, in which a colon would part them."""
    return b'"%s"' % path.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
