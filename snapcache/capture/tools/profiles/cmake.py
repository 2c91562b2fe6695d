"""cmake, whose own small commands run for real like the builder that starts them."""

from snapcache.capture.tools.profile import Profile

PROFILES = (Profile("cmake", is_no_subtask=r"(-E|--build) .*", probe_names=(b"cmTC_",)),)
