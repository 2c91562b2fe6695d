"""Yarn 1 and Berry."""

from snapcache.capture.tools.profile import (
    ALWAYS,
    NODE,
    TEMPORARY,
    Cache,
    Installer,
    Profile,
    user_cache,
)

# Yarn 1 leaves a folder of two launchers behind for each script.
_LITTER = Cache(TEMPORARY, ("yarn--*", ".yarn-cache*"), ALWAYS)


INSTALLER = Installer(
    "yarn",
    NODE,
    (b"yarn.lock",),
    lambda head: f"yarn install --{'immutable' if b'__metadata:' in head else 'frozen-lockfile'}",
    (
        *(b"node_modules", b".pnp.cjs", b".pnp.loader.mjs", b".pnp.data.json"),
        *(b".yarn/unplugged", b".yarn/install-state.gz"),
    ),
    (
        Cache(("$YARN_CACHE_FOLDER", *user_cache("yarn"))),
        # Yarn 1 as root, and Berry.
        Cache(("/usr/local/share/.cache/yarn",)),
        Cache(("$YARN_GLOBAL_FOLDER", "$XDG_DATA_HOME/yarn/berry", "~/.yarn/berry")),
    ),
    rewritable=(b"*/node_modules/.yarn-integrity", b"*/node_modules/.yarn-state.yml"),
    timed_files=("**/.yarn/install-state.gz",),
    # Where Yarn 1 would put global packages' programs.
    probed_folders=("/usr/local/bin", "/usr/local/share/.yarn/bin", "~/.yarn/bin"),
)

PROFILES = (
    Profile(
        "yarn yarnpkg",
        NODE,
        caches=(_LITTER, Cache(("$YARN_CACHE_FOLDER", *user_cache("yarn")))),
        ci_detectors=(b"/yarn.js\0", b"/yarn/lib/cli.js\0", b"/.yarn/releases/"),
    ),
)
