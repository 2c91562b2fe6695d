"""Says why a remote has no record that serves here. It moves no blob."""

from __future__ import annotations

import os
from itertools import islice

from snapcache.paths import some_of
from snapcache.records.disk import Disk
from snapcache.records.explanations import describe_failure, differing_parts
from snapcache.records.key import Key
from snapcache.records.lookup import (
    Match,
    all_failures,
    binding_of,
    differing_streams,
    is_from_elsewhere,
    known_variables,
)
from snapcache.records.record import Record
from snapcache.records.storage import record_id
from snapcache.records.task import Task
from snapcache.team.errors import RefusedEntryError
from snapcache.team.finding import RemoteFinding
from snapcache.team.layout import EntryName, records_folder
from snapcache.team.search import candidates
from snapcache.team.shared import was_removed
from snapcache.team.team import Team
from snapcache_store.store import Store

_OTHER_KEYS_TRIED = 8
_MAX_DIFFERENCES = 50


def explain_remote(team: Team, task: Task, key: Key) -> RemoteFinding:
    catalogue = team.catalogue
    refusals: list[RefusedEntryError] = []
    findings = []
    names = catalogue.names(records_folder(key.prefix))
    with team.places.open_cache() as store:
        disk = Disk(task.workspace, store.stat_cache)
        for name, record, _, _ in candidates(
            catalogue, names or _newest_of_other_keys(team, key), task, disk, refusals
        ):
            findings.append(_finding(name, record, task, key, store, disk))
            if findings[-1].would_hit:
                return findings[-1]
    if refusals and not findings:
        raise refusals[0]
    nothing = RemoteFinding(False, "", "it has no record of this command", [])
    return min(findings, key=lambda finding: len(finding.differences), default=nothing)


def _newest_of_other_keys(team: Team, key: Key) -> list[EntryName]:
    newest: dict[str, EntryName] = {}
    for name in team.catalogue.names(records_folder(key.command_prefix)):
        newest.setdefault(name.folder, name)
    return list(newest.values())[:_OTHER_KEYS_TRIED]


def _finding(
    name: EntryName, record: Record, task: Task, key: Key, store: Store, disk: Disk
) -> RemoteFinding:
    failures = all_failures(record, disk, task.environment, strict=task.options.strict)
    differences = [
        *(_describe_part(part, record, key) for part in differing_parts(record.parts, key.parts)),
        *(f"{stream} differs" for stream in differing_streams(record, key)),
        *(describe_failure(failure, disk) for failure in islice(failures, _MAX_DIFFERENCES)),
    ][:_MAX_DIFFERENCES]
    is_here = store.refs.get(name.record_name) is not None
    if (
        not differences
        and is_here
        and (bound := binding_of(store, name.record_name, record, disk, task.environment))
    ):
        differences.append(f"it belongs to {os.fsdecode(record.workspace)}: {bound}")
    if not differences:
        # The outputs of one that is not here can't be searched.
        searched = (
            record
            if is_here
            else Record(
                argv=record.argv,
                workspace=record.workspace,
                observations=record.observations,
                details=record.details,
            )
        )
        match = Match(name.record_name if is_here else name.key.encode(), searched)
        known = known_variables(store, match, key, disk, task.environment, task.options.strict)
        differences += (f"{variable} differs, and {how}" for variable, how in known.items())
    if not differences and was_removed(store, name.record_name):
        differences.append("it was removed here; `snapcache pull` brings it back")
    if differences:
        sentence = f"against its nearest record, {some_of(differences)}"
    elif is_from_elsewhere(record, task.roots) and not is_here:
        sentence = (
            "it has a record whose observations hold here; it serves unless its outputs hold "
            f"the path {os.fsdecode(record.workspace)}"
        )
    else:
        sentence = "it has a record whose observations hold here"
    return RemoteFinding(not differences, record_id(name.record_name), sentence, differences)


def _describe_part(part: str, record: Record, key: Key) -> str:
    if part.startswith("$") and (part in record.parts) != (part in key.parts):
        return f"{part} is {'set only' if part in key.parts else 'not set'} here"
    return f"{part} differs"
