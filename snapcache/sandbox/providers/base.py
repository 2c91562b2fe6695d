"""The base of other packages' providers, and the native one. The API calls them backends."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import ClassVar

from snapcache.places import Places
from snapcache.sandbox.providers.contract import Command, Storage, Traits
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.helper_client import Helper


class Launcher:
    """Starts a backend's helper at its first use. The sandbox sets the two fields."""

    def __init__(self) -> None:
        self.places = Places(os.environb)
        self.has_private_network = False
        self._helper: Helper | None = None
        self._mutex = threading.Lock()

    def helper(self, root: bytes) -> Helper:
        with self._mutex:
            self._helper = self._helper or Helper.start(
                root, self.places, has_private_network=self.has_private_network
            )
            return self._helper

    def close(self) -> None:
        if self._helper:
            self._helper.close()


class Backend:
    """One open sandbox. As it stands, it keeps the files in `folder`, and runs commands there.

    `folder` holds the files that the sandbox starts with. `home` is for anything else that the
    backend must remember, and is empty unless the sandbox is being woken.
    """

    traits: ClassVar[Traits] = Traits()

    def __init__(self, folder: Path, home: Path) -> None:
        self.storage: Storage = FolderStorage(os.fsencode(folder))
        # Where commands find the sandbox.
        self.root = str(folder)
        self._snapcache_launcher = Launcher()

    def run(self, command: Command) -> int:
        """Returns the exit code, or minus the signal that killed it; 126 and 127 as a shell."""
        root = os.fsencode(self.root)
        return self._snapcache_launcher.helper(root).run(command, root)

    def close(self, *, keep: bool) -> None:
        """End every process of the sandbox. Unless `keep`, it will never be woken."""
        self._snapcache_launcher.close()


class NativeBackend(Backend):
    traits = Traits(
        writes_in_place=True,
        sees_folder=True,
        keeps_path=True,
        interactive=True,
        private_network=True,
    )
