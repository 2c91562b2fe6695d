"""A real install and a real build, from CI to a laptop."""

import json

import pytest

from support.installs import install_project
from support.world import need_overlay, tree_of

BUILD = "node -e \"fs.mkdirSync('dist'); fs.copyFileSync('src/main.js', 'dist/app.js')\""


@pytest.mark.parametrize("any_remote", ["serve", "s3"], indirect=True)
def test_another_checkout_hits_the_build_and_forks_the_snapshot(machine, any_remote):
    need_overlay()
    ci, laptop = (machine(**any_remote, write=write, files={}) for write in (True, False))
    for world in (ci, laptop):
        del world.env["SNAPCACHE_CLEAN_ENV"]
    project = install_project(ci, "npm")
    install_project(laptop, "npm")
    fork = ("--setup", project.setup, "--", "sh", "-c", project.check)

    for world, outcome in ((ci, "miss"), (laptop, "hit")):
        forked, built = world.reported("fork", *fork), world.run(BUILD, "--clean-env")
        assert (forked.outcome, built.outcome) == (outcome, outcome), (forked.reason, built.reason)
        assert not forked.report["warning"] and not built.report["warning"]
        assert forked.stdout.decode().endswith(project.prints)
    assert tree_of(laptop.work) == tree_of(ci.work)

    laptop.sh("rm -r dist")
    for words in (fork, ("--clean-env", "--", "sh", "-c", BUILD)):
        verified = laptop.snapcache("verify", "--json", *words)
        assert json.loads(verified.stdout)["verdict"] == "equal", verified.stdout
