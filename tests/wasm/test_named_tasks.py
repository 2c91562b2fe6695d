import pytest

from support.wasm import wat

SETTINGS = """
[tasks.sum]
wasm = "tools/add.wat"
invoke = "add"
args = [2]
fuel = 1_000

[tasks.build]
wasm = "tools/steps.wasm"
in = "src"
out = ["dist:/out"]
env = { MODE = "fast" }
args = ["read", "src/a", "-", "write", "out/f", "x"]
timeout = "2m"
"""


@pytest.fixture
def project(world, steps):
    tools = {"tools/add.wat": wat("add"), "tools/steps.wasm": steps.path.read_bytes()}
    world.write({"snapcache.toml": SETTINGS, "src/a": "first", **tools})
    return world


def test_run_and_wasm_share_a_named_tasks_records(project):
    first = project.reported("wasm", "sum", "40")
    second = project.reported("run", "sum", "40", cwd="src")
    assert (first.stdout, second.stdout, second.outcome) == (b"42\n", b"42\n", "hit")


def test_its_paths_are_relative_to_the_workspace(project):
    assert project.reported("wasm", "build", cwd="tools").stdout == b"first\n\n"
    assert project.read("dist/f") == "x"


def test_a_flag_beats_the_table(project):
    assert project.reported("wasm", "sum", "--fuel", "2", "40").report["error"] == "fuel_exhausted"


def test_why_and_log(project):
    project.snapcache("run", "build", check=True)
    assert b"hit" in project.snapcache("why", "build", check=True).stdout
    project.write({"src/a": "later"})
    assert b"src/a changed" in project.snapcache("why", "build").stdout
    assert b"steps.wasm" in project.snapcache("log", check=True).stdout


def test_verify(project):
    project.snapcache("run", "build", check=True)
    assert project.json("verify", "build", check=True)["verdict"] == "equal"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("fule = 1", "did you mean `fuel`"),
        ('args = "a b"', "`args` must be a list"),
        ('memory = "big"', "`memory` must be a size"),
        ("env = 3", "`env` must be a table"),
    ],
)
def test_a_mistake_in_the_table(world, line, said):
    world.write({"snapcache.toml": f'[tasks.t]\nwasm = "t.wasm"\n{line}\n'})
    result = world.snapcache("wasm", "t")
    assert result.returncode == 125
    assert said in result.stderr.decode()


@pytest.mark.parametrize("name", ["steps.wasm", "tools/steps", "STEPS.WAT"])
def test_a_repository_cannot_add_grants_to_a_module_that_is_named(world, steps, name):
    table = f'[tasks."{name}"]\nwasm = "{name}"\nout = "../private:/out"\n'
    world.write({"snapcache.toml": table, name: steps.path.read_bytes()})
    result = world.snapcache("wasm", name, "--", "write", "out/f", "x")
    assert not (world.root / "private").exists()
    assert result.returncode == 125 and b"rename the task" in result.stderr
