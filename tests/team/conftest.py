import shutil
from contextlib import ExitStack, closing

import pytest

from support.servers import Proxy, Seaweed, Serve, without_cloud_settings
from support.tools import need
from support.world import World


@pytest.fixture(scope="package", autouse=True)
def _starting_seaweed():
    """Started before the first test, so that it warms up while others run."""
    if shutil.which("weed") is None:
        yield None
        return
    with closing(Seaweed()) as server:
        yield server


@pytest.fixture
def seaweed(_starting_seaweed):
    need("weed")
    return _starting_seaweed.wait()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def serve(cleanup):
    return lambda *words, **env: cleanup(Serve(*words, env=env))


@pytest.fixture
def proxy(cleanup, serve):
    return cleanup(Proxy(serve().port))


@pytest.fixture
def machine(cleanup, tmp_path):
    """Makes a checkout with an empty cache. All of a test's machines have equal keys."""

    def make(remote=None, *, write=False, files=None, **env):
        world = cleanup(World())
        world.env = without_cloud_settings(world.env) | {
            "SNAPCACHE_DIR": str(world.cache),
            "SNAPCACHE_CLEAN_ENV": "1",
            "SNAPCACHE_REMOTE_TIMEOUT": "60",
            "XDG_CONFIG_HOME": str(tmp_path / "config"),
        }
        if remote:
            world.env["SNAPCACHE_REMOTE"] = str(remote)
        if write:
            world.env["SNAPCACHE_REMOTE_WRITE"] = "1"
        world.env |= env
        world.write({"in.txt": "one\n"} if files is None else files)
        return world

    return make


@pytest.fixture
def folder(tmp_path):
    """A remote on disk."""
    (tmp_path / "remote").mkdir()
    return tmp_path / "remote"


@pytest.fixture(params=["folder", "serve", "s3", "serve over s3"])
def any_remote(request, serve):
    """The arguments of `machine` for each kind of remote."""
    if request.param == "folder":
        return {"remote": request.getfixturevalue("folder").as_uri()}
    if request.param == "serve":
        return {"remote": serve().url}
    seaweed = request.getfixturevalue("seaweed")
    if request.param == "s3":
        return {"remote": seaweed.new_url(), **seaweed.keys()}
    return {"remote": serve("--storage", seaweed.new_url(), **seaweed.keys()).url}
