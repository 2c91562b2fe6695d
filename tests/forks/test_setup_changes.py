"""What a setup does to files that the workspace has. A fork shows it; --materialize applies it."""

import shutil

import pytest

from support.world import tree_of

BACKENDS = pytest.mark.parametrize("backend", ["overlay", "copy"])
SHOW = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; grep -rs . lock src gen; true"
CHANGES = [
    "echo more >> lock",
    "echo rewritten > lock",
    "chmod +x src/a",
    "chmod 700 src",
    "rm src/a",
    "rm -r src",
    "mv src gen",
    "rm -r src; echo file > src",
    "rm lock; mkdir lock; echo inner > lock/a",
    "ln -sf src/a lock",
]


def plainly(world, script):
    """Its output, and the folder in which it ran."""
    shutil.rmtree(plain := world.root / "plain", ignore_errors=True)
    shutil.copytree(world.work, plain, symlinks=True)
    return world.sh(script, cwd=plain), plain


@BACKENDS
@pytest.mark.parametrize("line", CHANGES)
def test_it_is_shown_and_then_applied_as_by_the_plain_command(project, line, backend):
    before, (shown, plain) = tree_of(project.work), plainly(project, f"{line}; {SHOW}")
    for outcome in ("miss", "hit"):
        result = project.fork(SHOW, "--backend", backend, setup=[line])
        assert (result.outcome, result.text, result.report["warning"]) == (outcome, shown, None)
    assert tree_of(project.work) == before
    project.fork("", "--materialize", "--backend", backend, setup=[line], check=True)
    assert tree_of(project.work) == tree_of(plain)


@pytest.mark.parametrize("line", ["echo more >> src/a", "chmod +x src/a", "mv src gen"])
def test_a_later_edit_of_such_a_file_is_never_hidden(project, line):
    project.fork("true", setup=[line])
    project.write({"src/a": "edited\n", "src/b": "new\n"})
    assert project.fork(SHOW, setup=[line]).text == plainly(project, f"{line}; {SHOW}")[0]


def test_the_report_names_those_files(project):
    result = project.fork("true", setup=["echo rewritten > lock; rm src/a"])
    assert result.report["setup"][0]["unlayered"] == ["lock", "src/a"]


def test_an_edit_while_it_runs_is_not_overwritten(project):
    line = "echo more >> lock; touch ../begun; until [ -e ../edited ]; do sleep 0.05; done"
    editor = "until [ -e ../begun ]; do sleep 0.05; done; echo mine > lock; touch ../edited"
    with project.start("sh", "-c", editor):
        result = project.snapcache("fork", "--setup", line, "--materialize")
    assert (result.returncode, project.read("lock")) == (125, "mine\n")
    assert b"run it again" in result.stderr
    project.snapcache("fork", "--setup", line, "--materialize", check=True)
    assert project.read("lock") == "mine\nmore\n"


def test_each_materialize_renews_a_generated_file(project):
    for version in "1213":
        project.write({"lock": version})
        project.fork("", "--materialize", setup=["cp lock src/generated"], check=True)
        assert project.read("src/generated") == version


def test_hooks_and_settings_arrive_and_no_snapshot_holds_the_other_settings(project):
    project.sh("git init -q; git remote add origin https://user:hunter2hunter2@example.org/x")
    line = "git config core.hooksPath .husky; echo true > .git/hooks/pre-push"
    probe = "git config core.hooksPath; git remote; cat .git/hooks/pre-push"
    expected, _ = plainly(project, f"{line}; {probe}")
    assert [project.fork(probe, setup=[line]).text for _ in range(2)] == [expected] * 2
    tree = project.fork("", "--materialize", setup=[line]).report["setup"][0]["snapshot"]
    assert project.sh(probe) == expected
    (layer,) = project.cache.glob(f"cache/*/layers/{tree}")
    assert "hunter2" not in str(tree_of(layer, skip=()))


@pytest.mark.parametrize(
    ("line", "outcome"), [("git config a.b c", "hit"), ("git branch --show-current > b", "miss")]
)
def test_another_branch_repeats_it_only_if_it_asks_for_the_branch(project, line, outcome):
    project.sh("git init -q")
    project.fork("true", setup=[line])
    project.sh("git checkout -qb other")
    assert project.fork("true", setup=[line]).outcome == outcome


