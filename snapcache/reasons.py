"""Every reason why a run was no hit, or was not stored. Messages, reports and stats share them."""

from __future__ import annotations

from snapcache.light_enum import Enum


class Reason(Enum):
    """The value is a sentence that a user can act on; `{}` stands for the detail."""

    # Why there was no hit.
    FIRST_RUN = "no record of this command yet"
    KEY_DIFFERS = "{} changed"
    INPUT_CHANGED = "{}"
    BOUND = "its record belongs to another checkout ({}); run it once here"
    NOT_REPLAYABLE = "its record can't be replayed here ({})"
    REFRESH = "--refresh was given"
    RECORD_DAMAGED = "its record was damaged ({}) and has been dropped"
    RECORD_DIFFERED = "its record differed from a real run, and has been dropped"

    # Why the run was not stored.
    NO_CACHE = "--no-cache was given"
    NESTED = "it runs inside another snapcache, which observes it"
    CACHE_UNUSABLE = "the cache can't be used: {}; run `snapcache doctor`"
    NOT_STARTED = "it could not start: {}"
    FAILED = "it ended with {}, and only a success is stored"
    TIMED_OUT = "it was stopped after {}; raise --timeout to give it longer"
    INTERRUPTED = "it was interrupted ({}); let it finish to store it"
    LEFTOVER = "it left a process running ({}); turn off the tool's daemon, or wait for it"
    READ_STREAM = "it used {}, which can't be replayed; redirect that from a file or /dev/null"
    NETWORK = (
        "it reached {}; if the answer can't change the result, pass --allow-network, "
        "or add `allow-network = true` to snapcache.toml"
    )
    WROTE_OUTSIDE = "it wrote {}, outside the workspace; if that is only a cache or a log, add {}"
    WROTE_GIT = "it wrote {}; run the git step outside snapcache"
    OUTSIDE_EFFECT = "it acted outside the workspace ({}); run that step outside snapcache"
    CHANGED_DURING_RUN = "{} was changed by something else during the run; run it again"
    SAW_OWN_OUTPUT = "it looked at {}, where its own output goes; send the output elsewhere"
    DEPENDS_ON_TIME = "it depends on the times of files ({}); run that step outside snapcache"
    SIGNALLED = (
        "one of its processes was signalled from outside, or ran out of memory; run it again"
    )
    LOCK_BUSY = "it found {} locked; run it again once that is free"
    STALE_CACHE = "its tool's own cache may be stale ({}); {}"
    ASKED_TERMINAL = (
        "it asked the terminal a question, which a replay must not; redirect its output"
    )
    UNSUPPORTED_CHANGE = "a replay can't restore {}; run that step outside snapcache"
    KEEPS_TIMES = (
        "{} holds the times of files, which no replay can keep; its build runs over subtasks"
    )
    INCOMPLETE_TRACE = "not all that it did could be seen ({}); run that step outside snapcache"
    UNTRACEABLE = "it can't work while traced ({}); run it again, and it will run untraced"
    UNWATCHED = "others' writes to its outputs could not be watched for; raise the sysctl {}"
    UNDECLARED_WRITE = "{} changed while it ran untraced; add that as an --output, or to `ignore`"
    UNTRACED = "it ran untraced ({}); declare what it reads with --input to cache it"

    # Why a subtask ran although a record's observations hold.
    UNPROVEN = "it is quick, so it runs until it has given the same result twice"
    REPEATED = "its record was made or replayed earlier in this run"
    NOT_ALONE = "it adds to a file, and other programs were running beside it"
    LOG_BOUND = "its record is from another checkout, and its output names that"
    SAMPLED = "it was run to verify its record"

    # Why a subtask was not stored.
    NOT_SELF_CONTAINED = "it is not self-contained ({})"
    UNSTEADY = (
        "it gave two results from equal inputs; name it in `always-subtasks` if either will do"
    )
    NOT_WORTH_IT = "it {}; name it in `always-subtasks` to cache it anyway"

    @property
    def code(self) -> str:
        return self.name.lower()

    def sentence(self, detail: str = "") -> str:
        """A NUL parts the details of a sentence that has two."""
        return self.value.format(*detail.split("\0"), detail)


class UncacheableError(Exception):
    """This run must not be stored."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason.sentence(detail))
        self.reason = reason
        self.detail = detail
