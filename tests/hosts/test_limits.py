"""Under a small limit, a command gives the right result, or one line that names the remedy."""

import pytest

from support.world import need_overlay

SCRIPT = "mkdir -p out; cat in > out/a; cat out/a"
COMMANDS = {
    "run": ("run", "--", "sh", "-c", SCRIPT),
    "subtasks": ("run", "--", "sh", "-c", f"snapcache run -- sh -c '{SCRIPT}'; true"),
    "fork": ("fork", "--setup", "cp in made", "--write-back", "--", "sh", "-c", SCRIPT),
}


def holds_the_law(world, prefix, words):
    """Returns whether it worked. Whatever it has stored must not spoil a later run."""
    has_worked = []
    for text, before in (("1", prefix), ("2", prefix), ("1", ())):
        world.sh("rm -rf out")
        world.write({"in": text})
        result = world.call(*before, world.program, *words)
        has_worked.append(result.returncode == 0)
        if has_worked[-1]:
            assert (result.stdout.decode(), world.read("out/a")) == (text, text), result.stderr
        else:
            assert before, result.stderr
            assert len(result.stderr.splitlines()) <= 2, result.stderr
            print(result.stderr)
    return all(has_worked)


def under(option, size):
    return "prlimit", f"--{option}={size}"


@pytest.mark.parametrize("name", ["run", "fork"])
@pytest.mark.parametrize(
    ("option", "sizes"),
    [("nofile", (6, 9, 12, 15, 18, 22, 26, 64)), ("as", [n << 20 for n in (24, 32, 48, 96, 512)])],
)
def test_descriptors_and_address_space(world, name, option, sizes):
    assert [holds_the_law(world, under(option, size), COMMANDS[name]) for size in sizes][-1]


@pytest.mark.parametrize("name", ["run", "fork"])
def test_processes(unprivileged_world, name):
    """In a user namespace, only the processes within it count."""
    need_overlay()
    for count in (1, 2, 3, 4, 16):
        prefix = ("unshare", "-Uc", *under("nproc", count))
        has_worked = holds_the_law(unprivileged_world, prefix, COMMANDS[name])
    assert has_worked


def test_an_inherited_descriptor_above_the_limit(world):
    prefix = ("bash", "-c", 'exec 250</dev/null; ulimit -n 200; exec "$@"', "bash")
    assert holds_the_law(world, prefix, COMMANDS["subtasks"])


@pytest.mark.parametrize("limit", ["watches", "instances"])
def test_without_inotify_nothing_that_others_could_have_written_is_stored(world, limit):
    need_overlay()
    line = f'echo $0 > /proc/sys/user/max_inotify_{limit} && exec "$@"'
    prefix = ("unshare", "-Ur", "sh", "-c", line)
    assert holds_the_law(world, (*prefix, "0"), COMMANDS["fork"])
    advice = f"fs.inotify.max_user_{limit}".encode()
    assert advice in world.call(*prefix, "0", world.program, "doctor").stdout
    assert advice in world.call(*prefix, "0", world.program, *COMMANDS["run"]).stderr
    assert b"miss" in world.call(*prefix, "100", world.program, *COMMANDS["run"]).stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_temporary_folder_and_shared_memory(world, name):
    need_overlay()
    world.write({"../tmp/.keep": ""})
    line = (
        "for folder in $TMPDIR /dev/shm; do mount -t tmpfs -o size=4k,nr_inodes=2 none $folder; "
        'head -c 4096 /dev/zero > $folder/full; done; exec "$@"'
    )
    prefix = ("env", f"TMPDIR={world.root}/tmp", "unshare", "-Urm", "sh", "-c", line, "sh")
    assert holds_the_law(world, prefix, COMMANDS[name])
