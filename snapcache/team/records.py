"""Moves records between the cache store and a remote."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from snapcache.engine.secrets.gate import Gate
from snapcache.engine.secrets.verdict import note_for
from snapcache.records.disk import Disk
from snapcache.records.key import Key
from snapcache.records.lookup import (
    MAX_TRIES,
    Match,
    binding_of,
    differing_streams,
    is_from_elsewhere,
    known_variables,
)
from snapcache.records.record import Record
from snapcache.records.storage import record_digest, ref_for
from snapcache.records.task import Task
from snapcache.records.terms import EVERY_VARIABLE, terms_of
from snapcache.records.volatile import differing_variables
from snapcache.team import layout
from snapcache.team.download import download
from snapcache.team.errors import GoneError, RefusedEntryError, WithheldError
from snapcache.team.layout import EntryName
from snapcache.team.search import Candidate, candidates, fingerprint
from snapcache.team.shared import note_shared, was_removed
from snapcache.team.team import Team
from snapcache.team.upload import Uploader
from snapcache_store.refs import Ref
from snapcache_store.store import Store


def untried_names(team: Team, key: Key) -> list[EntryName]:
    """The key's remote records, but for those that the local lookup has just refused."""
    # Before the request, during which another run may bring the very record.
    with team.places.open_cache() as store:
        tried = {name for name, _ in store.refs.last_uses(key.prefix)[:MAX_TRIES]}
    names = team.catalogue.names(layout.records_folder(key.prefix))
    return [name for name in names if name.record_name not in tried]


def fetch_record(
    team: Team, task: Task, names: Sequence[EntryName], key: Key | None
) -> dict[bytes, bool]:
    """Of one key's records, store the newest that serves here.

    Returns the names of those whose observations hold, each with whether it is new to the store.
    For a run, whose key is given, it fetches nothing that takes longer than its command would, or
    that was removed from this cache.
    """
    stored: dict[bytes, bool] = {}
    refusals: list[RefusedEntryError] = []
    wait_budget = team.catalogue.remote.wait_budget
    with team.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        for candidate in candidates(team.catalogue, names, task, disk, refusals):
            record = candidate.record
            if not candidate.holds or (key and _is_ruled_out(record, key)):
                continue
            # That a record is bound, or knows a variable, shows only once its outputs are here. If
            # one did, so will the next.
            has_other_variables = key and differing_variables(record, key)
            if stored and (has_other_variables or is_from_elsewhere(record, task.roots)):
                continue
            name = candidate.name.record_name
            if is_new := store.refs.get(name) is None:
                if key and was_removed(store, name):
                    break  # and older ones are no more to be trusted
                if key:
                    wait_budget.limit_download(candidate.record.seconds)
                try:
                    _store(team, store, candidate)
                except RefusedEntryError as refusal:
                    refusals.append(refusal)
                    continue
            stored[name] = is_new
            is_strict, match = task.options.strict, Match(name, record)
            if not binding_of(store, name, record, disk, task.environment) and not (
                key and known_variables(store, match, key, disk, task.environment, is_strict)
            ):
                return stored
    if refusals and not stored:
        raise refusals[0]
    return stored


def _is_ruled_out(record: Record, key: Key) -> bool:
    known, differing = set(terms_of(record).known), differing_variables(record, key)
    is_known = bool(differing) and (EVERY_VARIABLE in known or not known.isdisjoint(differing))
    return is_known or bool(differing_streams(record, key))


def push_record(
    team: Team,
    name: bytes,
    *,
    ran_with: Mapping[bytes, bytes] | None,
    allowed: Sequence[str] = (),
    afresh: bool = False,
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
        gate = Gate(team.places, team.environment, allowed, ran_with)
        if objection := gate.against_record(store, name):
            raise WithheldError(objection)
        digest = record_digest(name)
        content = store.blobs.get(digest)
        record = Record.decode(content)
        stamp = layout.new_stamp(siblings[0] if siblings else None)
        entry_name = EntryName(folder, stamp, digest.hex(), *fingerprint(record))
        ref = Ref(record.blobs(), ref_for(name, record).trees)
        uploader.upload(entry_name, content, ref, store.blobs, kin())
    return True


def _store(team: Team, store: Store, candidate: Candidate) -> None:
    name, record, entry, _ = candidate
    with store.blobs.writer() as writer:
        writer.add(entry.content, raw=True)
    # It has passed its writer's gate.
    ref = ref_for(name.record_name, record, note_for(()))
    download(team.catalogue, name, entry, ref, store.blobs, team.memos)
    store.refs.set(name.record_name, ref)
    note_shared(store, name.record_name)
