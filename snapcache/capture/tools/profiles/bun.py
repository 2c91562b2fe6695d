"""Bun."""

from snapcache.capture.tools.profile import ALWAYS, Profile

PROFILES = (
    Profile(
        "bun bunx",
        ci_detectors=(b"/bin/bun\0", b"/bin/bun.exe\0"),
        lists_parents=ALWAYS,
        names_sought=("jsconfig.json", "node_modules", "package.json", "tsconfig.json"),
    ),
)
