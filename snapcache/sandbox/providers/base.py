"""The base of other packages' providers, and the native one. The API calls them backends."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import ClassVar

from snapcache.sandbox.providers.contract import Command, Storage, Traits
from snapcache.sandbox.providers.folder_storage import FolderStorage
from snapcache.sandbox.providers.helper_client import Helper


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
        self.__helper: Helper | None = None
        self.__mutex = threading.Lock()

    def run(self, command: Command) -> int:
        """Returns the exit code, or minus the signal that killed it; 126 and 127 as a shell."""
        with self.__mutex:
            self.__helper = self.__helper or Helper()
        return self.__helper.run(command, os.fsencode(self.root))

    def close(self, *, keep: bool) -> None:
        """End every process of the sandbox. Unless `keep`, it will never be woken."""
        if self.__helper:
            self.__helper.close()


class NativeBackend(Backend):
    traits = Traits(writes_in_place=True, sees_folder=True, keeps_path=True)
