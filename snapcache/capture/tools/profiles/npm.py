"""npm, whose cache is found by content."""

from snapcache.capture.tools.profile import NODE, Cache, Installer, Profile, user_cache

_FOLDERS = ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm")
_PATHS = ("_cacache", "_logs", "_update-notifier-last-checked")

INSTALLER = Installer(
    "npm",
    NODE,
    (b"package-lock.json", b"npm-shrinkwrap.json"),
    lambda _: "npm ci",
    (b"node_modules",),
    (
        Cache(_FOLDERS, (*_PATHS, "_prebuilds", "_libvips")),
        # Node's headers, by version. corepack's package managers, by version and hash.
        Cache(("$npm_config_devdir", *user_cache("node-gyp"))),
        Cache(("$COREPACK_HOME", *user_cache("node/corepack")), ("v1",)),
    ),
    # What node-gyp leaves beside an add-on.
    rewritable=(b"*/build/*Makefile", b"*/build/*.gypi", b"*/build/*.mk", b"*/build/*/.deps/*.d"),
    named_after_folder=(b"*/node_modules/.package-lock.json",),
)

PROFILES = (
    Profile(
        "npm npm-cli npx npx-cli",
        NODE,
        caches=(Cache(_FOLDERS, _PATHS),),
        network_hint=", perhaps for npm's update check (`npm config set update-notifier false`)",
    ),
)
