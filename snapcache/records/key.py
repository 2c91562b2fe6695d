"""The key: a digest of what is known before a run."""

from __future__ import annotations

from snapcache_store.digest import digest_bytes
from snapcache_store.packing import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


RECORDS = b"record/"
OUTPUT_PARTS = (
    "the kind or width of stdout",
    "the kind or width of stderr",
    "whether stdout and stderr are joined",
)
# The part of a key that stands in the place of the variables of a login.
ANY_LOGIN = "whether it serves any login"
WIDTHS = ("the width of stdout", "the width of stderr")
STDIN_KIND, STDIN_FILE = "the kind of stdin", "the file on stdin"
PART_SIZE = 16


class Key:
    """Each part is kept as a digest under the name that a miss shows for it.

    Records are named `record/COMMAND/KEY/BLOB`, so one scan finds a key's records, and a shorter
    one those of the same command under other keys.

    `streams` and `volatile` are digests too, but no part of it. A record says which of them count.
    """

    __slots__ = ("command_prefix", "digest", "parts", "prefix", "streams", "volatile")

    def __init__(self, argv: Sequence[bytes], folder: bytes, parts: Mapping[str, object]) -> None:
        self.parts = digests_of(parts)
        self.streams: Mapping[str, bytes] = {}
        self.volatile: Mapping[str, bytes] = {}
        self.command_prefix = command_prefix(argv, folder)
        self._name()

    def with_parts(self, digests: Mapping[str, bytes]) -> Key:
        other = Key.__new__(Key)
        other.parts, other.command_prefix = {**self.parts, **digests}, self.command_prefix
        other.streams, other.volatile = self.streams, self.volatile
        other._name()
        return other

    def with_values(self, parts: Mapping[str, object]) -> Key:
        return self.with_parts(digests_of(parts))

    def _name(self) -> None:
        self.digest = key_digest(self.command_prefix, self.parts)
        self.prefix = self.command_prefix + self.digest + b"/"


def digests_of(parts: Mapping[str, object]) -> dict[str, bytes]:
    return {name: _part_digest(value) for name, value in parts.items()}


def descriptor_name(number: int) -> str:
    return f"descriptor {number}" if number else STDIN_KIND


def _part_digest(value: object) -> bytes:
    # Most parts are variables, which need no packing. No packed value begins with 0xC1.
    return digest_bytes(b"\xc1" + value if isinstance(value, bytes) else pack(value))[:PART_SIZE]


def command_prefix(argv: Sequence[bytes], folder: bytes) -> bytes:
    """A traced command's roots are hidden in `argv`."""
    return b"%s%s/" % (RECORDS, digest_bytes(pack((argv, folder))).hex()[:32].encode())


def key_digest(command: bytes, parts: Mapping[str, bytes]) -> bytes:
    names = sorted(parts)
    text = "\0".join(names).encode("utf-8", "surrogateescape")
    digests = b"".join(map(parts.__getitem__, names))
    return digest_bytes(pack((command, text, digests))).hex().encode()
