"""The copy backend: a private copy of the workspace, at another path."""

from __future__ import annotations

import marshal
import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from copy import copy
from typing import Any

from snapcache.backends.canary import Canary
from snapcache.backends.contract import Backend, Difference
from snapcache.backends.copy.files import copy_link, copy_out
from snapcache.backends.copy.rewriting import rebased, rewrite_path
from snapcache.backends.scratch import Scratch
from snapcache.backends.stack import Stack
from snapcache.errors import UnavailableError
from snapcache.paths import folders_above, within_any
from snapcache.process.execution import Execution
from snapcache.process.job import Finished, Job
from snapcache.writing.attributes import user_attributes
from snapcache.writing.entries import Loans
from snapcache_store.files import remove_tree, signature, write_atomically


class Copy(Backend):
    """A fork gives a `stack` to copy in the workspace's place, and maybe a lasting `home`."""

    name = "copy"

    def __init__(
        self,
        workspace: bytes,
        scratch_parents: tuple[bytes, ...],
        *,
        stack: Stack | None = None,
        home: bytes = b"",
    ) -> None:
        super().__init__(workspace)
        canary = Canary(home) if home else None
        self._scratch = Scratch(scratch_parents, workspace)
        self._canary = canary or Canary(self._scratch.path)
        # Tools name things after the workspace's folder, so that name is kept.
        parent = home + b"/copy" if home else self._scratch.path
        self.seen_at = self.view = parent + b"/" + os.path.basename(workspace)
        self._execution = Execution(self.seen_at, ends_leftovers=stack is not None)
        self._survey_file = home and home + b"/survey"
        layers = stack.layers if stack else ()
        self._holders = sorted({path for layer in layers for path in layer.holders})
        # Binary files that still hold the workspace's path.
        self.unmoved: list[bytes] = []
        # Where the copies of other folders are. Paths into those are moved too.
        self.elsewhere: dict[bytes, bytes] = {}
        self.is_new = not (home and os.path.exists(self._survey_file))
        try:
            if not self.is_new:
                with open(self._survey_file, "rb") as file:
                    self._before = marshal.load(file)
            else:
                self._fill(stack or Stack(workspace))
        except OSError as error:
            self._scratch.close()
            raise UnavailableError(
                f"the workspace can't be copied ({os.fsdecode(error.filename or b'')}: "
                f"{error.strerror}); mend that, or use another --backend"
            ) from error

    def _fill(self, stack: Stack) -> None:
        remove_tree(self.view)
        os.makedirs(os.path.dirname(self.view), exist_ok=True)
        copy_out(stack, b"", self.view, relink=self._link_in_copy)
        self.unmoved = rewrite_path(self.view, self._holders, self.workspace, self.view)
        self._before = {}
        self.settle(lambda path: True)

    def settle(self, is_settled: Callable[[bytes], bool]) -> None:
        """From now on, the present state of these paths is no difference."""
        self._before = {path: state for path, state in self._before.items() if not is_settled(path)}
        self._before.update(item for item in _survey(self.view) if is_settled(item[0]))
        if self._survey_file:
            write_atomically(self._survey_file, marshal.dumps(self._before), sync=True)

    def mount(self) -> None:
        """A copy is there for every process."""

    def call(self, function: Callable[[], Any]) -> Any:
        result = function()
        self._canary.check(self.view)
        return result

    def run(self, job: Job) -> Finished:
        finished = self._execution.run(self.moved(job))
        self._canary.check(self.view)
        return finished

    def moved(self, job: Job) -> Job:
        """The same job, with the copy's path for the workspace's."""
        moved = copy(job)
        moved.argv, moved.folder = [self._move(word) for word in job.argv], self._move(job.folder)
        moved.environment = {name: self._move(value) for name, value in job.environment.items()}
        return moved

    def differences(self, skipped: Container[bytes] = ()) -> list[Difference]:
        self._canary.check(self.view)
        after = dict(_survey(self.view))
        self._canary.check(self.view)
        changed = {path for path, state in after.items() if self._before.get(path) != state}
        changed |= folders_above(changed)
        return [
            (path, self._source(path) if path in after else None)
            for path in sorted(changed | (self._before.keys() - after.keys()))
            if not (skipped and within_any(path, skipped))
        ]

    def sources(self) -> Iterator[tuple[bytes, bytes]]:
        """Each path of a new copy, and where it can be read as the workspace had it."""
        return ((path, self._source(path)) for path in self._before)

    def moved_back(self) -> bytes:
        """A folder, until `close`, with the copy's content as it would be in the workspace."""
        folder = self._spare_name()
        copy_out(Stack(self.view), b"", folder, relink=self._link_in_workspace)
        rewrite_path(folder, self._holders, self.view, self.workspace)
        return folder

    def close(self) -> None:
        self._execution.close()
        self._scratch.close()

    def _move(self, text: bytes) -> bytes:
        """Point a path, or each in a list of paths, at the copy."""
        for old, new in ((self.workspace, self.view), *self.elsewhere.items()):
            text = b":".join(rebased(part, old, new) for part in text.split(b":"))
        return text

    def _link_in_copy(self, text: bytes) -> bytes:
        """Through an absolute link into the workspace, the command would write to the real one."""
        if not os.path.isabs(text):
            return text
        # What /dev/stdout and its kind lead to depends on who follows them.
        real = text if text.startswith((b"/dev/", b"/proc/")) else os.path.realpath(text)
        for path in (os.path.normpath(text), real):
            if (moved := rebased(path, self.workspace, self.view)) != path:
                return moved
        return text

    def _link_in_workspace(self, text: bytes) -> bytes:
        return rebased(text, self.view, self.workspace)

    def _source(self, path: bytes) -> bytes:
        """A link into the copy would dangle once that has gone."""
        source = self.view + b"/" + path
        if os.path.islink(source) and self._link_in_workspace(text := os.readlink(source)) != text:
            copy_link(source, spare := self._spare_name(), self._link_in_workspace)
            return spare
        return source

    def _spare_name(self) -> bytes:
        return self._scratch.path + b"/" + os.urandom(8).hex().encode()


def clone_copy(home: bytes, new_home: bytes, name: bytes, holders: Iterable[bytes]) -> None:
    """Make a lasting copy's twin, which has the same differences."""
    old, new = (folder + b"/copy/" + name for folder in (home, new_home))
    with open(home + b"/survey", "rb") as file:
        before = marshal.load(file)
    os.mkdir(new_home + b"/copy")
    copy_out(Stack(old), b"", new, relink=lambda text: rebased(text, old, new))
    rewrite_path(new, holders, old, new)
    untouched = {path for path, state in _survey(old) if before.get(path) == state}
    before.update(item for item in _survey(new) if item[0] in untouched)
    write_atomically(new_home + b"/survey", marshal.dumps(before), sync=True)


def _survey(root: bytes) -> list[tuple[bytes, bytes | int]]:
    states: list[tuple[bytes, bytes | int]] = []
    with Loans() as lent:
        pending = os.listdir(root)
        while pending:
            status = os.lstat(source := root + b"/" + (path := pending.pop()))
            if stat.S_ISDIR(status.st_mode):
                lent.add(source)
                attributes = sorted(user_attributes(source).items())
                mode = status.st_mode
                states.append((path, ascii((mode, attributes)).encode() if attributes else mode))
                pending += (path + b"/" + name for name in os.listdir(source))
            else:
                states.append((path, signature(status)))
    return states
