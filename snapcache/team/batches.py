"""Moves the records of a command's subtasks to and from a remote, many in one entry.

A batch has the form of a record, so that servers and older clients take it for one. It lists its
members' names, and its index holds their records and all their blobs.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from snapcache.engine.secrets.gate import Gate
from snapcache.engine.secrets.verdict import note_for
from snapcache.records.disk import Disk
from snapcache.records.key import ANY_LOGIN, Key
from snapcache.records.matching import failing
from snapcache.records.record import FILE, Record
from snapcache.records.storage import load_record, record_digest, ref_for
from snapcache.records.subtask_details import details_of
from snapcache.records.task import Task
from snapcache.records.validation import checked_record
from snapcache.team import layout
from snapcache.team.batch_ages import fetch_each, is_batch_due
from snapcache.team.batch_choice import BATCH_ARGV, Label, batch_key, label_of, worth_fetching
from snapcache.team.catalogue import refusing
from snapcache.team.download import download_part
from snapcache.team.errors import WithheldError
from snapcache.team.formats import SHORT_DIGEST_SIZE, Index
from snapcache.team.layout import EntryName
from snapcache.team.shared import memo_name
from snapcache.team.team import Team
from snapcache.team.upload import Uploader
from snapcache_store.digest import Digest, digest_bytes
from snapcache_store.errors import DamagedError
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_MEMBERS = "members"
_SEEN = b"team/batch/"
# Below this many bytes, a second request costs more than the outputs that may be useless.
_FETCHED_WHOLE = 1 << 20
# Where each machine has its own compilers.
_SYSTEM = (b"/usr/", b"/opt/", b"/lib/", b"/bin/")


def push_batch(
    team: Team,
    task: Task,
    names: Collection[bytes],
    *,
    ran_with: Mapping[bytes, bytes] | None,
    allowed: Sequence[str] = (),
    afresh: bool = False,
) -> bool:
    """False if the remote has had them all.

    A member that holds a secret is left out. WithheldError is raised once the others are there.
    """
    key, withheld, has_moved = batch_key(task), "", False
    if ran_with is not None:
        allowed = task.options.allow_secrets
    gate = Gate(team.places, team.environment, allowed, ran_with)
    with team.places.open_cache() as store:
        records = dict(_loaded(store, names))
        for name in list(records):
            if objection := gate.against_record(store, name):
                withheld = withheld or objection
                del records[name]
        for any_login in sorted({ANY_LOGIN in record.parts for record in records.values()}):
            label = label_of(task, any_login=any_login)
            members = {n: r for n, r in records.items() if (ANY_LOGIN in r.parts) == any_login}
            is_new = afresh or not all(map(store.refs.get, map(memo_name, members)))
            if is_new or is_batch_due(team, key, label.line, by_hand=ran_with is None):
                _upload(team, store, key, label, members, afresh)
                has_moved = True
    if withheld:
        raise WithheldError(withheld)
    return has_moved


def fetch_batches(team: Team, task: Task, *, for_a_run: bool) -> list[bytes]:
    """Store the members of this command's newest batches, and return the names of the new ones.

    A task with no words stands for every command. For a run it waits no longer than they took.
    """
    sizes = team.catalogue.sizes(layout.records_folder(batch_key(task).prefix))
    if task.argv:
        labels = [label_of(task, any_login=any_login) for any_login in (False, True)]
    else:
        labels = list({name.paths: Label(name.paths, name.contents) for name in sizes}.values())
    chosen = [name for label in labels for name in worth_fetching(sizes, label)]
    with team.places.open_cache() as store:
        unseen = [name for name in chosen if not store.refs.get(_SEEN + name.digest.encode())]
        return fetch_each(team, chosen, unseen, lambda n: _fetch(team, store, task, n, for_a_run))


def is_batch(name: EntryName) -> bool:
    return name.record_name.startswith(Key(BATCH_ARGV, b".", {}).command_prefix)


def _upload(
    team: Team, store: Store, key: Key, label: Label, records: Mapping[bytes, Record], afresh: bool
) -> None:
    content = Record(
        argv=BATCH_ARGV,
        parts=key.parts,
        created=time.time(),
        seconds=sum(record.seconds for record in records.values()),
        details={_MEMBERS: list(records)},
    ).encode()
    folder = layout.records_folder(key.prefix)
    siblings = team.catalogue.names(folder)
    stamp = layout.new_stamp(siblings[0] if siblings else None)
    name = EntryName(folder, stamp, digest_bytes(content).hex(), *label)
    # The records come first, so that a reader gets them in one range.
    outputs = (digest for record in records.values() for digest in record.blobs())
    ref = Ref([*map(record_digest, records), *outputs])
    kin = sorted(siblings, key=lambda sibling: sibling.paths != name.paths)
    uploader = Uploader(team.catalogue, team.memos, afresh=afresh)
    uploader.upload(name, content, ref, store.blobs, kin)
    memos = (*map(memo_name, records), _SEEN + name.digest.encode())
    store.refs.set_all(dict.fromkeys(memos, Ref()))


def _fetch(team: Team, store: Store, task: Task, name: EntryName, for_a_run: bool) -> list[bytes]:
    batch, entry = team.catalogue.record(name)
    if for_a_run:
        team.catalogue.remote.wait_budget.limit_download(batch.seconds)
    with refusing("batch"):
        # One that has a memo is here already, or was removed on purpose.
        members = [member for member in _members(batch) if not store.refs.get(memo_name(member))]
        digests = list(map(record_digest, members))
    index = team.catalogue.index(name.index_key, entry.index_digest) if members else {}
    is_small = sum(place.end - place.start for place in index.values()) < _FETCHED_WHOLE
    first = index if is_small else _part(index, digests)
    download_part(team.catalogue, first, digests, store.blobs, team.memos)
    disk, refs = Disk(task.workspace, store.stat_cache), {}
    unwanted: set[Digest] = set(map(record_digest, _members(batch)))
    with refusing("record"):
        for member, digest in zip(members, digests, strict=True):
            record = checked_record(member, store.blobs.get(digest))
            if details_of(record) and not record.snapshot and _has_tools_of(record, disk):
                refs[member] = ref_for(member, record, note_for(()))
            else:
                unwanted.update(record.blobs())
    outputs = [digest for ref in refs.values() for digest in ref.blobs]
    # The index does not tell whose chunks are whose, so all comes that is not known to be useless.
    useless = _part(index, unwanted.difference(outputs))
    wanted = {short: place for short, place in index.items() if short not in useless}
    download_part(team.catalogue, wanted if refs else {}, outputs, store.blobs, team.memos)
    memos = (*map(memo_name, refs), _SEEN + name.digest.encode())
    store.refs.set_all({**refs, **dict.fromkeys(memos, Ref())})
    return list(refs)


def _part(index: Index, digests: Collection[Digest]) -> Index:
    shorts = {digest[:SHORT_DIGEST_SIZE] for digest in digests}
    return {short: index[short] for short in shorts if short in index}


def _members(batch: Record) -> Sequence[bytes]:
    members = batch.details.get(_MEMBERS)
    if not isinstance(members, tuple) or not all(isinstance(name, bytes) for name in members):
        raise DamagedError("it does not list its records")
    return members


def _has_tools_of(record: Record, disk: Disk) -> bool:
    """Its other inputs may yet be made by the command, but not these."""
    tools = [
        row for row in record.observations if row.kind == FILE and row.path.startswith(_SYSTEM)
    ]
    return next(failing(tools, disk), None) is None


def _loaded(store: Store, names: Collection[bytes]) -> Iterator[tuple[bytes, Record]]:
    for name in sorted(names):
        with suppress(DamagedError):
            if store.refs.get(name):
                yield name, load_record(store, name)
