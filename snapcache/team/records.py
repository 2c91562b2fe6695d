"""Moves records between the cache store and a remote."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from snapcache.records.disk import Disk
from snapcache.records.lookup import binding_of, is_from_elsewhere
from snapcache.records.record import Record
from snapcache.records.storage import record_digest, ref_for
from snapcache.records.task import Task
from snapcache.team import layout
from snapcache.team.download import download
from snapcache.team.errors import GoneError, RefusedEntryError, WithheldError
from snapcache.team.layout import EntryName
from snapcache.team.search import Candidate, candidates, fingerprint
from snapcache.team.secrets import SecretSearch, check_was_run_with
from snapcache.team.shared import note_shared, was_removed
from snapcache.team.team import Team
from snapcache.team.upload import Uploader
from snapcache_store.digest import Digest
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_WITHHELD = b"team/withheld/"


def fetch_record(
    team: Team, task: Task, names: Sequence[EntryName], *, for_a_run: bool
) -> dict[bytes, bool]:
    """Of one key's records, store the newest that serves here.

    Returns the names of those whose observations hold, each with whether it is new to the store.
    For a run, and not by hand, it fetches nothing that takes longer than its command would, or
    that was removed from this cache.
    """
    stored: dict[bytes, bool] = {}
    refusals: list[RefusedEntryError] = []
    wait_budget = team.catalogue.remote.wait_budget
    with team.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        for candidate in candidates(team.catalogue, names, task, disk, refusals):
            # That a record is bound shows only once its outputs are here. If one from another
            # checkout was, so will the next be.
            if not candidate.holds or (
                stored and is_from_elsewhere(candidate.record, task.workspace)
            ):
                continue
            name = candidate.name.record_name
            if is_new := store.refs.get(name) is None:
                if for_a_run and was_removed(store, name):
                    break  # and older ones are no more to be trusted
                if for_a_run:
                    wait_budget.limit_download(candidate.record.seconds)
                try:
                    _store(team, store, candidate)
                except RefusedEntryError as refusal:
                    refusals.append(refusal)
                    continue
            stored[name] = is_new
            if not binding_of(store, name, candidate.record, disk):
                return stored
    if refusals and not stored:
        raise refusals[0]
    return stored


def push_record(
    team: Team, name: bytes, *, ran_with: Mapping[bytes, bytes] | None, afresh: bool = False
) -> bool:
    """False if the remote has it already. Raises GoneError, or WithheldError for a secret.

    `ran_with` are the command's own variables, which are known only just after its run.
    """
    folder = layout.records_folder(name.rpartition(b"/")[0])
    uploader = Uploader(team.catalogue, team.memos, afresh=afresh)
    siblings = team.catalogue.names(folder)
    same = next((other for other in siblings if other.record_name == name), None)
    is_there = same is not None and uploader.is_whole(same)

    def kin() -> Iterator[EntryName]:
        yield from siblings or team.catalogue.names(folder.rpartition("/")[0])

    with team.places.open_cache() as store:
        # The caller learned the name from a store that has since been closed.
        if store.refs.get(name) is None:
            raise GoneError
        note_shared(store, name)
        if is_there:
            return False
        digest = record_digest(name)
        content = store.blobs.get(digest)
        record = Record.decode(content)
        search = SecretSearch(store.blobs, team.environment, ran_with or {})
        check_secrets(team, store, record, digest, ran_with, search)
        stamp = layout.new_stamp(siblings[0] if siblings else None)
        entry_name = EntryName(folder, stamp, digest.hex(), *fingerprint(record))
        ref = Ref(record.blobs(), ref_for(name, record).trees)
        uploader.upload(entry_name, content, ref, store.blobs, kin())
    return True


def check_secrets(
    team: Team,
    store: Store,
    record: Record,
    digest: Digest,
    ran_with: Mapping[bytes, bytes] | None,
    search: SecretSearch,
) -> None:
    """Raises WithheldError."""
    # A later push may run where the secret is not set, so a find is remembered.
    memo = _WITHHELD + digest.hex().encode()
    if earlier := store.refs.get(memo):
        raise WithheldError(os.fsdecode(earlier.note))
    try:
        search.in_record(record)
    except WithheldError as error:
        store.refs.set(memo, Ref(note=os.fsencode(str(error))))
        raise
    if ran_with is None:
        check_was_run_with(record, team.environment)


def _store(team: Team, store: Store, candidate: Candidate) -> None:
    name, record, entry, _ = candidate
    with store.blobs.writer() as writer:
        writer.add(entry.content, raw=True)
    ref = ref_for(name.record_name, record)
    download(team.catalogue, name, entry, ref, store.blobs, team.memos)
    store.refs.set(name.record_name, ref)
    note_shared(store, name.record_name)
