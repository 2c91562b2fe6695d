"""A sandbox on overlay or copy: a fork, held by a keeper process."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from snapcache.forks.edits import Edit
from snapcache.forks.private_backend import COPY, OVERLAY
from snapcache.places import Places
from snapcache.sandbox.helper.interpreter import socket_pair
from snapcache.sandbox.helper.requests import CALL, payload_from, send_payload, send_request
from snapcache.sandbox.providers.contract import Command, Traits
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.helper_client import Helper, variables_for
from snapcache.sandbox.providers.home import Home, new_home
from snapcache.sandbox.providers.instance import Instance, Original
from snapcache.sandbox.providers.keepers import Keepers
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.threads import in_thread
from snapcache_store.files import make_folders
from snapcache_store.store import version_folder

_COPY_TRAITS = Traits(interactive=True, private_network=True)
TRAITS = {
    OVERLAY: replace(_COPY_TRAITS, sees_folder=True, keeps_path=True, guards_host=True),
    COPY: _COPY_TRAITS,
}


class Forked(Instance):
    """It has a `name` or a `home`. With a `recipe` the fork is made, and otherwise woken."""

    storage: FolderStorage

    def __init__(
        self,
        places: Places,
        name: str | None,
        home: Home | None = None,
        recipe: dict[str, Any] | None = None,
        keepers: Keepers | None = None,
    ) -> None:
        self._home = home
        with ExitStack() as held:
            self._keepers = keepers or Keepers()
            self._keeper = self._keepers.another(held)
            control, theirs = socket_pair()
            self._helper = Helper(control)
            held.callback(lambda: self._helper.close())
            with theirs:
                arguments = (variables_for(places), *_address(name, home), recipe)
                about = self._ask("open", *arguments, control=theirs)
            super().__init__(places, about["backend"], name)
            self.root = view = about["root"]
            if self.backend == OVERLAY:
                # A descriptor reaches into the helper's mount, and can never lead elsewhere.
                self._handle = self._open_mount(about["pid"])
                held.callback(os.close, self._handle)
                view = b"/proc/self/fd/%d/." % self._handle
            self.warnings = self._ask("warnings")
            self._held = held.pop_all()
        self.traits, self.storage = TRAITS[self.backend], FolderStorage(view)
        self.has_private_network = about["has_private_network"]
        if about["is_frozen"]:
            self.traits = replace(self.traits, sees_folder=False)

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
                "lines": origin.setup,
                "is_frozen": origin.is_frozen,
                "has_private_network": origin.has_private_network,
            }
            return cls(places, name, home, recipe)

    def run(self, command: Command) -> int:
        return self._helper.run(command, self.root)

    def connect(self, port: int) -> socket.socket:
        return self._helper.connect(port)

    def changes(self) -> list[Edit]:
        return list(self._ask("changes"))

    def originals(self, paths: Sequence[bytes]) -> dict[bytes, Original]:
        return {path: Original(*row) for path, row in self._ask("originals", list(paths)).items()}

    def checkpoint(self) -> str:
        self._seal()
        return str(self._ask("checkpoint"))

    def restore(self, mark: str) -> None:
        self._ask("restore", str(mark))

    def snapshot(self, name: str) -> None:
        self._seal()
        self._ask("snapshot", name, list(self.given_variables))

    def apply(self, warn: Callable[[str], None]) -> None:
        def work(is_alone: bool) -> None:
            will_remount = is_alone and self._ask("can_remount", False)
            try:
                self._ask("apply", will_remount)
            finally:
                if will_remount:
                    self._remount()
                for text in self._ask("warnings"):
                    warn(text)

        self._apart(work)

    def fork(self, name: str | None) -> Instance:
        self._seal()
        with ExitStack() as stack:
            home = None if name else stack.enter_context(new_home(self.places, None))
            self._ask("clone", *_address(name, home))
            return Forked(self.places, name, home, keepers=self._keepers)

    def release(self, *, keep: bool) -> None:
        self._held.close()
        if self._home:
            self._home.release(keep=False)

    def _seal(self) -> None:
        def work(is_alone: bool) -> None:
            if is_alone and self._ask("can_remount", True):
                self._remount()

        self._apart(work)

    def _apart(self, work: Callable[[bool], None]) -> None:
        """In a thread, so that Ctrl-C can't leave the sandbox between two mounts."""

        def perform() -> None:
            with self.in_use(uses_files=False), self.reserved() as is_alone:
                work(is_alone)

        in_thread(perform).result()

    def _remount(self) -> None:
        """Two mounts must not share an upper, so we let go of the old one first."""
        self._point_handle(os.open(os.devnull, os.O_PATH))
        self._helper.close()
        control, theirs = socket_pair()
        self._helper = Helper(control)
        with theirs:
            self._point_handle(self._open_mount(self._ask("remount", control=theirs)))

    def _open_mount(self, helper: int) -> int:
        return os.open(b"/proc/%d/root%s" % (helper, self.root), os.O_PATH)

    def _point_handle(self, descriptor: int) -> None:
        os.dup2(descriptor, self._handle, inheritable=False)
        os.close(descriptor)

    def _ask(self, method: str, *arguments: object, control: socket.socket | None = None) -> Any:
        """Each on a line of its own, so that an answer that Ctrl-C cut off confuses no other."""
        line, theirs = socket_pair()
        with line:
            with theirs:
                passed = [each.fileno() for each in (theirs, control) if each]
                send_request(self._keeper, CALL, passed)
            send_payload(line.fileno(), (method, arguments))
            return payload_from(line.fileno())


def _address(name: str | None, home: Home | None) -> tuple[str, bytes]:
    return (home.fork_name, home.folder) if home else (name or "", b"")


def _mount_point(places: Places) -> bytes:
    """The path of a fork that was given none. It stays empty."""
    folder = version_folder(places.data) + b"/workspace"
    make_folders(folder, sync=False)
    return folder
