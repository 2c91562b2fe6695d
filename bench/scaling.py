"""How the time of `snapcache run` grows with inputs, outputs and records."""

import itertools
import os
import time

from harness import SETTLING_SECONDS, Contender, race, ratio_row, run_module, run_workloads
from peers import OURS, Build, Project
from snapcache.places import Places
from snapcache.records import storage
from snapcache.records.key import RECORDS, Key

SCRIPT = Build("sh build.sh")
FILE_COUNTS = (1000, 10_000)
RECORD_COUNTS = (10, 100)
STORED_RECORDS = 100_000
MISS_ROUNDS = 3
HIT_ROUNDS = 7
COPY = {"build.sh": "mkdir -p dist && cp revision dist/revision\n", "revision": "0"}
_revisions = itertools.count(1000)


def _miss(project):
    def prepare():
        project.write({"revision": str(next(_revisions))})
        project.remove_outputs()

    return Contender(project.run_to_miss, prepare)


def _restore(project):
    return Contender(project.run, project.remove_outputs, OURS.says_hit)


def _tenfold(what, projects, contender, rounds):
    """`projects` is {size: project}, the small one first."""
    small, large = projects
    peer = f"the same with {small:,}"
    times = race({"large": contender(projects[large]), peer: contender(projects[small])}, rounds)
    return ratio_row(what.format(f"{large:,}"), times, "large", peer, at_most=11)


def _files(folder, noun, files_for):
    projects = {n: Project(folder / str(n), OURS, SCRIPT, files_for(n)) for n in FILE_COUNTS}
    time.sleep(SETTLING_SECONDS)
    yield _tenfold(f"miss with {{}} {noun}", projects, _miss, MISS_ROUNDS)
    time.sleep(SETTLING_SECONDS)
    yield _tenfold(f"hit with {{}} {noun}", projects, _restore, HIT_ROUNDS)


def inputs(folder):
    def files_for(count):
        sources = {f"src/{n // 100}/{n}": f"{n}\n" for n in range(count)}
        script = "mkdir -p dist && cat revision src/*/* | cksum > dist/sum\n"
        return sources | {"build.sh": script, "revision": "0"}

    return _files(folder, "inputs", files_for)


def outputs(folder):
    def files_for(count):
        loop = f'for n in $(seq {count}); do echo "$revision $n" > dist/$n; done\n'
        return {"build.sh": f"revision=$(cat revision); mkdir -p dist\n{loop}", "revision": "0"}

    return _files(folder, "outputs", files_for)


def records(folder):
    """The worst case: the record that matches is always the one least recently used."""
    projects = {n: Project(folder / str(n), OURS, SCRIPT, COPY) for n in RECORD_COUNTS}
    for count, project in projects.items():
        for revision in range(count):
            project.write({"revision": str(revision)})
            project.remove_outputs()
            project.run_to_miss()

    counts = {project: count for count, project in projects.items()}

    def oldest(project):
        revisions = itertools.cycle(range(counts[project]))

        def prepare():
            project.write({"revision": str(next(revisions))})
            project.remove_outputs()

        return Contender(project.run, prepare, OURS.says_hit)

    yield _tenfold("hit on the oldest of {} records of one key", projects, oldest, HIT_ROUNDS)
    yield _tenfold("miss past {} records of one key", projects, _miss, HIT_ROUNDS)


def full_store(folder):
    full, empty = "full", "no other records"
    projects = {name: Project(folder / name[0], OURS, SCRIPT, COPY) for name in (full, empty)}
    for project in projects.values():
        project.run_to_miss()
    _multiply_record(projects[full].base / "cache")
    os.sync()
    time.sleep(SETTLING_SECONDS)
    what = f"with {STORED_RECORDS:,} records stored"
    times = race({name: _restore(project) for name, project in projects.items()}, 40)
    yield ratio_row(f"hit {what}", times, full, empty, at_most=1.2)
    times = race({name: _miss(project) for name, project in projects.items()}, HIT_ROUNDS)
    yield ratio_row(f"miss {what}", times, full, empty)


def _multiply_record(cache):
    """Files copies of the one real record under other commands: real runs would take hours."""
    with Places({b"SNAPCACHE_DIR": bytes(cache)}).open_cache() as store:
        [(name, _)] = store.refs.last_uses(RECORDS)
        record = storage.load_record(store, name)
        record.observations, record.parts = (), {}  # most of its bytes
        refs = {}
        with store.blobs.writer() as writer:
            for number in range(STORED_RECORDS):
                record.argv = [b"task", b"%d" % number]
                digest = writer.add(record.encode(), raw=True)
                name = Key(record.argv, record.folder, {}).prefix + digest.hex().encode()
                refs[name] = storage.ref_for(name, record)
        store.refs.set_all(refs)


WORKLOADS = {"inputs": inputs, "outputs": outputs, "records": records, "full-store": full_store}


def measure(folder, *names):
    return run_workloads(folder, WORKLOADS, names)


if __name__ == "__main__":
    run_module(measure)
