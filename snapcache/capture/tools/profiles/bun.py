"""Bun."""

from snapcache.capture.tools.profile import ALWAYS, Profile

PROFILES = (
    Profile(
        "bun bunx",
        lists_parents=ALWAYS,
        names_sought=("jsconfig.json", "node_modules", "package.json", "tsconfig.json"),
    ),
)
