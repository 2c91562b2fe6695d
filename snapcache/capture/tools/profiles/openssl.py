"""OpenSSL's command line."""

from snapcache.capture.tools.profile import ALWAYS, Profile

PROFILES = (Profile("openssl shasum", measures=ALWAYS),)
