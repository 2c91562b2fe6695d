"""meson, which leaves the building to ninja."""

from snapcache.capture.tools.profile import PYTHON, Profile

PROFILES = (Profile("meson", PYTHON, is_no_subtask=r"(compile|--internal)\b.*"),)
