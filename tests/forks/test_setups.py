"""When a setup runs, and what its snapshot holds."""

import shutil

import pytest

from support.hosts import denying
from support.world import tree_of

SHOW = "cat node_modules/dep/index"


def test_runs_once_and_keeps_its_output_off_stdout(project):
    before = tree_of(project.work)
    cold, warm = project.fork(SHOW), project.fork(SHOW)
    assert (cold.outcome, cold.text, warm.outcome, warm.text) == ("miss", "1\n", "hit", "1\n")
    assert b"installing" in cold.stderr
    assert b"installing" not in warm.stderr
    assert tree_of(project.work) == before


def test_stdin_is_left_for_the_command(project):
    assert project.fork("cat", setup=["cat; mkdir node_modules"], input=b"typed").text == "typed"


def test_a_changed_lockfile_rebuilds_and_the_old_snapshot_still_serves(project):
    project.fork(SHOW)
    project.write({"lock": "2\n"})
    rebuilt = project.fork(SHOW)
    assert (rebuilt.outcome, rebuilt.reason, rebuilt.text) == ("miss", "lock changed", "2\n")
    project.write({"lock": "1\n"})
    again = project.fork(SHOW)
    assert (again.outcome, again.text) == ("hit", "1\n")


def test_a_changed_tool_rebuilds(project):
    tool = project.root / "installer"
    for version in ("one", "two"):
        tool.write_text(f"#!/bin/sh\nmkdir node_modules; echo {version} > node_modules/v\n")
        tool.chmod(0o755)
        result = project.fork("cat node_modules/v", setup=[str(tool)])
        assert result.text == version + "\n"
    assert result.reason == f"{tool} changed"


def test_sources_and_other_variables_are_live_and_do_not_rebuild(project):
    project.fork("true")
    project.write({"src/a": "edited\n", "new": "new\n"})
    result = project.fork("cat src/a new; echo $SHARD", env={"SHARD": "7"})
    assert (result.outcome, result.text) == ("hit", "edited\nnew\n7\n")


@pytest.mark.parametrize(
    ("name", "flags", "line"),
    [
        ("NODE_ENV", [], "printenv NODE_ENV"),
        ("FLAVOUR", ["--env", "FLAVOUR"], "printenv FLAVOUR"),
        ("FLAVOUR", [], "echo ${FLAVOUR}"),
    ],
)
def test_variables_in_the_key(project, name, flags, line):
    for value in ("a", "b"):
        result = project.fork("cat v", *flags, setup=[f"{line} > v"], env={name: value})
        assert result.text == value + "\n"
    assert result.reason == f"${name} changed"


def test_refresh(project):
    setup = ["mkdir node_modules; date +%N > node_modules/t"]
    first, second, third = (
        project.fork("cat node_modules/t", *flags, setup=setup) for flags in ([], ["--refresh"], [])
    )
    assert first.text != second.text == third.text


def test_a_failed_setup_stores_nothing_and_passes_on_its_code(project):
    for _ in range(2):
        result = project.fork("echo ran", setup=["mkdir node_modules; echo tried; exit 7"])
        assert (result.returncode, result.outcome, result.text) == (7, "uncached", "")
        assert b"tried" in result.stderr


def test_a_slow_setup_times_out(project):
    result = project.fork("echo ran", "--timeout", "0.3s", setup=["sleep 60"])
    assert (result.returncode, result.report["timed_out"], result.text) == (124, True, "")


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_an_old_install_never_shows_through(project, backend):
    project.write({f"{folder}/old": "" for folder in ("node_modules", "p/node_modules", "out")})
    project.write({"fixtures/node_modules/kept": ""})
    setup = ["[ ! -e p/node_modules ] && mkdir node_modules out && touch node_modules/n out/n"]
    flags = ["--output", "out", "--backend", backend]
    result = project.fork("find node_modules out p fixtures -type f", *flags, setup=setup)
    assert result.text.split() == ["node_modules/n", "out/n", "fixtures/node_modules/kept"]


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_steps_stack_as_the_plain_commands_would(project, backend):
    steps = [
        project.setup + " && mkdir -p node_modules/x/y node_modules/z gen && touch gen/a gen/b",
        "cat node_modules/dep/index src/a > gen/c; rm -r node_modules/x gen/a;"
        "mkdir node_modules/x; mv node_modules/dep node_modules/moved;"
        "rmdir node_modules/z; ln -s x node_modules/z",
    ]
    show = "find . -printf '%p %y %m\\n' | sort; cat gen/c"

    def outcomes():
        result = project.fork(show, "--backend", backend, setup=steps)
        shutil.rmtree(project.root / "plain", ignore_errors=True)
        plain = shutil.copytree(project.work, project.root / "plain")
        assert result.text == project.sh(f"cd {plain}; ({'; '.join(steps)}) >&2; {show}")
        return [step["outcome"] for step in result.report["setup"]]

    assert outcomes() == ["miss", "miss"]
    assert outcomes() == ["hit", "hit"]
    project.write({"src/a": "b\n"})
    assert outcomes() == ["hit", "miss"]
    project.write({"lock": "2\n"})
    assert outcomes() == ["miss", "miss"]


