"""The contract of `snapcache run`: its line, its report, its options and its errors."""

import os
import re
import shutil
import sys

import pytest

import snapcache
import snapcache_store
from support.hosts import denying
from support.world import need_overlay, tree_of


def line(world, *words, **options):
    return world.snapcache("run", *words, **options).stderr.decode()


def test_its_line_says_what_happened(world):
    world.write({"src/a": "1"})
    command = ("--", "sh", "-c", "sleep 0.5; cat src/* >out")
    assert line(world, *command) == "snapcache: miss, no record of this command yet\n"
    assert re.fullmatch(r"snapcache: hit, 1 file restored(, .* saved)?\n", line(world, *command))
    world.write({"src/a": "2"})
    assert line(world, *command) == "snapcache: miss, src/a changed\n"
    world.write({"src/\x1b[2J": ""})
    assert line(world, *command) == "snapcache: miss, src/ gained \\x1b[2J\n"
    assert line(world, *command, env={"MODE": "1"}) == "snapcache: miss, $MODE changed\n"
    assert line(world, "-q", *command) == ""


def test_the_report(world):
    report = world.run("exit 3").report
    assert report["timings"]["total_seconds"] >= report["timings"]["command_seconds"] > 0
    assert (report["outcome"], report["backend"], report["exit_code"]) == ("uncached", "native", 3)


def test_a_hit_loads_neither_click_nor_the_tracer(world):
    script = "for n in $(seq 2000); do : >f$n; done"
    command = (sys.executable, "-Ximporttime", "-m", "snapcache", "run", "--", "sh", "-c", script)
    assert b" click\n" in world.call(*command).stderr
    hit = world.call(*command).stderr.decode()
    assert "snapcache: hit" in hit
    loaded = set(re.findall(r"\| +(\S+)$", hit, re.M))
    assert "snapcache.records.replay.hit" in loaded
    assert not loaded & {"click", "ctypes", "msgpack", "snapcache.tracing.tracer", "zstandard"}
    assert not loaded & {"json", "rich", "typing"}


def test_a_repeated_command_without_the_cache_is_not_parsed_again(world):
    command = (sys.executable, "-Ximporttime", "-m", "snapcache", "run", "--no-cache", "--", "true")
    assert [b" click\n" in world.call(*command).stderr for _ in range(2)] == [True, False]


def test_outdated_or_missing_bytecode_is_not_run(world):
    packages = world.work / "packages"
    for package in (snapcache, snapcache_store):
        shutil.copytree(package.__path__[0], packages / package.__name__)
    world.call(sys.executable, "-m", "compileall", "-q", "packages", check=True)
    (packages / "snapcache/version.py").write_text('__version__ = "edited"\n')
    shutil.rmtree(packages / "snapcache_store/__pycache__")
    result = world.call(sys.executable, "-m", "snapcache", "--version", cwd="packages", check=True)
    assert b"edited" in result.stdout


def test_outputs_get_fresh_times_in_their_order(world):
    script = "echo 1 >z; sleep 0.05; echo 2 >a"
    world.run(script)
    world.sh("touch -d 2001-01-01 a z; touch -d 2002-01-01 mark")
    assert world.run(script).outcome == "hit"
    mark, first, last = (os.stat(world.work / name).st_mtime_ns for name in ("mark", "z", "a"))
    assert mark < first <= last


def test_refresh_and_no_cache(world):
    first = world.run("date +%N")
    refreshed = world.run("date +%N", "--refresh")
    ignored = world.run("date +%N", "--no-cache")
    assert (refreshed.outcome, ignored.outcome) == ("miss", "uncached")
    assert len({first.stdout, refreshed.stdout, ignored.stdout}) == 3
    assert world.run("date +%N").stdout == refreshed.stdout


def test_ephemeral_leaves_the_disk_untouched(unprivileged_world):
    need_overlay()
    world = unprivileged_world
    world.write({"old": "1"})
    before = tree_of(world.work)
    for outcome in ("miss", "hit"):
        result = world.run("rm old; echo 2 >new; cat new", "--ephemeral")
        assert (result.outcome, result.stdout, tree_of(world.work)) == (outcome, b"2\n", before)
    assert world.run("rm old; echo 2 >new; cat new").outcome == "hit"
    assert os.listdir(world.work) == ["new"]


