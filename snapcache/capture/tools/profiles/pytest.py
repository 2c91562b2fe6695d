"""pytest, which asks the kind of every file while it collects tests."""

from snapcache.capture.tools.profile import ALWAYS, PYTHON, TEMPORARY, Cache, Profile

PROFILES = (
    Profile(
        "pytest py.test",
        PYTHON,
        caches=(Cache(TEMPORARY, ("pytest-of-*",), ALWAYS),),
        passes_caches=ALWAYS,
        reports=ALWAYS,
    ),
)
