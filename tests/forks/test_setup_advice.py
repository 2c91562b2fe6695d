"""Each piece of advice about a setup, followed, and compared with the plain command."""

import pytest

from snapcache.errors import UsageError
from snapcache.forks.setup.suggestion import suggestions
from support.installs import install_project

BERRY_LOCK = "__metadata:\n  version: 8\n"


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({}, []),
        ({"yarn.lock": ""}, ["yarn install --frozen-lockfile"]),
        ({"yarn.lock": BERRY_LOCK}, ["yarn install --immutable"]),
        ({"uv.lock": "", "requirements.txt": ""}, ["uv sync --locked"]),
        ({"poetry.lock": "", "package-lock.json": ""}, ["npm ci", "poetry install"]),
        (
            {"bun.lock": "", "yarn.lock": "", "package.json": '{"packageManager": "bun@1.2.0"}'},
            ["bun install --frozen-lockfile"],
        ),
    ],
)
def test_what_the_lockfiles_suggest(world, files, lines):
    world.write(files | {"src/a": ""})
    _, found = suggestions(bytes(world.work / "src"), bytes(world.work))
    assert [step.line for step in found] == lines


def test_two_lockfiles_for_one_runtime_are_not_guessed_between(world):
    world.write({"yarn.lock": "", "package-lock.json": ""})
    with pytest.raises(UsageError, match=r"both package-lock\.json and yarn\.lock"):
        suggestions(bytes(world.work), bytes(world.work))


def test_a_fork_without_a_setup_suggests_auto_which_works_from_a_subfolder(world):
    project = install_project(world, "npm")
    world.sh("git init -q")
    hint = b"package-lock.json suggests `npm ci`, which --setup auto runs"
    assert hint in world.snapcache("fork", "--", "true").stderr
    result = world.snapcache("fork", "--setup", "auto", "--", "node", "main.js", cwd="src")
    assert result.stdout.decode() == world.sh(f"{project.setup} >&2; {project.check}")


def test_auto_leaves_the_other_steps_in_the_current_folder(world):
    install_project(world, "npm")
    world.sh("git init -q")
    words = ("--setup", "auto", "--setup", "node main.js > out", "--", "cat", "out")
    assert world.snapcache("fork", *words, cwd="src").stdout == b"2000 3\n"


def test_auto_without_a_lockfile_asks_for_the_line(project):
    result = project.snapcache("fork", "--setup", "auto", "--", "true")
    assert (result.returncode, b"give the line that installs" in result.stderr) == (125, True)


def test_a_lockfile_is_never_hidden_as_an_output(project):
    project.write({"package-lock.json": "pins\n"})
    setup = ["echo added >> package-lock.json"]
    warned = project.fork("cat package-lock.json", "--output", "package-lock.json", setup=setup)
    assert b"leave that --output out" in warned.stderr
    followed = project.fork("cat package-lock.json", setup=setup)
    assert followed.report["warning"] is None
    assert warned.text == followed.text == project.sh(f"{setup[0]}; cat package-lock.json")


def test_a_step_that_changes_gits_history_is_run_in_the_workspace(project):
    line = "git tag -f installed >/dev/null"
    project.sh("git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m 1")
    assert b"run that step in the workspace" in project.fork("true", setup=[line]).stderr
    plain = project.sh(f"{line}; git tag")
    assert project.fork("git tag").text == plain == "installed\n"


def test_materialize_brings_what_a_write_back_left_out(project):
    script = "echo 2 >> node_modules/dep/index"
    assert b"add --materialize" in project.fork(script, "--write-back").stderr
    project.fork(script, "--write-back", "--materialize", check=True)
    forked = project.read("node_modules/dep/index")
    plain = f"rm -r node_modules; {project.setup} >&2; {script}; cat node_modules/dep/index"
    assert forked == project.sh(plain)


def test_materialize_goes_through_once_a_stranger_is_removed(project):
    project.write({"gen/mine": ""})
    words = ("fork", "--materialize", "--output", "gen", "--setup", "mkdir gen; cp lock gen/a")
    assert b"remove that yourself" in project.snapcache(*words).stderr
    project.sh("rm gen/mine")
    project.snapcache(*words, check=True)
    assert project.sh("ls gen; cat gen/a") == "a\n1\n"


