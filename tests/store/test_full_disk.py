"""A full disk stops neither a fork, nor the commands that make room."""

import re

import pytest

from support.stores import noise, with_small_store

FREE = 'echo "free $(df -k --output=avail "$SNAPCACHE_DIR" | tail -1)"'
NO_RESERVE = 'rm -r "$SNAPCACHE_DIR"/data/v1/reserve "$SNAPCACHE_DIR"/data/v1/receipts'


@pytest.mark.parametrize(
    ("count", "size", "harm"),
    [
        (100, 20_000, "true"),
        (100, 20_000, NO_RESERVE),
        pytest.param(4, 500_000, "true", marks=pytest.mark.slow),
        pytest.param(4, 500_000, NO_RESERVE, marks=pytest.mark.slow),
        pytest.param(4000, 500, "true", marks=pytest.mark.slow),
    ],
    ids=["inline", "inline, as 0.1.0 left it", "files", "files, as 0.1.0 left it", "tiny"],
)
def test_removing_a_snapshot_and_collecting_make_room(world, count, size, harm):
    world.write({f"old/{n}": noise(size, n) for n in range(count)})
    world.write({f"kept/{n}": noise(20_000, -n - 0.5) for n in range(150)})
    script = f"""
        snapcache snapshot save kept kept; snapcache snapshot save old old; snapcache gc; {harm}
        fill; snapcache snapshot rm old; fill; snapcache gc; {FREE}
        snapcache snapshot restore kept copy; diff -r kept copy
        snapcache fsck; snapcache snapshot list --json
    """
    output = with_small_store(world, "16m", script)
    assert "warning" not in output, output
    assert re.findall(r'"name": "(\w+)"', output) == ["kept"]
    assert int(re.search(r"free +(\d+)", output)[1]) > 1000, output


def test_a_name_that_was_removed_on_a_full_disk_can_be_used_again(world):
    world.write({"file": "text"})
    script = """
        snapcache snapshot save s; snapcache gc; fill; snapcache snapshot rm s
        ls "$SNAPCACHE_DIR"/data/v1/removed-*; snapcache snapshot rm s || echo "status $?"
        rm "$SNAPCACHE_DIR/filler"; snapcache snapshot save s; snapcache gc
        snapcache snapshot restore s ../copy; diff -r . ../copy
    """
    assert "status 0" not in (output := with_small_store(world, "2m", script))
    assert "there is no snapshot" in output, output


def fork_words(megabytes, flags=""):
    setup = f"mkdir node_modules; head -c {megabytes}M /dev/urandom > node_modules/x"
    return f"snapcache fork {flags} --setup '{setup}' -- stat -c 'size %s' node_modules/x"


@pytest.mark.parametrize(
    ("flags", "prepare"),
    [
        ("", "true"),
        ("--disk", "fill"),
        ("--backend copy", "true"),
        ("--materialize", "snapcache run -q -- true; fill"),
    ],
)
def test_a_setup_that_does_not_fit_runs_uncached(world, flags, prepare):
    output = with_small_store(world, "2m", f"{prepare}; {fork_words(3, flags)}")
    assert output.startswith(f"size {3 << 20}\nsnapcache: uncached, the setup ran: the cache can't")
    assert "its disk is full" in output


def test_doctor_advises_gc_and_that_helps(world):
    world.write({"large": noise(500_000)})
    script = """
        snapcache run -q -- cp large out; fill; snapcache doctor || true
        snapcache gc --max-size 0; snapcache run -- cat /dev/null
    """
    output = with_small_store(world, "2m", script)
    assert "snapcache gc --max-size 0" in output
    assert "snapcache: miss" in output


def test_a_setup_that_fills_the_disk_as_it_runs_is_run_on_another(world):
    setup = "mkdir node_modules; head -c 80M /dev/zero > node_modules/x"
    script = f"snapcache fork --disk --setup '{setup}' -- stat -c 'size %s' node_modules/x"
    output = with_small_store(world, "70m", script)
    assert f"size {80 << 20}" in output
    assert output.count("runs again") == 1


def test_a_workspace_that_does_not_fit_is_copied_to_another_disk(world):
    world.write({"large": bytes(range(256)) * (80 << 12)})
    output = with_small_store(world, "70m", "snapcache fork --backend copy -- stat -c %s large")
    assert str(80 << 20) in output


def test_a_stored_setup_still_serves_with_no_room_to_unpack_it(world):
    fork = fork_words(1)
    script = f'{fork}; rm -r "$SNAPCACHE_DIR"/cache/v1/layers; fill; {fork}'
    output = with_small_store(world, "4m", script)
    assert (output.count(f"size {1 << 20}"), output.count("snapcache: hit")) == (2, 1), output
