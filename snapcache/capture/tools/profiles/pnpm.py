"""pnpm."""

from collections.abc import Mapping

from snapcache.capture.tools.profile import (
    NODE,
    Cache,
    Installer,
    Profile,
    first_of,
    has_setting,
    user_cache,
)

_STATE = Cache(("$XDG_STATE_HOME", "~/.local/state"), ("pnpm/pnpm-state.json",), "node pnpm")
# These take in whatever files a package has.
_PACKS = "pack|publish|deploy|install|i|add|update|up|patch|patch-commit|prune|store|dlx"


_HOMES = ("$PNPM_HOME", "$XDG_DATA_HOME/pnpm", "~/.local/share/pnpm")


def _store_in_place(workspace: bytes, environment: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Nothing can be linked into a mount, and then pnpm would move its store into it."""
    home = first_of(_HOMES, environment)
    user = first_of(("$XDG_CONFIG_HOME/pnpm", "~/.config/pnpm"), environment)
    files = (
        *(workspace + b"/.npmrc", workspace + b"/pnpm-workspace.yaml"),
        first_of(("$npm_config_userconfig", "~/.npmrc"), environment),
        *(user + b"/rc", user + b"/config.yaml"),
    )
    is_named = any(name.lower().endswith(b"npm_config_store_dir") for name in environment)
    if not home or is_named or has_setting(files, (b"store-dir", b"storeDir")):
        return {}
    # The first is for pnpm 10 and earlier.
    return dict.fromkeys((b"npm_config_store_dir", b"pnpm_config_store_dir"), home + b"/store")


INSTALLER = Installer(
    "pnpm",
    NODE,
    (b"pnpm-lock.yaml",),
    lambda _: "pnpm install --frozen-lockfile",
    (b"node_modules",),
    (
        *(Cache([f"{home}/{name}" for home in _HOMES]) for name in ("store", ".tools")),
        Cache(("$npm_config_store_dir", "$pnpm_config_store_dir")),
        Cache(("$npm_config_cache_dir", *user_cache("pnpm"))),
        Cache(("$XDG_STATE_HOME/pnpm", "~/.local/state/pnpm")),
    ),
    rewritable=(
        b"*/node_modules/.bin/*",
        b"*/node_modules/.modules.yaml",
        b"*/node_modules/.pnpm-workspace-state*.json",
    ),
    times=(r'prunedAt"?: .+', r'"lastValidatedTimestamp": \d+'),
    variables_for=_store_in_place,
)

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
