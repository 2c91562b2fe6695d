"""Real package managers."""

import pytest

from support.installs import install_project
from support.world import tree_of

OUTPUTS = {"npm": "node_modules", "pnpm": "node_modules", "pip": ".venv", "uv": ".venv"}


def fork(world, project, script=""):
    words = ("--setup", project.setup, "--", "sh", "-c", script or project.check)
    result = world.reported("fork", *words, check=True)
    assert result.report["backend"] == "overlay"
    assert result.report["warning"] is None
    assert result.outcome != "uncached", result.reason
    return result.outcome, result.stdout.decode()


@pytest.mark.parametrize(
    "name", ["npm-native", "pnpm-native", "pnpm-monorepo", "pip-native", "uv-native"]
)
def test_installs_over_a_stale_folder_and_outlives_source_edits(world, name):
    project, output = install_project(world, name), OUTPUTS[name.partition("-")[0]]
    world.write({f"{output}/stale/index.js": "", f"{output}/ms/package.json": "{}"})
    before = tree_of(world.work)
    assert fork(world, project) == ("miss", project.prints)
    assert tree_of(world.work) == before

    places = ["", "src/", "new/", *(["packages/app/", "packages/app/new/"] * ("mono" in name))]
    world.write({place + file: "" for place in places for file in ("more.js", "more.py")})
    script = f"{project.check}; find . -name stale -o -name '.pnpm-store'"
    assert fork(world, project, script) == ("hit", project.prints)


@pytest.mark.parametrize("name", ["npm", "pnpm-monorepo"])
def test_an_up_to_date_install_still_gives_a_whole_snapshot(world, name):
    project = install_project(world, name)
    world.sh(project.setup)
    assert fork(world, project) == ("miss", project.prints)
    world.sh("find . -name node_modules -prune -exec rm -r {} +")
    assert fork(world, project) == ("hit", project.prints)


def test_a_new_package_or_lockfile_makes_a_monorepo_stale(world):
    project = install_project(world, "pnpm-monorepo")
    fork(world, project)
    world.sh("echo >> pnpm-lock.yaml")
    assert world.reported("fork", "--setup", project.setup).reason == "pnpm-lock.yaml changed"
    world.write({"packages/new/package.json": '{"name": "new"}'})
    assert world.reported("fork", "--setup", project.setup).reason == "packages/ gained new"


@pytest.mark.parametrize("backend", ["overlay", "copy"])
def test_a_venvs_scripts_work_in_a_fork_and_when_materialized(world, backend):
    project = install_project(world, "uv-native")
    words = ("fork", "--backend", backend, "--setup", project.setup)
    script = ".venv/bin/numpy-config --version"
    assert world.snapcache(*words, "--", *script.split()).stdout == b"2.3.4\n"
    world.snapcache(*words, "--materialize", check=True)
    assert world.sh(f"{script}; {project.check}") == "2.3.4\n" + project.prints


def test_a_clean_environment_keeps_pnpms_store_out_of_the_snapshot(world):
    project = install_project(world, "pnpm")
    world.env |= {
        "SNAPCACHE_CLEAN_ENV": "1",
        "SNAPCACHE_PASS_ENV": "NODE_EXTRA_CA_CERTS,npm_config_*",
        "HOME": str(world.root),
    }
    script = f"{project.check}; find . -name .pnpm-store"
    assert fork(world, project, script) == ("miss", project.prints)
    assert (world.root / ".local/share/pnpm/store").is_dir()


def test_pnpm_can_add_a_package_in_a_fork(world):
    project = install_project(world, "pnpm")
    script = "pnpm add isarray@2.0.5 >&2 && node -p 'require(\"isarray\")([])'"
    assert fork(world, project, script)[1] == "true\n"
