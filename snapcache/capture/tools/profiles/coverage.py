"""coverage.py."""

from snapcache.capture.tools.profile import ALWAYS, PYTHON, Profile

PROFILES = (Profile("coverage", PYTHON, reports=ALWAYS),)
