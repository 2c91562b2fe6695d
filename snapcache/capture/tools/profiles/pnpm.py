"""pnpm."""

from snapcache.capture.tools.profile import NODE, Cache, Profile

_STATE = Cache(("$XDG_STATE_HOME", "~/.local/state"), ("pnpm/pnpm-state.json",), "node pnpm")
# These take in whatever files a package has.
_PACKS = "pack|publish|deploy|install|i|add|update|up|patch|patch-commit|prune|store|dlx"

PROFILES = (
    Profile(
        "pnpm",
        NODE,
        caches=(_STATE,),
        ci_detectors=(b"/dist/pnpm.cjs\0", b"/dist/pnpm.mjs\0"),
        finds_packages=rf"(?!(.* )?({_PACKS})( |$)).*",
        names_sought=("package.json", "package.json5", "package.yaml"),
    ),
)
