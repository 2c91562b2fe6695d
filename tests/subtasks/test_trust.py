"""Which programs are replayed: the known, the declared, the heavy and the proven."""

import pytest

from snapcache.capture.tools import subtasks as tools
from snapcache.engine.subtask import trust
from snapcache.reasons import UncacheableError
from snapcache.records.task import Options
from support.subtasks import HEAVY, QUICK, SETTINGS, Build


@pytest.mark.parametrize(
    ("line", "standing"),
    [
        ("/usr/bin/x86_64-linux-gnu-gcc-12 -c a.c", tools.KNOWN),
        ("node /x/typescript/bin/tsc -p .", tools.KNOWN),
        ("node /x/typescript/bin/tsc --watch", tools.UNLISTED),
        ("/bin/sh ./configure", tools.UNLISTED),
        ("/bin/sh ./install", tools.UNLISTED),
        ("/bin/sh -ec cc", tools.NEVER),
        ("date", tools.NEVER),
        ("make -C lib", tools.NEVER),
        ("clang -c a.c", tools.NEVER),
        ("/bin/sh ./gen fast", tools.DECLARED),
        ("/bin/sh ./gen slow", tools.UNLISTED),
    ],
)
def test_how_a_program_stands(line, standing):
    options = Options()
    options.always_subtasks, options.never_subtasks = ["gen fast"], ["clang"]
    assert tools.Standings(options).of(line.encode().split()) == standing


def test_the_grounds_of_a_program_on_no_list():
    assert trust.grounds_for(tools.UNLISTED, 0.5, 9.0) == trust.HEAVY
    assert trust.grounds_for(tools.UNLISTED, 0.1, 0.05) == trust.LIGHT
    for cpu, idle in ((0.01, 0.0), (0.1, 1.0)):
        with pytest.raises(UncacheableError):
            trust.grounds_for(tools.UNLISTED, cpu, idle)


def test_the_number_of_jobs_is_no_input():
    parallel = {b"MAKEFLAGS": b"s -j8 --jobserver-auth=3,4 -- X=-j2", b"MFLAGS": b"-j8"}
    assert tools.without_job_slots(parallel) == {b"MAKEFLAGS": b"s -- X=-j2"}


def test_a_heavy_program_is_replayed_at_once_but_not_what_it_becomes(world):
    build = Build(world, work=f"{HEAVY}rev a", tell=f"{HEAVY}exec ./small", small="cat a")
    build.again("./work; ./tell", "echo abc >a")
    assert build.again("./work; ./small") == 1


def test_a_quick_program_is_replayed_once_it_has_given_one_result_twice(world):
    build = Build(world, work=f"{QUICK}rev a")
    assert [build.again("./work", "echo abc >a") for _ in range(3)] == [0, 0, 1]
    assert [build.again("./work", "echo new >a") for _ in range(2)] == [0, 1]


def test_two_results_bar_a_quick_program_for_good(world):
    build = Build(world, work=f"{QUICK}cat /proc/self/stat")
    assert [build.again("./work | wc -l") for _ in range(4)] == [0] * 4
    assert "two results" in build.reasons()[0]


def test_a_program_that_waits_is_never_skipped(world):
    build = Build(world, work=f"{QUICK}sleep 0.6")
    assert [build.again("./work") for _ in range(3)] == [0] * 3
    assert "mostly waited" in build.reasons()[0]


def test_no_record_is_replayed_in_its_own_run_or_twice_in_another(world):
    build = Build(world, step="mktemp -u")
    names = "{{ {} }} | sort -u | wc -l".format
    assert build.again(names("./step; " * 2)) == 0
    assert build.again(names("./step; " * 3)) == 2


def test_subtasks_can_be_turned_off_or_refreshed(world):
    build = Build(world, step="cat a", other="cat a")
    build.again("./step; ./other", "echo a >a")
    assert build.again("./step; ./other", ":", "--no-subtasks") == 0
    assert build.last.report["subtasks"] == {"hit": 0, "miss": 0, "uncached": 0}
    assert build.again("./step; ./other", ":", "--refresh") == 0
    assert build.again("./step; ./other") == 2
    assert (
        build.again("./step; ./other", """echo 'never-subtasks = ["step"]' >>snapcache.toml""") == 1
    )


@pytest.mark.parametrize(("flags", "replayed"), [("", 1), ("--no-cache", 0), ("--refresh", 0)])
def test_a_nested_run_declares_a_subtask(world, flags, replayed):
    world.write({"snapcache.toml": SETTINGS, "a": "abc\n"})
    for turn in ("1", "2"):
        result = world.run(f"snapcache run -q {flags} -- rev a; echo {turn}")
        assert result.stdout == b"cba\n%s\n" % turn.encode()
    assert result.report["subtasks"]["hit"] == replayed
