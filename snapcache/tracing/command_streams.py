"""Notes which inherited descriptors a command uses or asks about. Only those are its inputs."""

from __future__ import annotations

import os

from snapcache.tracing.streams import Streams, identity_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from snapcache.tracing.recorder import Recorder
    from snapcache.tracing.streams import Console, Identity, StreamUse
    from snapcache.tracing.tracee import ExitHook, Tracee

_LOW_32 = 0xFFFFFFFF


class CommandStreams(Streams):
    """`unreplayable` are among the `inherited`. The rest are files to read, or /dev/null."""

    def __init__(
        self,
        recorder: Recorder,
        inherited: Collection[int],
        unreplayable: Collection[int],
        console: Console,
    ) -> None:
        super().__init__(recorder, {n: identity_of(n) for n in unreplayable}, console)
        self._asked = recorder.trace.asked
        self._watched = set(inherited)
        self._numbers: dict[Identity | None, list[int]] = {}
        for number in inherited:
            self._numbers.setdefault(identity_of(number), []).append(number)
        # Paths may begin at a folder's descriptor, unseen.
        self._asked.update(filter(os.path.isdir, inherited))
        recorder.resolver.on_descriptor = self._reach

    def absorb(self, use: StreamUse) -> None:
        super().absorb(use)
        for identity in use.asked:
            self._note_asked(identity)

    def question(self, tracee: Tracee, descriptor: int) -> None:
        if descriptor & _LOW_32 in self._watched or tracee.process.stepping:
            self._note_asked(identity_of(tracee.descriptor_link(descriptor)))

    def _note_asked(self, identity: Identity | None) -> None:
        self._asked.update(self._numbers.get(identity, ()))

    def _note_use(self, identity: Identity | None) -> None:
        self._note_asked(identity)
        super()._note_use(identity)

    def _duplicate(self, tracee: Tracee, call: tuple[int, ...]) -> ExitHook | None:
        number = call[1] & _LOW_32
        identity = identity_of(tracee.descriptor_link(number))
        is_followed = identity in self._names
        # A shell keeps stdin aside for each `<`, so that alone is no use of a stream.
        if identity is None or (number in self._watched and (number or not is_followed)):
            self._reach(tracee.descriptor_link(number))
        return self._follow_copy(tracee) if is_followed else None

    def _reach(self, link: bytes) -> None:
        if identity := identity_of(link):
            self._note_asked(identity)
        else:
            self._asked.add(int(link.rpartition(b"/")[2]))
