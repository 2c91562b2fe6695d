"""Stores what a step has installed, as the snapshot of its record."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from snapcache.forks.setup.fitting import hold_layers
from snapcache.forks.setup.steps import GIT_CONFIG, GIT_EDITS, Installed, Step
from snapcache.records import record as kinds
from snapcache.records.record import Change, Record, is_safe_path
from snapcache_store.digest import Digest
from snapcache_store.folders import save_folder
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, walk_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.setup.state import SetupState

_ACTIONS = {FILE: kinds.WRITE, FOLDER: kinds.MAKE_FOLDER, LINK: kinds.MAKE_LINK}


def store_layer(
    store: Store,
    setup: SetupState,
    step: Step,
    record: Record,
    view: bytes,
    layered: Collection[bytes],
) -> None:
    """Completes the record, and gives the step its layer."""
    has_edits = GIT_EDITS in record.details
    with setup.events.progress("saving the setup") as advance:
        record.snapshot = save_folder(
            store,
            view,
            select=lambda path, _: path in layered and (path != GIT_CONFIG or not has_edits),
            progress=advance,
            use_stat_cache=False,
        )
    record.details = {**record.details, **step.installed.stored()}
    record.changes = list(_telling_changes(store, record.snapshot, step.installed))
    hold_layers(store, setup, step, record)


def _telling_changes(store: Store, tree: Digest, installed: Installed) -> Iterator[Change]:
    """A setup's changes are never replayed. It lists those by which a record is matched.

    The new paths may be there already, from --materialize.
    """
    wanted = set(filter(is_safe_path, installed.made))
    for path, entry in walk_tree(store.blobs, tree) if wanted else ():
        if path in wanted or path.rpartition(b"/")[0] in wanted:
            wanted.add(path)
            content = b"" if entry.kind == FOLDER else entry.content
            yield Change(path, _ACTIONS[entry.kind], entry.mode, content, entry.size)
