"""How a fork is to be made."""

from __future__ import annotations

from snapcache.records.storable import Storable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any


class Recipe(Storable):
    """Plans store it."""

    STORED_NAMES = (
        ("setup", "setup"),
        ("setup_folder", "setup_folder"),
        ("setup_options", "setup_options"),
        ("is_default_setup", "is_default_setup"),
        ("snapshot", "snapshot"),
        ("name", "name"),
        ("backend", "backend"),
        ("on_disk", "on_disk"),
        ("untraced", "untraced"),
        ("write_back", "write_back"),
        ("cache", "cache"),
        ("materialize", "materialize"),
    )

    def __init__(self) -> None:
        # Shell lines, and the folder that they run in.
        self.setup: Sequence[bytes] = ()
        self.setup_folder = b""
        # Stored Options. Every task shares the setup, so none of a named task's are among them.
        self.setup_options: Mapping[str, Any] = {}
        # The lines are from the settings, so a named fork that exists need not have them.
        self.is_default_setup = False
        # A named snapshot that takes the place of the workspace's content.
        self.snapshot = ""
        self.name = ""
        # Empty: overlay, or copy where there is none.
        self.backend = ""
        self.on_disk = False
        self.untraced = False
        self.write_back = False
        self.cache = False
        self.materialize = False
