"""Plays random programs against the plain command, and shrinks each difference to a golden case.

Stop it at any time. The same command goes on where it stopped, until the product or the generator
changes. The exit code is 1 if a program differed.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from campaign.trials import trial
from campaign.warm_world import PATH, load_product
from support.programs import TOOLS
from support.world import REPOSITORY

_SOURCES = ("snapcache", "store", "tests/campaign", "tests/support")
_SECONDS_BETWEEN_REPORTS = 30


def main():
    options = _options()
    if lacking := [tool for tool in TOOLS if not shutil.which(tool, path=PATH)]:
        sys.exit(f"The programs need {', '.join(lacking)} in {PATH}. Install them first.")
    folder = options.folder / _version()
    folder.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first_seed, options.first_seed + options.count)
    journal = folder / "journal.jsonl"
    done = {entry["seed"]: entry for entry in _entries(journal) if entry["seed"] in seeds}
    print(f"{len(done):,} of {len(seeds):,} programs are in {journal} already", flush=True)
    reported = time.monotonic()
    with journal.open("a") as file:
        for entry in _trials([seed for seed in seeds if seed not in done], options.jobs):
            done[entry["seed"]] = entry
            # The newline comes first, to end a line that a kill has cut.
            print(f"\n{json.dumps(entry)}", end="", file=file, flush=True)
            if "case" in entry:
                print(entry["case"], flush=True)
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                print(_summary(done.values()), flush=True)
    print(_summary(done.values()))
    if cases := [entry["case"] for entry in done.values() if "case" in entry]:
        (folder / "differences.toml").write_text("\n".join(cases))
        print(f"The golden cases are in {folder / 'differences.toml'}")
    if missing := [seed for seed in seeds if seed not in done]:
        print(f"Stopped before seed {missing[0]}. Run the same command to go on.")
    return 1 if cases else 130 if missing else 0


def _options():
    parser = argparse.ArgumentParser("scripts/campaign", description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=_positive)
    parser.add_argument("--jobs", type=_positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=REPOSITORY / "artifacts/campaign")
    return parser.parse_args()


def _positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def _version():
    """A result counts only for the code that gave it."""
    files = sorted(file for name in _SOURCES for file in (REPOSITORY / name).rglob("*.py"))
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()[:12]


def _entries(journal):
    for line in journal.read_text().splitlines() if journal.exists() else ():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _trials(seeds, jobs):
    """After SIGINT or SIGTERM it ends once the programs that have begun are done."""
    load_product()
    context = multiprocessing.get_context("fork")
    stop = context.RawValue("b")
    with context.Pool(jobs, _become_worker, (stop,)) as pool:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(stop, "value", 1))
        yield from filter(None, pool.imap_unordered(_work, seeds))


def _become_worker(stop):
    global _stop
    _stop = stop
    # Out of the terminal's group: a Ctrl-C that reached a program would look like a difference.
    os.setpgid(0, 0)


def _work(seed):
    return None if _stop.value else trial(seed)


def _summary(entries):
    total = Counter()
    for entry in entries:
        counts = Counter(entry["counts"])
        total.update(counts, programs=1, differences=int("case" in entry))
        total.update(with_hit=int(counts["hits"] > 0), with_replay=int(counts["replayed"] > 0))
    return (
        "{programs:,} programs, {runs:,} runs, {hits:,} hits (in {with_hit:,} programs), "
        "{replayed:,} replayed subtasks (in {with_replay:,}), {elsewhere:,} of both in a second "
        "checkout, {kills:,} kills, {differences:,} differences"
    ).format_map(total)


if __name__ == "__main__":
    sys.exit(main())
