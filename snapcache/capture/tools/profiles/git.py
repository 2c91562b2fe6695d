"""git."""

from snapcache.capture.tools.profile import ALWAYS, Profile

_OPTIONS = r"((-[cC] \S+|--\S+) )*"

PROFILES = (
    Profile(
        "git",
        refreshes_index=_OPTIONS + r"(status|diff|describe)\b.*",
        # The plumbing takes a file for changed if its times are not those in the index.
        tests_ages=_OPTIONS + r"(update-index .*refresh|diff-files|diff-index(?!.* --cached))\b.*",
        measures_files=ALWAYS,
        is_no_subtask=ALWAYS,
    ),
)
