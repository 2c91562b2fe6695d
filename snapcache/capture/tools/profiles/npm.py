"""npm, whose cache is found by content."""

from snapcache.capture.tools.profile import NODE, Cache, Profile

_CACHE = Cache(
    ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm"),
    ("_cacache", "_logs", "_update-notifier-last-checked"),
)

PROFILES = (
    Profile(
        "npm npm-cli npx npx-cli",
        NODE,
        caches=(_CACHE,),
        network_hint=", perhaps for npm's update check (`npm config set update-notifier false`)",
    ),
)