def test_why_names_the_step_that_would_run_and_runs_nothing(project):
    steps = [project.setup, "cp src/a node_modules/a"]
    flags = [word for line in steps for word in ("--setup", line)]
    assert project.json("why", *flags)["reason_code"] == "first_run"
    assert project.fork("true", setup=steps).outcome == "miss"
    assert project.json("why", *flags)["would_hit"]
    project.write({"src/a": "b\n"})
    answer = project.json("why", *flags)
    assert (answer["would_hit"], answer["command"][-1]) == (False, steps[1])
    assert answer["reason"] == project.fork("true", setup=steps).reason == "src/a changed"
    changed = project.snapcache("why", *flags, env={"NODE_ENV": "test"}).stdout
    assert b"$NODE_ENV" in changed


def test_uv_builds_the_project_from_its_sources_whatever_its_cache_holds(world):
    install_project(world, "uv")
    world.write(
        {
            "pyproject.toml": '[project]\nname = "sample"\nversion = "1"\n',
            "setup.py": "import setuptools\nsetuptools.setup(py_modules=['sample'], packages=[])\n",
            "sample.py": "print(1)\n",
        }
    )
    line = "uv venv -q && uv pip install -q ."
    world.sh(f"{line}; rm -r .venv build *.egg-info")
    for number in "23":
        world.write({"sample.py": f"print({number})\n"})
        words = ("--setup", line, "--", ".venv/bin/python", "-I", "-m", "sample")
        assert world.snapcache("fork", *words, check=True).stdout.decode() == f"{number}\n"


def installed_readme_of_uv_project(world):
    """A plain `uv sync` has left its build in the cache, and then the README was edited."""
    install_project(world, "uv")
    world.write(
        {
            "pyproject.toml": '[project]\nname = "sample"\nversion = "1"\nreadme = "README.md"\n'
            'description = "A sample"\n'
            '[build-system]\nrequires = ["flit_core<4"]\nbuild-backend = "flit_core.buildapi"\n',
            "sample.py": "",
            "README.md": "first\n",
        }
    )
    world.sh("uv sync -q; rm -r .venv; echo second >README.md")
    return "grep -hx -e first -e second -e third .venv/lib/*/site-packages/sample-*/METADATA"


def test_uv_sync_takes_no_unpacked_build_of_the_project_from_its_cache(world):
    shows = installed_readme_of_uv_project(world)
    for text in ("second\n", "third\n"):
        world.write({"README.md": text})
        words = ("--setup", "uv sync -q --locked", "--", "sh", "-c", shows)
        assert world.snapcache("fork", *words, check=True).stdout.decode() == text


def test_a_run_that_may_have_taken_an_editable_build_from_uvs_cache_is_not_stored(world):
    shows = installed_readme_of_uv_project(world)
    result = world.run("uv sync -q --locked --offline", check=True)
    assert result.report["reason_code"] == "stale_cache" and "--reinstall" in result.reason
    result = world.run(f"uv sync -q --locked --reinstall && {shows}", check=True)
    assert result.stdout == b"second\n" and result.report["reason_code"] != "stale_cache"


def test_uv_takes_no_dependencies_of_the_project_from_its_cache(world):
    install_project(world, "uv")
    project = '[project]\nname = "sample"\nversion = "1"\ndynamic = ["dependencies"]\n'
    tables = '[tool.setuptools]\npackages = []\ndynamic.dependencies.file = ["needs.txt"]\n'
    world.write(
        {"pyproject.toml": f"{project}{tables}[tool.uv]\npackage = true\n", "needs.txt": ""}
    )
    world.sh("uv sync -q")
    refused = world.run("uv run python -c pass", check=True)
    assert refused.report["reason_code"] == "stale_cache" and "--no-sync" in refused.reason
    assert world.run("uv run --no-sync python -c pass", check=True).outcome == "miss"
    world.sh("rm -r .venv; echo six >needs.txt")
    words = ("--setup", "uv sync -q --no-install-project", "--", ".venv/bin/python", "-m", "six")
    world.snapcache("fork", *words, check=True)
