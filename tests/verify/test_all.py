"""`verify --all`, named tasks and wasm tasks."""

import subprocess

import pytest

from snapcache.places import Places
from snapcache.records.key import RECORDS
from snapcache.records.storage import load_record, ref_for
from support.tools import need
from support.verifying import LATER, WITHOUT_NAMESPACES, found, shell, verify, verify_many
from support.wasm import EXAMPLES, wat

UPPER = """
[tasks.upper]
wasm = "upper.wasm"
in = ["src"]
out = ["dist"]
args = ["src/a.txt", "dist/a.txt"]
"""


def test_all_checks_each_matching_record_from_the_same_start(world):
    tasks = "[tasks.named]\ncommand = 'cat in'\nfolder = 'sub'\nclean-env = true"
    world.write({"snapcache.toml": tasks, "sub/in": "1", "stale": "1", "doomed/file": "1"})
    world.env["SNAPCACHE_PASS_ENV"] = "LATER"
    world.snapcache("run", "named", check=True)
    world.run("rm -r doomed; echo more >> sub/in; chmod 700 sub", "--ephemeral")
    world.run("mkdir -p dist; cp doomed/file sub/in dist", "--output", "dist")
    world.run('echo "wrong$LATER"')
    world.run("cat stale")
    world.write({"stale": "2"})
    (world.root / "other").mkdir()
    world.run("echo of another workspace", cwd="../other")

    checks = verify_many(world, "--all", env=LATER)
    assert {check["command"][-1][:8]: check["verdict"] for check in checks} == {
        "cat in": "equal",
        "rm -r do": "equal",
        "mkdir -p": "equal",
        'echo "wr': "wrong",
    }
    result = world.snapcache("verify", "--all")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"3 records: 3 equal")
    assert b"leaving out 1 record" in result.stderr


def test_all_leaves_out_a_record_that_is_evicted_before_its_turn(world):
    world.env["SNAPCACHE_PASS_ENV"] = "LATER"
    evict = "SNAPCACHE_MAX_SIZE=1 snapcache gc > /dev/null 2>&1"
    for word in ("one", "two"):
        world.run(f'echo {word}; [ -z "$LATER" ] || {evict}')
    result = world.snapcache("verify", "--all", env=LATER)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"1 record: 1 equal")
    assert b"evicted" in result.stderr


def test_all_says_when_there_is_nothing_to_check(world):
    result = world.snapcache("verify", "--all")
    assert (result.returncode, b"nothing to verify" in result.stdout) == (0, True)


def test_a_named_task_is_checked_with_its_own_options(world):
    world.write({"snapcache.toml": "[tasks.greet]\ncommand = 'echo hello'\nclean-env = true"})
    record = world.reported("run", "greet", "you").report["record"]
    check = verify(world, "greet", "you", env={"UNRELATED": "1"})
    assert (check["verdict"], check["record"]) == ("equal", record)


@pytest.fixture
def wasm_world(world):
    need("clang")
    build = ["clang", "--target=wasm32-wasi", "-s", EXAMPLES / "upper.c", "-o", "upper.wasm"]
    subprocess.run(build, cwd=world.work, check=True)
    world.write({"snapcache.toml": UPPER, "src/a.txt": "text\n"})
    return world


@pytest.mark.parametrize("prefix", [(), WITHOUT_NAMESPACES], ids=["namespaces", "none"])
def test_a_wasm_task(wasm_world, prefix):
    check = verify(wasm_world, "upper", prefix=prefix)
    assert (check["verdict"], check["recorded"], check["backend"]) == ("equal", True, "memory")
    assert check["paths_compared"] == 6


def test_a_doctored_wasm_record(wasm_world):
    world = wasm_world
    world.snapcache("run", "upper", check=True)
    with Places({b"SNAPCACHE_DIR": bytes(world.cache)}).open_cache() as store:
        ((name, _),) = store.refs.last_uses(RECORDS)
        record = load_record(store, name)
        record.changes = [record.changes[-1]._replace(content=store.blobs.put(b"TEST\n"), size=5)]
        store.refs.delete([name])
        name = name.rpartition(b"/")[0] + b"/" + store.blobs.put(record.encode()).hex().encode()
        store.refs.set(name, ref_for(name, record))
    check = verify(world, "upper")
    assert (found(check), check["removed"]) == ({("content", "dist/a.txt")}, True)


def test_a_wasm_task_that_fails_says_why(world):
    task = "[tasks.sum]\nwasm = 'add.wat'\ninvoke = 'add'\nargs = [2, 40]\nfuel = 1"
    world.write({"snapcache.toml": task, "add.wat": wat("add")})
    assert "used up its fuel" in verify(world, "sum")["reason"]


def test_all_finds_a_wasm_call_that_was_typed(world):
    world.write({"add.wat": wat("add")})
    world.snapcache("wasm", "--invoke", "add", "add.wat", "2", "40", check=True)
    assert verify(world, "--all")["verdict"] == "equal"


def test_a_wasm_task_that_writes_outside_is_not_run(wasm_world):
    wasm_world.write({"snapcache.toml": UPPER.replace('["dist"]', '["../dist:/dist"]')})
    assert verify(wasm_world, "upper")["verdict"] == "not-compared"
    assert not (wasm_world.root / "dist").exists()


def test_verify_inside_a_run_says_that_it_cannot_work(world):
    result = world.snapcache("run", *shell("snapcache verify -- true"))
    assert (result.returncode, b"inside another snapcache" in result.stderr) == (125, True)
