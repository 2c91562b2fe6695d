"""The JVM and its compilers."""

from snapcache.capture.tools.profile import ALWAYS, Cache, Profile

PROFILES = (
    # Any program may have a JVM within it.
    Profile("java", caches=(Cache(("/tmp",), ("hsperfdata_*",), ALWAYS),)),
    Profile("javac kotlinc", is_known=ALWAYS),
)