def test_materialize_into_a_volume(project):
    project.write({"node_modules/.keep": ""})
    script = (
        "mount -t tmpfs none node_modules && touch node_modules/old && "
        f"snapcache fork --setup '{project.setup}' --materialize && find node_modules -type f"
    )
    result = project.call("unshare", "-Urm", "sh", "-c", script, check=True)
    assert result.stdout == b"node_modules/dep/index\n"


@BACKENDS
def test_a_sparse_file_stays_sparse(project, backend):
    setup = ["mkdir node_modules; echo x > node_modules/image; truncate -s 50M node_modules/image"]
    probe = "du -m node_modules/image | cut -f1; cksum node_modules/image"
    expected, _ = plainly(project, f"{setup[0]}; {probe}")
    assert project.fork(probe, "--backend", backend, "--materialize", setup=setup).text == expected
    assert project.sh(probe) == expected


def test_a_setup_whose_child_was_killed_is_not_stored(project):
    line = "mkdir node_modules; sh -c 'echo $$ > ../child; exec sleep 30' | cat"
    killer = "until [ -s ../child ]; do sleep 0.05; done; kill -9 $(cat ../child)"
    with project.start("sh", "-c", killer):
        result = project.fork("true", setup=[line])
    assert (result.outcome, result.report["record"]) == ("uncached", None)


APPEND = ["echo setup >> lock"]


@BACKENDS
@pytest.mark.parametrize("command", ["echo fork >> lock", "rm lock"])
def test_a_named_fork_never_overwrites_a_later_edit_of_such_a_file(project, command, backend):
    project.fork("true", "--name", "n", "--backend", backend, setup=APPEND)
    project.sh("echo mine >> lock")
    project.fork(command, "--name", "n", setup=())
    assert project.snapcache("forks", "apply", "n").returncode == 125
    assert project.read("lock") == "1\nmine\n"


def test_a_named_fork_keeps_its_own_version_after_an_apply(project):
    for word in ("one", "two"):
        project.fork(f"echo {word} >> lock", "--name", "n", setup=APPEND)
        project.snapcache("forks", "apply", "n", check=True)
    assert project.read("lock") == "1\nsetup\none\ntwo\n"


@pytest.mark.parametrize(
    ("edit", "flag"), [("echo mine >", "--write-back"), ("rm", "--materialize")]
)
def test_an_edit_during_a_later_step_stays(project, edit, flag):
    wait = "touch ../begun; until [ -e ../edited ]; do sleep 0.05; done"
    editor = f"until [ -e ../begun ]; do sleep 0.05; done; {edit} lock; ls > ../edited"
    with project.start("sh", "-c", editor):
        result = project.fork("echo fork >> lock", flag, setup=[*APPEND, wait], before=["env"])
    assert result.returncode == 125
    assert project.sh("cat lock; true") == ("" if edit == "rm" else "mine\n")


def test_materialize_never_removes_what_was_hidden_from_the_setup(project):
    project.write({"app/.venv/mine": "kept"})
    result = project.snapcache("fork", "--setup", "rmdir app; true", "--materialize")
    assert (result.returncode, project.read("app/.venv/mine")) == (125, "kept")
    assert b"run that step in the workspace" in result.stderr


def test_a_later_step_still_depends_on_what_is_in_a_folder_whose_mode_was_changed(project):
    steps = ["chmod 700 src", "cp src/a gen; echo more >> src/a"]
    project.fork("true", setup=steps)
    project.write({"src/a": "edited\n"})
    assert project.fork(SHOW, setup=steps).text == plainly(project, "; ".join([*steps, SHOW]))[0]


@pytest.mark.parametrize("second", ["sed -i s/1/2/ gen", "rm gen"])
def test_materialize_applies_a_later_steps_change_to_a_generated_file(project, second):
    project.fork("", "--materialize", setup=["cp lock gen"])
    _, plain = plainly(project, f"cp lock gen; {second}")
    project.fork("", "--materialize", setup=["cp lock gen", second], check=True)
    assert tree_of(project.work) == tree_of(plain)


def test_a_repository_that_it_clones_is_whole(project):
    commit = "git -c user.name=t -c user.email=t@t commit -qm 1"
    project.sh(f"git init -q ../library; cd ../library; touch f; git add f; {commit}")
    setup = [f"git clone -q {project.root}/library vendor"]
    assert project.fork("git -C vendor status -s; ls vendor", setup=setup).text == "f\n"


def test_a_repository_that_it_begins_is_left_out_whole(project):
    result = project.fork("", "--materialize", setup=["git init -q"], check=True)
    assert b"run that step in the workspace" in result.stderr
    assert not (project.work / ".git").exists()
