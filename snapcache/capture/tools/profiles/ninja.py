"""ninja, which would do all its work again if the times in its logs were not those on disk."""

from snapcache.capture.tools.profile import ALWAYS, Profile

PROFILES = (
    Profile(
        "ninja samu",
        builds=ALWAYS,
        time_holders=(b"/.ninja_log", b"/.ninja_deps"),
        is_no_subtask=ALWAYS,
    ),
)
