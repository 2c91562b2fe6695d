"""One small task in every kind, for the suite in tests/kinds.

Each copies `in/source` to a file, and `result` says what the user then finds there. To put another
kind under the suite, subclass `Subject` and list it in KINDS.
"""

import shutil
from typing import NamedTuple

from snapcache.records.key import RECORDS
from snapcache.records.storage import load_record, record_id, ref_for
from support.faults import places_of
from support.world import REPOSITORY, need_overlay

COPY = "mkdir -p out && cat in/source >out/copy"


class Seen(NamedTuple):
    """What came of the task. `code` is its reason's; `said` is stderr."""

    outcome: str
    code: str | None
    result: str
    record: str | None
    said: str


class Subject:
    # The words for `snapcache`, around the flags.
    verb = ""
    words = ()

    def __init__(self, world):
        self.world = world
        # Every world has a path of its own, and these variables would carry it into the key.
        world.env["SNAPCACHE_CLEAN_ENV"] = "1"
        world.env["XDG_CONFIG_HOME"] = str(world.root / "config")
        self.edit("one")

    def edit(self, text):
        self.world.write({"in/source": text})

    def perform(self, *flags, **env):
        shutil.rmtree(self.world.work / "out", ignore_errors=True)
        ended = self.world.reported(self.verb, *flags, *self.words, env=env, check=True)
        fields = self.fields(ended.report)
        code, said = fields["reason_code"], ended.stderr.decode()
        return Seen(fields["outcome"], code, self.result(ended), fields["record"], said)

    def fields(self, report):
        """The part of the report that is about this task."""
        return report

    def result(self, ended):
        return self.world.read("out/copy")

    def records(self):
        with places_of(self.world).open_cache() as store:
            return {record_id(name): name for name, _ in store.refs.last_uses(RECORDS)}

    def plant_wrong_record(self):
        """Leaves one record, which holds for "one" and gives "wrong". Only a replay says that."""
        self.edit("wrong")
        donor = self.perform().record
        self.edit("one")
        right = self.perform().record
        names = self.records()
        with places_of(self.world).open_cache() as store:
            record = load_record(store, names[donor])
            record.observations = load_record(store, names[right]).observations
            with store.blobs.writer() as writer:
                digest = writer.add(record.encode(), raw=True)
            name = names[right].rpartition(b"/")[0] + b"/" + digest.hex().encode()
            store.refs.set(name, ref_for(name, record))
            store.refs.delete(names.values())


class Command(Subject):
    verb, words = "run", ("--", "sh", "-c", COPY)


class InFork(Subject):
    def __init__(self, world):
        need_overlay()
        super().__init__(world)

    def result(self, ended):
        return ended.stdout.decode()


class CachedFork(InFork):
    verb, words = "fork", ("--cache", "--", "sh", "-c", f"{COPY} && cat out/copy")


class SetupStep(InFork):
    verb, words = "fork", ("--setup", COPY, "--output", "out", "--", "cat", "out/copy")

    def fields(self, report):
        (step,) = report["setup"]
        return step


class Wasm(Subject):
    verb, words = "wasm", ("--in", "in", "--out", "out", "copy.wat")

    def __init__(self, world):
        super().__init__(world)
        shutil.copy(REPOSITORY / "tests/released/copy.wat", world.work)


KINDS = {"command": Command, "cached fork": CachedFork, "setup step": SetupStep, "wasm": Wasm}
