"""What a command finds in a fork, and what it leaves behind."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.hosts import denying
from support.terminal import Terminal
from support.world import REPOSITORY, tree_of, wait_until

SHOW = "cat node_modules/dep/index"
RENAME = f'{sys.executable} -c \'import os; os.rename("node_modules/dep", "moved")\''


def is_running(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_32_forks_see_only_their_own_writes(project):
    project.fork("true")
    (layers,) = project.cache.glob("cache/*/layers")
    before = tree_of(project.work), tree_of(layers)
    script = f"echo $0 > node_modules/dep/index; echo $0 > src/a; echo ready; read _; {SHOW} src/a"
    words = [project.program, "fork", "--setup", project.setup, "--", "sh", "-c", script]
    forks = [project.start(*words, str(n), stdin=subprocess.PIPE) for n in range(32)]
    assert [fork.stdout.readline() for fork in forks] == [b"ready\n"] * 32
    for number, fork in enumerate(forks):
        assert fork.communicate(b"\n")[0] == b"%d\n%d\n" % (number, number)
    assert (tree_of(project.work), tree_of(layers)) == before
    assert project.fork(SHOW).text == "1\n"


@pytest.mark.parametrize("flags", [[], ["--disk"], ["--untraced"], ["--backend", "copy"]])
def test_kill_9_leaves_no_process_and_nothing_that_gc_cannot_clear(project, flags):
    words = ["fork", *flags, "--setup", project.setup, "--", "sh", "-c"]
    with project.start(
        project.program, *words, "touch f; sleep 600 & echo $PPID $$ $!; wait"
    ) as fork:
        pids = fork.stdout.readline().decode().split()
        fork.kill()
    assert len(pids) == 3
    wait_until(lambda: not any(map(is_running, pids)))
    assert str(project.root) not in Path("/proc/self/mountinfo").read_text()
    assert list(project.cache.glob("cache/*/scratch/*"))
    project.snapcache("gc", check=True)
    assert not list(project.cache.glob("cache/*/scratch/*"))


def test_a_process_that_is_left_behind_ends_with_the_fork(project):
    pid = project.fork("setsid sleep 600 > /dev/null 2>&1 & echo $!").text.strip()
    wait_until(lambda: not is_running(pid))


def test_the_exit_status_is_the_commands(project):
    assert project.fork("exit 3").returncode == 3
    assert project.fork("kill -TERM $$").returncode == -signal.SIGTERM
    assert project.snapcache("fork", "--", "no-such-program").returncode == 127
    assert project.fork("sleep 60", "--timeout", "0.2s", setup=()).returncode == 124


def test_the_host_is_read_only_but_for_tool_caches(project, host_folder):
    env = {"HOME": str(host_folder), "npm_config_cache": None, "NPM_CONFIG_CACHE": None}
    (host_folder / ".npm").mkdir()
    result = project.fork("touch ~/.npm/log; touch ~/file", env=env)
    assert b"Read-only file system" in result.stderr
    assert (host_folder / ".npm/log").exists()
    assert not (host_folder / "file").exists()


def test_tmp_shows_the_hosts_files_and_keeps_writes_private(project):
    note = project.root / "note"
    note.write_text("host\n")
    result = project.fork(f"echo fork >> {note}; cat {note}; mktemp")
    *lines, made = result.text.split()
    assert (lines, note.read_text(), os.path.exists(made)) == (["host", "fork"], "host\n", False)


def test_a_socket_in_tmp_can_be_reached(project):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := str(project.root / "socket"))
        server.listen()
        code = f'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'
        assert project.fork(f"{sys.executable} -c '{code}'").returncode == 0


def test_a_mount_below_tmp_is_seen(project):
    (project.root / "volume").mkdir()
    mount = 'mount -t tmpfs none ../volume && echo seen > ../volume/f && exec "$@"'
    before = ["unshare", "-Urm", "sh", "-c", mount, "sh"]
    result = project.fork(f"cat ../volume/f && mktemp >&2 && touch f && {SHOW}", before=before)
    assert result.text == "seen\n1\n"


def test_writes_go_to_ram_or_to_disk(project):
    script = "stat -f -c %b ."
    on_disk = project.sh(f"cd {project.root}; {script}")
    assert project.fork(script, "--disk").text == on_disk
    assert project.fork(f"touch f; find {project.cache} -path '*/ram/upper/f'").text


@pytest.mark.parametrize("flags", [[], ["--cache"]])
def test_a_layers_folder_can_be_renamed(project, flags):
    assert project.fork(f"{RENAME} && cat moved/index", *flags).text == "1\n"


def test_untraced_leaves_ptrace_free(project):
    assert project.fork("grep TracerPid /proc/$$/status", "--untraced").text.split()[1] == "0"


def test_an_unprivileged_user_gets_the_same(unprivileged_project):
    project = unprivileged_project
    project.write({"node_modules/old": "", "p/node_modules/old": ""})
    setup = [project.setup + "; mkdir p/node_modules; chmod 555 node_modules/dep"]
    script = f"{SHOW}; find . -name old; mktemp >&2; rm -r src; echo 2 > lock; id -u"
    for outcome in ("miss", "hit"):
        result = project.fork(script, setup=setup)
        assert (result.outcome, result.report["backend"]) == (outcome, "overlay")
        assert result.text == "1\n" + project.sh("id -u")
    assert project.fork(SHOW, "--cache", setup=setup).outcome == "miss"
    project.fork(script, "--name", "a", setup=setup)
    assert project.snapcache("forks", "diff", "a").stdout == b"M lock\nD src/a\n"
    for words in ("commit a", "apply a", "rm a"):
        project.snapcache("forks", *words.split(), check=True)
    for _ in range(2):
        project.fork("", "--materialize", setup=setup, check=True)
    assert project.sh(SHOW) == "2\n"


@pytest.mark.parametrize("flags", [[], ["--name", "a"], ["--cache"], ["--backend", "copy"]])
def test_the_cache_may_be_inside_the_workspace(project, flags):
    project.env["SNAPCACHE_DIR"] = str(project.work / ".cache")
    results = [project.fork(f"{SHOW} > out; cat out", *flags) for _ in range(2)]
    assert [(one.outcome, one.text) for one in results] == [("miss", "1\n"), ("hit", "1\n")]
    assert results[1].report["backend"] == ("copy" if "copy" in flags else "overlay")


def test_odd_paths(project):
    project.write({"a, b:c\\d é/lock": "odd\n"})
    project.env["SNAPCACHE_DIR"] = str(project.root / "c,a:c h\\e")
    result = project.fork(SHOW, cwd="a, b:c\\d é")
    assert (result.text, result.report["backend"]) == ("odd\n", "overlay")


@pytest.mark.parametrize("flags", [[], ["--cache"]])
def test_snapcache_may_be_installed_in_the_folder_that_is_hidden(project, flags):
    project.sh(f"mkdir .venv; cp -r {REPOSITORY}/snapcache .venv")
    words = ["fork", *flags, "--setup", "mkdir .venv; touch .venv/new", "--", "ls", ".venv"]
    env = {"PYTHONPATH": str(project.work / ".venv")}
    assert project.snapcache(*words, env=env).stdout == b"new\n"


def test_with_no_command_it_starts_a_shell(project):
    words = [project.program, "fork", "--setup", project.setup]
    with Terminal(project, *words, env={"SHELL": "/bin/sh", "PS1": "ready> "}) as terminal:
        terminal.expect("ready> ")
        # One process both shows that it has started and waits, so Ctrl-C can't fall between two.
        terminal.type("sed s/^/got/ node_modules/dep/index -\n")
        terminal.expect("got1")
        terminal.type("\x03")
        terminal.expect("ready> ")
        terminal.type("exit 4\n")
        assert terminal.finish() == 4


def test_without_overlayfs_a_copy_stands_in_and_says_so(project):
    setup = [project.setup + '; printf "#!/bin/sh\\ncat $PWD/lock" > run; chmod +x run']
    before = tree_of(project.work)
    for word in (b"miss", b"hit"):
        result = project.fork("echo 2 > lock; ./run", setup=setup, before=denying("namespaces"))
        assert result.text == "2\n"
        assert b"copy backend stands in: the workspace is at another path" in result.stderr
        assert b"snapcache: " + word in result.stderr
    assert tree_of(project.work) == before
    project.fork("", "--materialize", setup=setup, before=denying("namespaces"), check=True)
    assert project.sh("./run") == "1\n"
    refused = project.fork("true", "--backend", "overlay", before=denying("namespaces"))
    assert refused.returncode == 125


@pytest.mark.parametrize(
    "words",
    [
        ["--materialize"],
        ["--setup", " "],
        ["--name", "../a"],
        ["--name", ""],
        ["--from", "missing"],
        ["--from", "any", "--write-back"],
        ["--output", ".."],
        ["--output", "."],
        ["--backend", "native"],
        ["--cache", "--untraced"],
        ["--setup", "true"] * 33,
    ],
    ids=lambda words: " ".join(words[:3]),
)
def test_bad_options_are_refused(project, words):
    result = project.snapcache("fork", *words, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, b"")
    assert result.stderr.startswith(b"snapcache: error: ")


def test_the_most_steps_can_be_mounted(project):
    steps = ["mkdir .venv; touch .venv/0"]
    steps += [f"mv .venv/{n} .venv/{n + 1}" for n in range(31)]
    result = project.fork("ls .venv", setup=steps)
    assert (result.text, result.report["backend"]) == ("31\n", "overlay")
