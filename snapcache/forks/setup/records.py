"""Stores a step's snapshot with its record, and says why an earlier one did not serve."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from snapcache.forks.setup.steps import Installed, Step
from snapcache.reasons import Reason
from snapcache.records import record as kinds
from snapcache.records.disk import Disk
from snapcache.records.explanations import explain_miss
from snapcache.records.key import Key
from snapcache.records.lookup import Miss, find_match
from snapcache.records.record import Record
from snapcache.records.storage import save_record
from snapcache.records.task import Task
from snapcache_store.digest import Digest
from snapcache_store.folders import save_folder
from snapcache_store.store import Store
from snapcache_store.trees import FILE, FOLDER, LINK, walk_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.setup.setup import Setup
    from snapcache.records.record import Change

_ACTIONS = {FILE: kinds.WRITE, FOLDER: kinds.MAKE_FOLDER, LINK: kinds.MAKE_LINK}


def explain(store: Store, task: Task, key: Key, disk: Disk, miss: Miss) -> tuple[Reason, str]:
    if not task.options.refresh:
        return explain_miss(store, key, disk, miss)
    # What the user distrusts must not come back, even if this run fails.
    while not isinstance(stale := find_match(store, key, disk, task.environment), Miss):
        store.refs.delete([stale.name])
    return Reason.REFRESH, ""


def store_step(
    setup: Setup, step: Step, key: Key, record: Record, view: bytes, layered: Collection[bytes]
) -> None:
    with step.task.places.open_cache() as store:
        with setup.events.progress("saving the setup") as advance:
            record.snapshot = save_folder(
                store,
                view,
                select=lambda path, _: path in layered,
                progress=advance,
                use_stat_cache=False,
            )
        record.details = vars(step.installed)
        record.changes = list(_telling_changes(store, record.snapshot, step.installed))
        step.outcome.record_name = save_record(store, key, record)
        step.folder = setup.layers.hold(store, record.snapshot)
    step.tree = record.snapshot


def _telling_changes(store: Store, tree: Digest, installed: Installed) -> Iterator[Change]:
    """A setup's changes are never replayed. It lists those by which a record is matched.

    The new paths may be there already, from --materialize. One holder binds it to the workspace.
    """
    if not installed.made and not installed.holders:
        return
    wanted, holder = set(installed.made), installed.holders[:1]
    for path, entry in walk_tree(store.blobs, tree):
        if path in wanted or path.rpartition(b"/")[0] in wanted or path in holder:
            wanted.add(path)
            content = b"" if entry.kind == FOLDER else entry.content
            yield path, _ACTIONS[entry.kind], entry.mode, content, entry.size
