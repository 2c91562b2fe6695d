"""Bun."""

from snapcache.capture.tools.profile import ALWAYS, NODE, Cache, Installer, Profile

_CACHE = (
    "$BUN_INSTALL_CACHE_DIR",
    "$BUN_INSTALL/install/cache",
    "$XDG_CACHE_HOME/.bun/install/cache",
    "~/.bun/install/cache",
)

INSTALLER = Installer(
    "bun",
    NODE,
    (b"bun.lock", b"bun.lockb"),
    lambda _: "bun install --frozen-lockfile",
    (b"node_modules",),
    (Cache(_CACHE),),
)

PROFILES = (
    Profile(
        "bun bunx",
        ci_detectors=(b"/bin/bun\0", b"/bin/bun.exe\0"),
        lists_parents=ALWAYS,
        names_sought=("jsconfig.json", "node_modules", "package.json", "tsconfig.json"),
    ),
)
