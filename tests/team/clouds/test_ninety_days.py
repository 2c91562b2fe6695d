"""Daily builds under a lifecycle rule, on a bucket whose clock the test sets."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from snapcache.team import formats
from support import calendar_runner
from support.cloud import self_signed
from support.stores import noise
from support.subtasks import SETTINGS

DAY = 24 * 3600
# As docs/team.md states them.
RULE, PROMISED = 30, 23
# One output never changes, one changes every ten days, and one daily.
BUILD = ("sh", "-c", "./step steady slow; cp daily daily.out")
PROJECT = {"snapcache.toml": SETTINGS, "step": "#!/bin/sh\ncp $1 $1.out; cp $2 $2.out"}


def sources(day):
    return {"steady": noise(90_000), "slow": noise(30_000, 1 + day // 10), "daily": f"day {day}"}


class Calendar:
    def __init__(self, cloud):
        self.day = 0
        self._cloud = cloud
        cloud.now = lambda: time.time() + self.day * DAY
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        self._runner = subprocess.Popen(
            [sys.executable, "-P", calendar_runner.__file__], text=True, **pipes
        )

    def age(self, key):
        return round((self._cloud.now() - self._cloud.objects[key][1]) / DAY)

    def snapcache(self, world, *words, status=0):
        env = {name: value for name, value in world.env.items() if value is not None}
        request = {"words": words, "folder": str(world.work), "env": env, "seconds": self.day * DAY}
        print(json.dumps(request), file=self._runner.stdin, flush=True)
        reply = json.loads(self._runner.stdout.readline())
        assert reply["status"] == status, f"on day {self.day}: {reply['said']}"
        return reply["said"]

    def build(self, world, files):
        world.write(files)
        for output in world.work.glob("*.out"):
            output.unlink()
        self.snapcache(world, "run", "--report", str(world.root / "report"), "--", *BUILD)
        assert all(
            (world.work / f"{n}.out").read_bytes() == (world.work / n).read_bytes() for n in files
        )
        return json.loads((world.root / "report").read_text())

    def close(self):
        self._runner.communicate()


def packs_of(index):
    """By the layout that the manual gives. A date may stand among the digests."""
    return {
        f"snapcache-v1/packs/{pack.hex()}"
        for pack in formats._expand(index)[0]
        if b"\0" * 8 not in pack
    }


@pytest.fixture
def bucket(cloud, tmp_path):
    # Each process that asks would spend most of its time on loading the system's authorities.
    authority = str(self_signed(tmp_path, "unused"))
    return cloud.s3(tmp_path) | {"SSL_CERT_FILE": authority, "SSL_CERT_DIR": None}


@pytest.mark.slow
def test_no_young_entry_is_lost_in_ninety_days(machine, cloud, cleanup, bucket):
    files = PROJECT | {"data/a": noise(50_000, -1)}
    ci, laptop = (machine(**bucket, write=write, files=files) for write in (True, False))
    for world in (ci, laptop):
        world.sh("chmod +x step")
    calendar = cleanup(Calendar(cloud))
    calendar.snapcache(ci, "snapshot", "save", "data", "data")

    for day in range(90):
        calendar.day = day
        for key in [key for key in cloud.objects if calendar.age(key) >= RULE]:
            del cloud.objects[key]
        report = calendar.build(ci, sources(day))
        assert (report["outcome"], report["warning"]) == ("miss", None)
        if day % 14 == 0:
            calendar.snapcache(ci, "push", "--snapshot", "data")

        for key, (data, _) in cloud.objects.items():
            if "/indexes/" in key and calendar.age(key) <= PROMISED:
                assert packs_of(data) <= cloud.objects.keys(), f"day {day} lost {key}"
        if day >= RULE and day % 19 == 12:
            shutil.rmtree(laptop.cache, ignore_errors=True)
            assert calendar.build(laptop, sources(day - PROMISED))["outcome"] == "hit"
            edited = calendar.build(laptop, sources(day) | {"daily": "edited"})
            assert (edited["subtasks"]["hit"], edited["warning"]) == (1, None)
            calendar.snapcache(laptop, "pull", "--snapshot", "data")

    # Borrowing goes on: with none, the bucket would hold thirty copies and more.
    held = sum(len(data) for key, (data, _) in cloud.objects.items() if "/packs/" in key)
    assert held < 10 * 170_000


@pytest.mark.slow
def test_serve_tells_no_ages_and_needs_none(machine, cloud, serve, cleanup, bucket):
    env = {name: value or "" for name, value in bucket.items()}
    ci = machine(serve("--storage", env.pop("remote"), **env).url, write=True, files={})
    calendar, copies = cleanup(Calendar(cloud)), []
    for calendar.day in (0, 6, 8):
        ci.write({"data/steady": noise(90_000), "data/daily": str(calendar.day)})
        calendar.snapcache(ci, "snapshot", "save", "data", "data")
        calendar.snapcache(ci, "push", "--snapshot", "data")
        copies.append(sum(len(data) > 90_000 for data, _ in cloud.objects.values()))
    # On day 8 the nearest index is two days old, and the pack that it borrowed eight.
    assert copies == [1, 1, 2]


@pytest.mark.slow
def test_an_entry_that_expires_fails_no_pull(machine, cloud, cleanup, bucket):
    ci, laptop = (machine(**bucket, write=write, files=PROJECT | sources(0)) for write in (1, 0))
    for world in (ci, laptop):
        world.sh("chmod +x step")
    calendar = cleanup(Calendar(cloud))
    calendar.build(ci, sources(0))
    cloud.objects = {key: found for key, found in cloud.objects.items() if "/packs/" not in key}
    # The record, and the batch.
    assert calendar.snapcache(laptop, "pull", status=125).count("missing a pack") == 2
    calendar.day = PROMISED + 1
    calendar.snapcache(laptop, "pull")
