"""Gives a step the layers of its record. A warm fork finds the thin one by a memo."""

from __future__ import annotations

from snapcache.forks.setup.steps import GIT_EDITS
from snapcache.records.lookup import is_from_elsewhere
from snapcache_store.digest import digest_bytes
from snapcache_store.packing import pack
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.forks.setup.state import SetupState
    from snapcache.forks.setup.steps import Step
    from snapcache.records.record import Record
    from snapcache_store.store import Store

_MEMOS = b"thin/"


def hold_layers(store: Store, setup: SetupState, step: Step, record: Record) -> None:
    """The step has its `installed` already. Raises StoreError."""
    assert record.snapshot
    roots, installed = step.task.roots, step.installed
    is_moved = (installed.holders or installed.compiled) and is_from_elsewhere(record, roots)
    thin = None
    if is_moved or GIT_EDITS in record.details:
        question = (record.snapshot, record.created, record.workspace, tuple(roots))
        memo = _MEMOS + digest_bytes(pack(question)).hex().encode()
        ref = store.refs.get(memo)
        if ref is None or not all(map(store.blobs.has, ref.trees)):
            from snapcache.forks.setup.thin_layer import thin_tree

            thin = thin_tree(store.blobs, record, installed, roots, setup.base)
            # A record that is not saved yet has no time that tells it from others.
            if record.created:
                store.refs.set(memo, Ref(trees=[thin] if thin else []))
        else:
            thin = next(iter(ref.trees), None)
    step.thin_folder = setup.layers.hold(store, thin) if thin else b""
    step.folder = setup.layers.hold(store, record.snapshot)
    step.tree, step.thin_tree = record.snapshot, thin
