"""What a traced run's record holds beside its observations. The format is in docs/records.md."""

from __future__ import annotations

from snapcache.records.roots import Roots
from snapcache.records.storable import Storable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from snapcache.records.record import Record

TERMS = "terms"
# Among the known variables: it listed them all.
EVERY_VARIABLE = "*"


class Terms(Storable):
    STORED_NAMES = (
        ("roots", "roots"),
        ("streams", "streams"),
        ("volatile", "volatile"),
        ("known", "known"),
        ("ci_detectors", "ci_detectors"),
        ("locks", "locks"),
        ("bound", "bound"),
        ("path_asker", "path_asker"),
        ("is_exact", "is_exact"),
        ("is_layered", "is_layered"),
        ("name_holder", "name_holder"),
        ("depfiles", "depfiles"),
        ("sparse", "sparse"),
        ("bytecode", "bytecode"),
    )

    def __init__(self) -> None:
        # Those that its key hides.
        self.roots: tuple[bytes, bytes] = (b"", b"")
        # A digest of each fact of its streams that it used. An empty one stands for absence.
        self.streams: Mapping[str, bytes] = {}
        # A digest of each volatile variable, and the names of those that it is known to have used.
        self.volatile: Mapping[str, bytes] = {}
        self.known: Sequence[str] = ()
        # Inputs that name a job's variables without telling one job from the next.
        self.ci_detectors: Sequence[bytes] = ()
        # Files that it locked, and found free.
        self.locks: Sequence[bytes] = ()
        # Why it serves no other workspace, and no other home folder.
        self.bound: tuple[str, str] = ("", "")
        # The source whose mention of `__FILE__` is all that `bound` has against another workspace.
        self.path_asker = ""
        # It counted or hashed bytes, so no root stands for another in its command or inputs.
        self.is_exact = False
        # It is a setup's, whose files a thin layer moves; and why it needs its folder's name.
        self.is_layered = False
        self.name_holder = ""
        # Outputs in which other roots may take the place of its own.
        self.depfiles: Sequence[bytes] = ()
        # Outputs that have holes.
        self.sparse: Sequence[bytes] = ()
        # Folders of caches that tell one version of an output from the next by whole seconds.
        self.bytecode: Sequence[bytes] = ()


def terms_of(record: Record) -> Terms:
    return Terms.from_stored(record.details.get(TERMS, {}))


def roots_in(record: Record) -> Roots:
    """As the run found them."""
    return Roots(record.workspace, terms_of(record).roots[1])
