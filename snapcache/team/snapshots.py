"""Moves named snapshots between the data store and a remote.

Each push adds a version under the name, and a pull takes the newest.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from snapcache.engine.secrets.gate import Gate
from snapcache.engine.secrets.snapshots import without_verdict
from snapcache.errors import SnapcacheError
from snapcache.team import layout
from snapcache.team.catalogue import refusing
from snapcache.team.download import download
from snapcache.team.errors import RemoteError, WithheldError
from snapcache.team.layout import EntryName
from snapcache.team.team import Team
from snapcache.team.upload import Uploader
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import DamagedError
from snapcache_store.refs import Ref


def push_snapshot(
    team: Team, ref_name: bytes, *, afresh: bool, allowed: Sequence[str] = ()
) -> bool:
    """False if it is the remote's newest already. Raises WithheldError if it holds a secret."""
    with team.places.open_data() as store:
        if (ref := store.refs.get(ref_name)) is None:
            raise SnapcacheError(
                f"there is no snapshot named {_shown(ref_name)}; see `snapcache snapshot list`"
            )
        folder, digest = layout.snapshot_folder(ref_name), _digest_of(ref)
        uploader = Uploader(team.catalogue, team.memos, afresh=afresh)
        versions = team.catalogue.names(folder)
        newest = versions[0] if versions else None
        if newest and newest.digest == digest and uploader.is_whole(newest):
            return False
        if objection := Gate(team.places, team.environment, allowed).against_snapshot(store, ref):
            raise WithheldError(objection)
        ref = without_verdict(ref)
        name = EntryName(folder, layout.new_stamp(newest), digest)
        uploader.upload(name, ref.encode(), ref, store.blobs, versions)
    return True


def pull_snapshot(team: Team, ref_name: bytes, *, force: bool) -> bool:
    """False if it is here already. Without `force` it replaces only what the remote also has."""
    versions = team.catalogue.names(layout.snapshot_folder(ref_name))
    if not versions:
        raise RemoteError(f"has no snapshot named {_shown(ref_name)}; push it first")
    entry = team.catalogue.entry(versions[0])
    with refusing("snapshot"):
        ref = Ref.decode(entry.content)
        if ref.blobs or len(ref.trees) != 1:
            raise DamagedError("it is not one tree")

    with team.places.open_data() as store:

        def replaceable() -> Ref | None:
            ours = store.refs.get(ref_name)
            if ours is None or force or ours.trees == ref.trees:
                return ours
            if _digest_of(ours) in (version.digest for version in versions):
                return ours
            raise SnapcacheError(
                f"the snapshot {_shown(ref_name)} here was never pushed, and a pull would "
                "replace it; push it, or pass --force"
            )

        replaceable()
        download(team.catalogue, versions[0], entry, ref, store.blobs, team.memos)
        ours = replaceable()  # it may have been saved meanwhile
        # Our own verdict knows more than none.
        if ours is None or _digest_of(ours) != _digest_of(ref):
            store.refs.set(ref_name, without_verdict(ref))
    return ours is None or ours.trees != ref.trees


def _digest_of(ref: Ref) -> str:
    return digest_bytes(without_verdict(ref).encode()).hex()


def _shown(ref_name: bytes) -> str:
    return os.fsdecode(ref_name.partition(b"/")[2])
