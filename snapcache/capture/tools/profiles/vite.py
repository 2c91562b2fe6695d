"""Vite."""

from snapcache.capture.tools.profile import NODE, Profile

PROFILES = (Profile("vite", NODE, overwrites="build.*"),)