@pytest.mark.parametrize(("first", "second"), [("native", "overlay"), ("overlay", "native")])
def test_each_backend_replays_the_others_records(world, first, second):
    need_overlay()
    odd = world.work / "a,b:c\\d e"
    for backend, outcome in ((first, "miss"), (second, "hit")):
        world.sh("rm -rf ./*")
        world.write({odd / "old/f": "1"})
        assert world.run("mv old new", "--backend", backend, cwd=odd).outcome == outcome
        assert list(tree_of(odd)) == ["new", "new/f"]


def test_overlay_without_namespaces_names_the_remedy(world):
    words = ("run", "--ephemeral", "--", "touch", "f")
    result = world.call(*denying("namespaces"), world.program, *words)
    assert result.returncode == 0
    assert b"snapcache doctor" in result.stderr
    assert os.listdir(world.work) == []


def test_clean_env(world):
    def run(**env):
        flags = ("--clean-env", "--env", "KEYED", "--pass-env", "TOKEN")
        return world.run('echo "$KEYED,$OTHER,${TOKEN:+token}"', *flags, env=env)

    assert run(KEYED="1", OTHER="x", TOKEN="hunter2-secret").stdout == b"1,,token\n"
    assert run(KEYED="1", OTHER="y", TOKEN="another").outcome == "hit"
    assert run(KEYED="keyed-value", TOKEN="another").reason == "$KEYED changed"
    stored = b"".join(path.read_bytes() for path in world.cache.rglob("*") if path.is_file())
    assert b"hunter2-secret" not in stored


def test_a_cache_inside_the_workspace_is_not_observed(world):
    env = {"SNAPCACHE_DIR": ".cache"}
    assert [world.run("find . -type f >/dev/null", env=env).outcome for _ in range(2)] == [
        "miss",
        "hit",
    ]


def test_the_workspace_is_found_from_below(world):
    world.sh("mkdir -p .git sub")
    assert world.run("echo 1 >../out", cwd="sub").outcome == "miss"
    assert (
        world.run("echo 1 >../out", cwd="sub", env={"HOME": str(world.work)}).outcome == "uncached"
    )


def test_a_script_without_a_first_line_runs_as_in_a_shell(world):
    world.sh("echo 'echo $1' >script; chmod +x script")
    assert world.snapcache("run", "./script", "--quiet").stdout == b"--quiet\n"


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (("--", "no-such-program"), 127, "command not found"),
        (("--", "echo hi"), 127, "sh -c"),
        (("--", ""), 127, "not found"),
        (("--", "/etc/passwd"), 126, "Permission denied"),
        ((), 125, "Name a command"),
        (("--refrsh", "true"), 125, "--refresh"),
        (("--timeout", "soon", "true"), 125, "90s"),
        (("--backend", "docker", "true"), 125, "native, overlay"),
        (("--env", "A=1", "true"), 125, "without $ or a value"),
        (("--output", "..", "touch", "f"), 125, "inside the workspace"),
        (("--output", ".", "touch", "f"), 125, "inside the workspace"),
        (("--report", "no/where.json", "touch", "f"), 125, "writable folder"),
        (("--ephemeral", "--backend", "native", "true"), 125, "overlay"),
    ],
)
def test_bad_input(world, words, code, said):
    result = world.snapcache("run", *words)
    assert (result.returncode, os.listdir(world.work)) == (code, [])
    assert said in result.stderr.decode()


@pytest.mark.parametrize("backend", ["native", "overlay"])
def test_an_unusable_cache_gives_one_warning(world, backend):
    need_overlay()
    words = ("--backend", backend, "--", "sh", "-c", "echo 1 >f")
    said = line(world, *words, env={"SNAPCACHE_DIR": "/dev/null/cache"})
    assert re.fullmatch("snapcache: warning: the cache can't be used.*\n", said)
    assert world.read("f") == "1\n"


def test_a_replayed_move_on_a_full_disk_keeps_its_source(world):
    need_overlay()
    script = (
        "mkdir small; mount -t tmpfs -o size=1m none small; cd small;"
        "head -c 700000 /dev/urandom >a; snapcache run mv a b; mv b a; cksum <a;"
        "snapcache run mv a b; cat ./* | cksum"
    )
    before, after = world.call("unshare", "-Urm", "sh", "-c", script).stdout.splitlines()
    assert before == after
