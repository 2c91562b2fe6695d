"""`verify --setup`, with a stand-in installer. The real ones are in the matrix."""

import pytest

from snapcache.records.key import RECORDS
from snapcache.records.storage import load_record, ref_for
from snapcache_store.folders import save_folder
from support.faults import places_of
from support.verifying import LATER, WITHOUT_NAMESPACES, found, shell, verify

INSTALL = """
mkdir node_modules node_modules/pad
echo "{\\"version\\": \\"1.${LATER:-0}.0\\"}" > node_modules/pad/package.json
echo 'echo padded' > node_modules/pad/run
pwd > node_modules/where
"""
SETUP = ("--setup", "sh install")
USE = shell("sh node_modules/pad/run | tee out; rm install")


@pytest.fixture
def project(world):
    world.write({"install": INSTALL, "node_modules/old/package.json": "{}"})
    return world


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_the_snapshot_that_fork_uses_equals_a_cold_install(project, backend):
    words = ("--backend", backend, *SETUP, *USE)
    check = verify(project, *words)
    assert (check["verdict"], check["recorded"]) == ("equal", True)
    assert check["dependencies"] == {"pad": "1.0.0"}
    assert bool(check["rules_fired"]) == (backend == "copy")
    result = project.reported("fork", *words)
    assert (result.outcome, result.report["record"]) == ("hit", check["record"])


def test_a_cache_inside_the_workspace(project):
    env = {"SNAPCACHE_DIR": str(project.work / ".snapcache")}
    record = project.reported("fork", *SETUP, "--", "true", env=env).report["record"]
    check = verify(project, *SETUP, *USE, env=env)
    assert (check["verdict"], check["backend"], check["record"]) == ("equal", "overlay", record)


def test_without_root(unprivileged_world):
    unprivileged_world.write({"install": INSTALL})
    assert verify(unprivileged_world, *SETUP, *USE)["verdict"] == "equal"


def test_without_namespaces(project):
    check = verify(project, *SETUP, *USE, prefix=WITHOUT_NAMESPACES)
    assert (check["verdict"], check["backend"]) == ("equal", "copy")


def test_the_setup_of_the_settings(project):
    settings = "[fork]\nsetup = ['sh install', 'mkdir vendor']\noutputs = ['vendor']"
    project.write({"snapcache.toml": settings, "vendor/old": "", "sub/file": ""})
    record = project.reported("fork", "--", "true").report["record"]
    check = verify(project, "--fork", "--", "ls", "../vendor", cwd="sub")
    assert (check["verdict"], check["record"], check["recorded"]) == ("equal", record, False)


def test_a_doctored_snapshot_is_found_and_removed(project):
    project.snapcache("fork", *SETUP, "--", "true", check=True)
    (script,) = project.cache.glob("cache/*/layers/*/node_modules/pad/run")
    script.write_text("echo doctored\n")
    # A fork would repair the layer alone, so the record is made to name the same tree.
    with places_of(project).open_cache() as store:
        ((name, _),) = store.refs.last_uses(RECORDS)
        record = load_record(store, name)
        record.snapshot = save_folder(store, bytes(script.parents[2]))
        store.refs.delete([name])
        name = name.rpartition(b"/")[0] + b"/" + store.blobs.put(record.encode()).hex().encode()
        store.refs.set(name, ref_for(name, record))
    check = verify(project, *SETUP, *USE)
    assert (check["verdict"], check["removed"]) == ("wrong", True)
    assert found(check) == {
        ("content", "node_modules/pad/run"),
        ("content", "out"),
        ("stdout", None),
    }
    result = project.reported("fork", *SETUP, *USE)
    assert (result.outcome, result.stdout) == ("miss", b"padded\n")


def test_a_newer_version_is_found_even_if_the_command_removes_the_install(project):
    project.snapcache("fork", *SETUP, "--", "true", check=True)
    check = verify(project, *SETUP, *shell("rm -r node_modules"), env=LATER)
    assert found(check) == {("dependency", "pad"), ("content", "node_modules/pad/package.json")}
    assert check["differences"][0]["summary"] == "1.1.0 in the real run, 1.0.0 in the fork"


def test_a_change_that_no_snapshot_holds_is_a_difference(world):
    world.sh("git init -q; echo old > lockfile")
    check = verify(world, "--setup", "echo new > lockfile; echo new > .git/description")
    assert (check["verdict"], found(check)) == ("wrong", {("content", ".git/description")})
    assert ".git/description" in check["notes"][0]


def test_a_setup_that_fails_shows_its_last_words(world):
    result = world.snapcache("verify", "--setup", "echo no such package; exit 7")
    assert (result.returncode, b"| no such package" in result.stderr) == (125, True)


def test_the_summary_lists_what_was_compared(project):
    reason = verify(project, *SETUP, "--", "true")["reason"]
    assert "in the exit code, the output, 6 paths and 1 package;" in reason
