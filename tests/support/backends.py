"""Backends as another package would write them, some of them deliberately wrong."""

import errno
import shutil
import threading
from typing import ClassVar

import snapcache

PACKAGE = "example_backends"
BACKENDS = {name.lower(): f"{__name__}:{name}" for name in ("Faraway", "Broken", "Blunt")}


def install(folder, entry_points=BACKENDS):
    """Register them as an installed package does, in a folder that is on `sys.path`."""
    info = folder / f"{PACKAGE}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[snapcache.backends]", *lines]))


class Proxy:
    """Hides that a storage is a folder of this host."""

    def __init__(self, storage):
        self._storage = storage

    def __getattr__(self, name):
        return getattr(self._storage, name)


class Faraway(snapcache.Backend):
    """Takes the files elsewhere, as a remote backend would, and runs only wasm."""

    traits: ClassVar = snapcache.Traits(native_commands=False, guards_host=True)

    def __init__(self, folder, home):
        place = home / "uploaded"
        if not place.exists():
            shutil.copytree(folder, place, symlinks=True)
        super().__init__(place, home)
        self.storage = Proxy(self.storage)

    def run(self, command):
        raise snapcache.NativeCommandError("only wasm runs here")

    def close(self, *, keep):
        pass


class Careless(Proxy):
    def read(self, path, offset, size):
        return self._storage.read(path, offset, min(size, 1 << 22))

    def rmdir(self, path):
        try:
            self._storage.rmdir(path)
        except OSError:
            raise OSError(errno.EIO, "failed") from None


class Broken(Faraway):
    """Cuts long reads, fails with the wrong errno, pretends to run, and declares what is untrue."""

    traits: ClassVar = snapcache.Traits(native_commands=False, guards_host=True, sees_folder=True)

    def __init__(self, folder, home):
        super().__init__(folder, home)
        self.storage = Careless(self.storage)

    def run(self, command):
        return 1 if command.argv == [b"true"] else super().run(command)


class Blunt(snapcache.Backend):
    """Runs commands itself, from the released fields alone. It has one stream, and can't cancel."""

    traits: ClassVar = snapcache.Traits(
        combines_output=True, cancels=False, inherits_host_env=False
    )

    def __init__(self, folder, home):
        super().__init__(folder, home)
        self._closed = threading.Event()

    def run(self, command):
        output = []
        status = super().run(
            snapcache.Command(
                argv=[b"sh", b"-c", b'exec "$@" 2>&1', b"sh", *command.argv],
                folder=command.folder,
                environment=command.environment,
                stdin=command.stdin,
                emit=lambda _, data: output.append(data),
                should_stop=self._closed.is_set,
            )
        )
        command.emit(1, b"".join(output))
        return status

    def close(self, *, keep):
        self._closed.set()
        super().close(keep=keep)
