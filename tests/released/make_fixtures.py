"""Has the release write fixtures/. In tests/: python -m released.make_fixtures CHECKOUT"""

import gzip
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import zstandard

from released.neutral import FIXTURES, ROOT, SIGNING_KEY, TAR, NeutralWorld
from released.release import checkout_from_arguments, program_of
from support.world import REPOSITORY

HERE = Path(__file__).parent
TOOLS = {"PATH": f"{ROOT}/tools"}
RECORDS_WORKSPACE = """
touch snapcache.toml
mkdir folder listed in
for name in input doomed truncated appended script replaced rotated listed/one lock older newer
do echo "$name" >"$name"; done
echo 'through wasm' >in/source
echo above >../above
ln -s input pointer
touch -d @1000000000 older
"""
FORKS_WORKSPACE = """
touch snapcache.toml
mkdir replaced removed
for name in kept changed deleted script replaced/old removed/old lock
do echo "$name" >"$name"; done
"""
EDITS = (
    "echo added >added; echo again >>changed; rm -r deleted replaced removed; mkdir replaced; "
    "echo new >replaced/new; ln -s kept link; chmod 755 script"
)
SANDBOXES = """
def edit(box):
    box.fs.write("added", "added\\n")
    box.fs.write("changed", "again\\n", append=True)
    for path in ("deleted", "replaced", "removed"):
        box.fs.rm(path, recursive=True)
    box.fs.write("replaced/new", "new\\n")
    box.fs.symlink("kept", "link")
    box.fs.chmod("script", 0o755)

for backend in ("overlay", "copy", "memory", "native"):
    folder = "../in-place" if backend == "native" else "."
    with snapcache.open_sandbox(folder, backend=backend, name=f"box-{backend}") as box:
        edit(box)
    with snapcache.open_sandbox(snapshot="base", backend=backend, name=f"based-{backend}") as box:
        edit(box)
"""
# `show` tells fewer actions apart than a record does, so ask the release's own decoder.
COVERAGE = """
import os
from snapcache.places import Places
from snapcache.tasks.record import Record
from snapcache.tasks.shelf import load_record
with Places(os.environb).open_cache() as store:
    records = [load_record(store, name) for name, _ in store.refs.last_uses(b"record/")]
print((
    sorted({row[1] for record in records for row in record.observations}),
    sorted({row[1] for record in records for row in record.changes}),
    [name for name in Record.__annotations__ if not any(getattr(one, name) for one in records)],
    [row[0] for record in records for row in record.observations if row[0][:1] == b"/"],
))
"""


def build_tools(world):
    tools = world.root / "tools"
    tools.mkdir()
    flags = "-Os -s -static -nostdlib -fno-ident -fno-stack-protector -Wl,--build-id=none"
    subprocess.run(["cc", *flags.split(), HERE / "tool.c", "-o", tools / "build"], check=True)
    for name in ("test", "sh"):
        shutil.copy(tools / "build", tools / name)


def make_records(world):
    def play(*words, **options):
        world.snapcache(*words, env=TOOLS, check=True, **options)

    build_tools(world)
    world.sh(RECORDS_WORKSPACE)
    shutil.copy(HERE / "copy.wat", world.work)
    shutil.copy(REPOSITORY / "examples/wasm/add.wat", world.work)
    pack(world, "workspace", "work", "tools", "above")

    play("fork", "--setup", "install", "--", "test", "newer", "-nt", "older")
    play("wasm", "add.wat", "--invoke", "add", "--", "2", "40")
    play("wasm", "copy.wat", "--in", "in", "--out", "out")
    for flags in ((), (), ("--no-cache",)):
        play("run", *flags, "--", "test", "newer", "-nt", "older")
    with open(world.root / "above") as stdin:
        play("run", "--output", "dist", "--env", "HOME", "--", "build", stdin=stdin)
    play("snapshot", "save", "built", "made")

    kinds, actions, unused_fields, outside = world.python(COVERAGE)
    assert (kinds, actions, unused_fields) == ([*range(9)], [*range(8)], [])
    assert all(path.startswith(ROOT.encode()) for path in outside), outside

    for name, variables in (("unsigned", {}), ("signed", {"SNAPCACHE_SIGNING_KEY": SIGNING_KEY})):
        (world.root / name).mkdir()
        for words in ((), ("--snapshot", "built")):
            remote = ("--remote", f"{ROOT}/{name}")
            world.snapcache("push", *remote, *words, env=TOOLS | variables, check=True)
    pack(world, "remotes", "unsigned", "signed")
    play("export", "built", "--all-records", "-o", "../export.snapcache")
    keep("export.snapcache", (world.root / "export.snapcache").read_bytes())
    pack(world, "records", "cache")


def make_forks(world):
    world.sh(FORKS_WORKSPACE)
    world.sh("cp -a . ../in-place")
    build_tools(world)
    world.snapcache("snapshot", "save", "base", check=True)
    for backend in ("overlay", "copy"):
        for name, start in (("fork", ("--setup", "install")), ("from", ("--from", "base"))):
            words = ("--name", f"{name}-{backend}", "--backend", backend, *start)
            line = f"PATH=/usr/bin:/bin; {EDITS}"
            world.snapcache("fork", *words, "--", "/bin/sh", "-ec", line, env=TOOLS, check=True)
    world.python(SANDBOXES)
    pack(world, "forks", "work", "in-place", "tools", "cache")


def pack(world, name, *paths):
    """A tar, because git holds no whiteouts, attributes or modes."""
    # These tell of the processor and of the file system.
    local = ("--exclude=compiled", *(f"--xattrs-exclude=*.{x}" for x in ("origin", "uuid")))
    plain = ("--sort=name", "--owner=0", "--group=0", "--pax-option=delete=atime,delete=ctime")
    data = subprocess.check_output([*TAR, *local, *plain, "-c", *paths], cwd=world.root)
    check_is_neutral(name, data, world.root, Path(world.program).parents[2])
    (FIXTURES / f"{name}.tar.gz").write_bytes(gzip.compress(data, mtime=0))


def keep(name, data):
    check_is_neutral(name, data)
    (FIXTURES / name).write_bytes(data)


def check_is_neutral(name, data, *folders):
    texts = [data]
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        with suppress(zstandard.ZstdError):
            reader = zstandard.ZstdDecompressor().decompressobj()
            texts.append(reader.decompress(data[frame.start() :]))
    words = [*map(str, folders), str(REPOSITORY), f"{Path.home()}/", "://"]
    # A short name would turn up in digests by chance.
    words += [host] if len(host := socket.gethostname()) > 4 else []
    for word in words:
        assert not any(os.fsencode(word) in text for text in texts), f"{name} holds {word}"


def main():
    program = program_of(checkout_from_arguments(__doc__))
    os.umask(0o022)
    FIXTURES.mkdir(exist_ok=True)
    for make in (make_records, make_forks):
        with closing(NeutralWorld(program)) as world:
            make(world)


if __name__ == "__main__":
    main()
