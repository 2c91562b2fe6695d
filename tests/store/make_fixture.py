"""Makes format-1/: small stores and an archive that every later version must open.

All in them is made up here, so they hold no path of the machine that made them.
"""

import os
import random
import shutil
import tempfile
from pathlib import Path

from snapcache.capture.log_writer import LogWriter
from snapcache.places import Places
from snapcache.records import record as kinds
from snapcache.records.key import Key
from snapcache.records.storage import save_record
from snapcache.upkeep.exporting import export_archive
from snapcache_store.digest import digest_bytes
from snapcache_store.folders import save_folder
from snapcache_store.refs import Ref

FIXTURE = Path(__file__).parent / "format-1"
# One for each form of entry.
FILES = {
    "raw": b"raw\n",
    "folder/compressed": b"compressed\n" * 100,
    "in-file": random.Random(1).randbytes(263_000),
    "chunked": bytes(5 << 20),
}


def make_snapshot(places, folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "raw").chmod(0o755)
    (folder / "link").symlink_to("raw")
    for path in folder.rglob("*"):
        os.utime(path, (10**9, 10**9), follow_symlinks=False)
    with places.open_data() as store:
        tree = save_folder(store, bytes(folder), use_stat_cache=False)
        store.refs.set(b"snapshot/fixture", Ref(trees=[tree]))


def make_record(places):
    log = LogWriter([])
    log.add(1, b"built\n")
    with places.open_cache() as store:
        with store.blobs.writer() as writer:
            output = writer.add(b"output\n")
            log_digest, log_size = log.save(writer)
        record = kinds.Record(
            argv=[b"build"],
            workspace=b"/project",
            seconds=1.5,
            observations=[(b"input", kinds.FILE, 0o644, digest_bytes(b"input\n"), False)],
            changes=[kinds.Change(b"output", kinds.WRITE, 0o644, output, 7)],
            log=log_digest,
            log_size=log_size,
        )
        return save_record(store, Key(record.argv, record.folder, {"the umask": 0o22}), record)


def main():
    os.umask(0o022)
    shutil.rmtree(FIXTURE, ignore_errors=True)
    FIXTURE.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary) / "stores"
        places = Places({b"SNAPCACHE_DIR": bytes(root)})
        make_snapshot(places, Path(temporary) / "folder")
        name = make_record(places)
        with open(FIXTURE / "export.snapcache", "wb") as file:
            export_archive(places, file, ["fixture"], lambda cache: [name], lambda size: None)
        local = shutil.ignore_patterns("seal", "users", "*.lock", "CACHEDIR.TAG")
        shutil.copytree(root, FIXTURE / "stores", ignore=local)


if __name__ == "__main__":
    main()