def test_runs_again_once_what_it_put_outside_has_gone(project):
    browser = project.root / "browsers/one"
    setup = [f"mkdir -p {browser.parent}; echo b > {browser}"]
    assert b"outside the workspace" in project.fork("true", setup=setup).stderr
    assert project.fork("true", setup=setup).outcome == "hit"
    browser.unlink()
    assert project.fork(f"cat {browser}", setup=setup).text == "b\n"


def test_layers_keep_mtimes(project):
    setup = ["mkdir .venv; touch -d @1000 .venv/m.py"]
    assert project.fork("stat -c %Y .venv/m.py", setup=setup).text == "1000\n"


def test_the_settings_name_it_and_it_runs_at_the_top(project):
    project.write({"snapcache.toml": "[fork]\nsetup = ['cp lock out', 'cp out two']\n"})
    assert project.fork("cat ../two", setup=(), cwd="src").text == "1\n"
    assert project.fork("ls", setup=["touch flag"]).text.split() == [
        "flag",
        "lock",
        "snapcache.toml",
        "src",
    ]


def test_forks_that_start_together_run_it_once(project):
    words = ["fork", "--setup", project.setup + "; sleep 1", "--", "sh", "-c", SHOW]
    forks = [project.start(project.program, *words) for _ in range(6)]
    outputs = [fork.communicate() for fork in forks]
    assert [stdout for stdout, _ in outputs] == [b"1\n"] * 6
    assert sum(stderr.splitlines().count(b"installing") for _, stderr in outputs) == 1


def test_a_broken_cache_does_not_break_the_fork(project):
    project.cache.write_text("not a folder")
    result = project.fork(SHOW + " two", setup=[project.setup, "echo 2 > two"])
    assert (result.outcome, result.text) == ("uncached", "1\n2\n")


def test_a_layer_that_is_gone_or_cut_short_by_a_crash_is_unpacked_again(project):
    tree = project.fork("true").report["setup"][0]["snapshot"]
    (layer,) = project.cache.glob(f"cache/*/layers/{tree}")
    (layer / "node_modules/dep/index").write_text("")
    layer.with_suffix(".used").write_text("an earlier boot")
    assert project.fork(SHOW).text == "1\n"
    shutil.rmtree(layer)
    result = project.fork(SHOW)
    assert (result.outcome, result.text) == ("hit", "1\n")


def test_a_damaged_snapshot_is_installed_again(project):
    setup = ["mkdir .venv; head -c 900000 /dev/urandom > .venv/big"]
    project.fork("true", setup=setup)
    for path in project.cache.glob("cache/*/blobs/*/*"):
        path.write_bytes(b"damaged")
    shutil.rmtree(*project.cache.glob("cache/*/layers"))
    result = project.fork("wc -c < .venv/big", setup=setup)
    assert (result.report["reason_code"], result.text) == ("record_damaged", "900000\n")


def test_without_ptrace_it_is_stored_only_on_declared_inputs(project):
    def installs(*flags):
        result = project.fork(SHOW, *flags, before=denying("ptrace"))
        assert result.text == project.read("lock")
        return b"installing\n" in result.stderr

    assert [installs(), installs()] == [True, True]
    assert [installs("--input", "lock"), installs("--input", "lock")] == [True, False]
    project.write({"lock": "2\n"})
    assert installs("--input", "lock")


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_a_file_that_it_wrote_as_it_was_is_still_watched(project, backend):
    def show():
        return project.fork("cat gen", "--backend", backend, setup=["echo made > gen"])

    project.write({"gen": "made\n"})
    assert [show().outcome, show().outcome] == ["miss", "hit"]
    (project.work / "gen").unlink()
    assert show().text == "made\n"
    project.write({"gen": "mine\n"})
    assert (show().text, project.read("gen")) == ("made\n", "mine\n")


def test_the_line_of_a_cold_fork_says_that_the_setup_ran(project):
    assert b"miss, the setup ran: no record" in project.fork("true").stderr
    project.write({"lock": "2\n"})
    assert project.fork("true").stderr.endswith(b"miss, the setup ran: lock changed\n")
