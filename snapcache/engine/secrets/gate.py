"""The one gate of every way out of a store: an upload, a batch, `push` and `export`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property

from snapcache.engine.secrets import unjudged
from snapcache.engine.secrets.marks import marks_in
from snapcache.engine.secrets.search import Search, first_places, secrets_in
from snapcache.engine.secrets.snapshots import MARKS
from snapcache.engine.secrets.verdict import Finding, Source, allowance, fields_of, findings_in
from snapcache.places import Places
from snapcache.records.storage import load_record
from snapcache_store.refs import Ref
from snapcache_store.store import Store

_MOST_TOLD, _MOST_ADVISED = 3, 12


class Gate:
    """Each method gives the objection to letting a thing out, with its remedy; or else "".

    `environment` is the caller's. `allowed` is the setting `allow-secrets`. Just after a run,
    `ran_with` are its variables; nothing is known then that its verdict does not say.
    """

    def __init__(
        self,
        places: Places,
        environment: Mapping[bytes, bytes],
        allowed: Sequence[str] = (),
        ran_with: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self._places = places
        self._environment = environment
        self._is_allowed = allowance(allowed)
        self._is_after_run = ran_with is not None
        self._sought = secrets_in(environment, ran_with or {})
        self._search: tuple[Store, Search] | None = None

    def against_record(self, store: Store, name: bytes) -> str:
        ref = store.refs.get(name)
        verdict = findings_in(ref.note) if ref else None
        if verdict is not None and self._is_after_run:
            return self._objection(verdict)
        if self._search is None or self._search[0] is not store:
            self._search = store, Search(store.blobs, self._sought)
        record = load_record(store, name)
        found = self._search[1].in_record(record)
        if verdict is not None:
            return self._objection([*verdict, *found])
        objection = self._objection([*unjudged.remembered_findings(store, name), *found])
        if objection or self._is_after_run:
            return objection
        names = unjudged.unknown_secrets(record, self._passed.get(name, ()), self._environment)
        if unknown := [Source(each) for each in names if not self._is_allowed(Source(each))]:
            return (
                f"it ran with ${os.fsdecode(unknown[0].name)}, which has another value here, and "
                f"an earlier release stored it unsearched; {_remedy(unknown)}"
            )
        return ""

    def against_snapshot(self, store: Store, ref: Ref) -> str:
        marks = [
            mark
            for mark in marks_in(fields_of(ref.note).get(MARKS))
            # A value that is at hand is found much sooner.
            if not any(mark.name == at.name and mark.is_of(text) for text, at in self._sought)
        ]
        search = Search(store.blobs, self._sought, marks)
        found = [finding for tree in ref.trees for finding in search.in_tree(tree)]
        return self._objection([*(findings_in(ref.note) or ()), *found])

    @cached_property
    def _passed(self) -> dict[bytes, Sequence[str]]:
        return unjudged.passed_variables(self._places)

    def _objection(self, findings: Sequence[Finding]) -> str:
        found = [each for each in first_places(findings) if not self._is_allowed(each.source)]
        if not found:
            return ""
        # One sentence for each variable and each file.
        told = list({each.file or each.name: each.sentence for each in reversed(found)}.values())
        more = f", and {len(told) - _MOST_TOLD} more" if len(told) > _MOST_TOLD else ""
        sentences = ", ".join(told[::-1][:_MOST_TOLD])
        return f"{sentences}{more}; {_remedy([each.source for each in found])}"


def _remedy(sources: Sequence[Source]) -> str:
    # A comma parts two entries of the setting.
    parted = (os.fsdecode(source.file or source.name).partition(",") for source in sources)
    names = list(dict.fromkeys(start + ("*" if comma else "") for start, comma, _ in parted))
    flag = shlex.quote(",".join(names[:_MOST_ADVISED]))
    return f"if that may leave, give `push` or `export` the flag --allow-secret={flag}"
