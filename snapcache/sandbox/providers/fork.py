"""A sandbox on overlay or copy: a fork, held by a `fork_server`."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from snapcache.forks.edits import Edit
from snapcache.forks.private_backend import COPY, OVERLAY
from snapcache.forks.snapshots import catalog
from snapcache.places import Places
from snapcache.sandbox.helper.interpreter import end_writing, socket_pair, start_python
from snapcache.sandbox.helper.requests import (
    CHANGES,
    CLONE,
    COMMIT,
    OPEN,
    payload_from,
    send_payload,
    send_request,
)
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.helper_client import Helper
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.origin import Origin
from snapcache_store.files import make_folders
from snapcache_store.store import version_folder

TRAITS = {OVERLAY: Traits(sees_folder=True, keeps_path=True, guards_host=True), COPY: Traits()}


class Forked(Instance):
    """It has a `name` or a `home`. With a `recipe` the fork is made, and otherwise woken."""

    storage: FolderStorage

    def __init__(
        self,
        places: Places,
        name: str | None,
        home: Home | None = None,
        recipe: dict[str, Any] | None = None,
    ) -> None:
        self._home = home
        with ExitStack() as held:
            process, self._keeper = start_python("snapcache.sandbox.helper.fork_server")
            held.enter_context(self._keeper)
            held.callback(process.wait)
            held.callback(end_writing, self._keeper)
            control, theirs = socket_pair()
            self._helper = Helper(control)
            held.callback(self._helper.close)
            fork, scratch = _address(name, home)
            request = (_variables_for(places), fork, scratch, recipe)
            with theirs:
                backend, self._workspace, self.root, pid = self._ask(OPEN, request, theirs.fileno())
            view = self.root
            if backend == OVERLAY:
                # A descriptor reaches into the helper's mount, and can never lead elsewhere.
                handle = os.open(b"/proc/%d/root%s" % (pid, self.root), os.O_PATH)
                held.callback(os.close, handle)
                view = b"/proc/self/fd/%d/." % handle
            self._held = held.pop_all()
        super().__init__(places, backend, name)
        self.traits, self.storage = TRAITS[backend], FolderStorage(view)

    @classmethod
    def create(cls, places: Places, backend: str, name: str | None, origin: Origin) -> Forked:
        with ExitStack() as stack:
            home = None if name else stack.enter_context(new_home(places, None))
            tree = b""
            if not origin.live_folder:
                # Open until the fork has a ref to the tree.
                tree = origin.tree(places, stack.enter_context(places.open_data()))
            recipe = {
                "backend": backend,
                "workspace": origin.folder or _mount_point(places),
                "snapshot": origin.snapshot,
                "tree": tree,
            }
            return cls(places, name, home, recipe)

    def run(self, command: Command) -> int:
        return self._helper.run(command, self.root)

    def changes(self) -> list[Edit]:
        return list(self._ask(CHANGES, None))

    def snapshot(self, name: str) -> None:
        if self.backend == COPY:
            self._ask(COMMIT, name)  # It takes the copy's own path out of links and files.
        else:
            # An overlay must not be mounted a second time.
            catalog.save(self.places, name, self.storage.folder, source=self._workspace)

    def fork(self, name: str | None) -> Instance:
        with ExitStack() as stack:
            home = None if name else stack.enter_context(new_home(self.places, None))
            self._ask(CLONE, _address(name, home))
            return Forked(self.places, name, home)

    def release(self, *, keep: bool) -> None:
        self._held.close()
        if self._home:
            self._home.release(keep=False)

    def _ask(self, request: bytes, payload: Any, *descriptors: int) -> Any:
        """Each on a line of its own, so that an answer that Ctrl-C cut off confuses no other."""
        line, theirs = socket_pair()
        with line:
            with theirs:
                send_request(self._keeper, request, [theirs.fileno(), *descriptors])
            send_payload(line.fileno(), payload)
            return payload_from(line.fileno())


def _address(name: str | None, home: Home | None) -> tuple[str, bytes]:
    return (home.fork_name, home.folder) if home else (name or "", b"")


def _variables_for(places: Places) -> dict[bytes, bytes]:
    """The caller's, with SNAPCACHE_DIR made absolute."""
    variables = os.environb.copy()
    if len(places.roots) == 1:
        variables[b"SNAPCACHE_DIR"] = places.roots[0]
    return variables


def _mount_point(places: Places) -> bytes:
    """The path of a fork that was given none. It stays empty."""
    folder = version_folder(places.data) + b"/workspace"
    make_folders(folder, sync=False)
    return folder
