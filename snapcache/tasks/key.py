"""The key: a digest of what is known before a run."""

from __future__ import annotations

import os

from snapcache.backends import descriptors
from snapcache.version import __version__
from snapcache_store.digest import digest_bytes, digest_descriptor
from snapcache_store.files import current_umask
from snapcache_store.packing import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from snapcache.tasks.task import Task

RECORDS = b"record/"
OUTPUT_PARTS = (
    "the kind or width of stdout",
    "the kind or width of stderr",
    "whether stdout and stderr are joined",
)
PART_SIZE = 16


class Key:
    """Each part is kept as a digest under the name that a miss shows for it.

    Records are named `record/COMMAND/KEY/BLOB`, so one scan finds a key's records, and a shorter
    one those of the same command under other keys.
    """

    __slots__ = ("command_prefix", "digest", "parts", "prefix")

    def __init__(self, argv: Sequence[bytes], folder: bytes, parts: Mapping[str, object]) -> None:
        self.parts = {name: _part_digest(value) for name, value in parts.items()}
        self.command_prefix = command_prefix(argv, folder)
        self._name()

    def with_parts(self, digests: Mapping[str, bytes]) -> Key:
        other = Key((), b"", {})
        other.parts, other.command_prefix = {**self.parts, **digests}, self.command_prefix
        other._name()
        return other

    def _name(self) -> None:
        self.digest = key_digest(self.command_prefix, self.parts)
        self.prefix = self.command_prefix + self.digest + b"/"


def _part_digest(value: object) -> bytes:
    # Most parts are variables, which need no packing. No packed value begins with 0xC1.
    return digest_bytes(b"\xc1" + value if isinstance(value, bytes) else pack(value))[:PART_SIZE]


def command_prefix(argv: Sequence[bytes], folder: bytes) -> bytes:
    return b"%s%s/" % (RECORDS, digest_bytes(pack((argv, folder))).hex()[:32].encode())


def key_digest(command: bytes, parts: Mapping[str, bytes]) -> bytes:
    names = sorted(parts)
    text = "\0".join(names).encode("utf-8", "surrogateescape")
    digests = b"".join(map(parts.__getitem__, names))
    return digest_bytes(pack((command, text, digests))).hex().encode()


def key_of(task: Task) -> Key:
    # A wasm hit has a key of its own, and is spared the lists.
    from snapcache.tasks.environment import keyed_variables

    options, inherited = task.options, descriptors.inherited_descriptors()
    if any(map(descriptors.is_input_file, inherited)):
        task.places.close_left_open()  # hashing it may take long
    parts: dict[str, object] = {
        **host_parts(),
        **_stream_parts(inherited),
        **variable_parts(keyed_variables(task.environment, options), task.workspace),
        "--allow-network": options.allow_network,
        "--input": sorted(options.inputs),
        "--output": sorted(options.outputs),
        # A command in a copy finds other folders above it.
        "the backend": options.backend == "copy",
        "the lists in the settings": (options.ignore, options.overwriters, options.comparers),
    }
    return Key(task.argv, task.relative_folder, parts)


def host_parts() -> dict[str, object]:
    system = os.uname()
    return {
        "the umask": current_umask(),
        "the platform": (system.sysname, system.machine),
        "the user (root or not)": os.geteuid() == 0,
        # The rules for observing may differ between releases.
        "snapcache's version": __version__,
    }


def variable_parts(variables: Mapping[bytes, bytes], workspace: bytes) -> dict[str, object]:
    """A NUL, which no value can hold, stands for the workspace."""
    place = workspace if workspace != b"/" else b"\0"
    return {
        "$" + os.fsdecode(name): value.replace(place, b"\0") for name, value in variables.items()
    }


def input_files() -> list[int]:
    return list(filter(descriptors.is_input_file, descriptors.inherited_descriptors()))


def _stream_parts(inherited: list[int]) -> dict[str, object]:
    outputs = (_output_kind(1), _output_kind(2), descriptors.outputs_are_joined())
    parts: dict[str, object] = {
        "the kind of stdin": descriptors.kind_of(0),
        **dict(zip(OUTPUT_PARTS, outputs, strict=True)),
        "the set of inherited descriptors": inherited,
    }
    for number in filter(descriptors.is_input_file, inherited):
        try:
            content = (digest_descriptor(number), os.lseek(number, 0, os.SEEK_CUR))
        except OSError:
            content = (digest_bytes(os.urandom(16)), 0)  # unreadable, so equal to nothing
        parts[f"the file on descriptor {number}" if number else "the file on stdin"] = content
    return parts


def _output_kind(stream: int) -> object:
    """As the command finds it: anything but a terminal is a pipe to us."""
    kind = descriptors.kind_of(stream)
    if kind == descriptors.TERMINAL:
        return os.get_terminal_size(stream).columns
    return kind == descriptors.CLOSED and kind
