"""A real run of a subtask, in a worker."""

from __future__ import annotations

import os

from snapcache.backends.native import Native
from snapcache.capture.log_writer import LogWriter
from snapcache.capture.observations import with_any_old_outputs
from snapcache.capture.policy import Policy
from snapcache.capture.replayed_touches import encode_uses
from snapcache.capture.run_record import capture
from snapcache.capture.tools import subtasks as tools
from snapcache.engine.endings import check_end
from snapcache.engine.kind import Run
from snapcache.engine.subtask import containment, trust
from snapcache.engine.subtask.reputation import STEADY, UNSTEADY, reputation_of, set_reputation
from snapcache.engine.subtask.trial import Trial
from snapcache.paths import is_within, record_path
from snapcache.process.descriptors import FILE, NULL
from snapcache.reasons import Reason, UncacheableError
from snapcache.records.key import ANY_LOGIN, Key
from snapcache.records.outcome import MISS, Outcome
from snapcache.records.record import Record
from snapcache.records.storage import drop_record
from snapcache.records.subtask_details import SubtaskDetails
from snapcache.tracing.trace import BYTES_USED, EXECUTED, OPENED, SHARED, UNLINKED, Touch
from snapcache_store.store import Store


class SubtaskRun(Run):
    def __init__(self, trial: Trial, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._trial = trial
        self._log = LogWriter(())
        self._grounds = ""

    def execute(self, untraceable: str) -> None:
        trial, subtask = self._trial, self._trial.subtask
        trial.ending = ending = subtask.run(may_nest=trial.standing != tools.KNOWN)
        if trial.standing == tools.KNOWN:
            # rustc locks a folder that is its own.
            subtask.use = subtask.use._replace(has_locked=False)
        self.outcome.status, self.outcome.command_seconds = ending.status, ending.seconds
        if self.outcome.kind != MISS:
            return
        if ending.status > 0 and trial.expected:
            with trial.task.places.open_cache() as store:
                self._judge(store, "its exit code")
        check_end(trial.task, ending)
        outputs = {n: d for n, d in subtask.state.descriptors.items() if n in (1, 2)}
        files = {n: d.identity for n, d in outputs.items() if d.kind == FILE}
        containment.check_run(ending, subtask.trace, subtask.use, files)
        self._grounds = trust.grounds_for(trial.standing, ending.own_seconds, ending.idle_seconds)
        streams = {outputs[n].identity: n for n in sorted(outputs, reverse=True)}
        for _, identity, data in subtask.use.frames or ():
            self._log.add(streams[identity], data)

    def capture(self, store: Store) -> Record:
        trial, task, subtask = self._trial, self._trial.task, self._trial.subtask
        assert trial.ending
        is_light = self._grounds == trust.LIGHT
        if is_light and reputation_of(store, trial.keys.usual) == UNSTEADY:
            set_reputation(store, trial.keys.usual, UNSTEADY)
            raise UncacheableError(Reason.UNSTEADY)
        self._apply_profile()
        policy, backend = self._policy(), Native(task.workspace)
        key, ending = trial.keys.usual, trial.ending
        try:
            record = capture(task, key, backend, ending, policy, store, self._log, is_subtask=True)
        except UncacheableError as error:
            written = error.detail.partition("\0")[0]
            touch = subtask.trace.touches.get(os.fsencode(written))
            if error.reason is not Reason.WROTE_OUTSIDE or (touch and _is_log(touch)):
                raise
            # The usual advice is to ignore it, which holds only for a subtask's log.
            raise UncacheableError(
                Reason.NOT_SELF_CONTAINED, f"it wrote {written}, outside the workspace"
            ) from None
        if path := subtask.was_disturbed():
            raise UncacheableError(Reason.CHANGED_DURING_RUN, self._name(path))
        containment.check_record(record, subtask.trace)
        if trial.standing == tools.KNOWN and not task.options.strict:
            record.observations = with_any_old_outputs(record, self._unread_outputs())
        if trial.expected:
            self._judge(store, trust.difference(trial.expected.record, record))
        if is_light and reputation_of(store, trial.keys.usual) == STEADY:
            self._grounds = trust.PROVEN
        details = SubtaskDetails(
            self._grounds,
            trial.run,
            trial.ending.cpu_seconds,
            subtask.assignment.jobs,
            encode_uses(record, subtask.trace),
        )
        record.details = {**record.details, **details.stored()}
        trial.use_key(self._key_for(record))
        return record

    def close(self) -> None:
        self._log.close()

    def _judge(self, store: Store, difference: str) -> None:
        """The run takes the place of the record that it was compared with."""
        trial = self._trial
        assert trial.expected
        drop_record(store, trial.expected.name)
        trial.difference = difference if trial.is_verification else ""
        if trial.standing == tools.UNLISTED and self._grounds != trust.HEAVY:
            set_reputation(store, trial.keys.usual, UNSTEADY if difference else STEADY)
            if difference and self._grounds:
                raise UncacheableError(Reason.UNSTEADY)
        if trial.difference and self._grounds:
            # Which of the two is right, if either, is not known.
            raise UncacheableError(Reason.RECORD_DIFFERED)

    def _policy(self) -> Policy:
        """What the command may ignore can still pass from one of its programs to the next.

        So of the user's `ignore`, only a log outside the workspace that it adds to is left out.
        """
        task, touches = self._trial.task, self._trial.subtask.trace.touches
        if not task.options.ignore:
            return Policy(task, task.workspace)
        is_ignored = Policy(task, task.workspace).ignores_for_all
        for path, touch in list(touches.items()):
            if _is_log(touch) and not is_within(path, task.workspace) and is_ignored(path):
                del touches[path]
        options = task.options.copy()
        options.ignore = ()
        return Policy(task.with_options(options), task.workspace)

    def _apply_profile(self) -> None:
        task, touches = self._trial.task, self._trial.subtask.trace.touches
        for folder in tools.searched_folders(task.argv):
            if touch := touches.get(os.path.realpath(os.path.join(task.folder, folder))):
                touch.listing = None

    def _unread_outputs(self) -> set[bytes]:
        task, touches = self._trial.task, self._trial.subtask.trace.touches
        paths = tools.outputs_among(task.argv, touches)
        return {record_path(p, task.workspace) for p in paths if _is_as_if_new(touches[p])}

    def _key_for(self, record: Record) -> Key:
        trial, use = self._trial, self._trial.subtask.use
        descriptors = trial.subtask.state.descriptors
        others = {d.identity for n, d in descriptors.items() if n not in (1, 2)}
        # A known tool's runtime may ask what its input is. Only reading it makes that matter.
        has_asked = trial.standing != tools.KNOWN and use.asked & {None, *others}
        if has_asked or use.used & others:
            return trial.keys.inquisitive
        is_heard = all(n in descriptors and descriptors[n].kind != NULL for n in (1, 2))
        is_silent = trial.standing == tools.KNOWN and is_heard and not record.log
        if not is_silent:
            return trial.keys.usual
        is_plain = ANY_LOGIN in trial.keys.portable.parts and not any(
            map(_may_read_login, trial.subtask.trace.touches.values())
        )
        return trial.keys.portable if is_plain else trial.keys.silent

    def _name(self, path: bytes) -> str:
        return os.fsdecode(record_path(path, self._trial.task.workspace))


def _is_as_if_new(touch: Touch) -> bool:
    """A file that is rewritten in place keeps its mode, which a new one might not get."""
    keeps_mode = touch.mode and not touch.flags & UNLINKED
    is_odd = keeps_mode and touch.mode & 0o7777 != touch.creation_mode
    return not (touch.flags & BYTES_USED or is_odd)


def _is_log(touch: Touch) -> bool:
    return touch.flags & (SHARED | OPENED) == SHARED


def _may_read_login(touch: Touch) -> bool:
    """A wrapper in the place of a compiler's stage, or a specs file that gcc found by itself."""
    if touch.flags & EXECUTED:
        return not tools.ignores_login(touch.path)
    return bool(touch.mode) and touch.path.endswith(b"/specs")
