"""The TypeScript compiler. `typescript.py` above knows when its outputs become sources."""

from snapcache.capture.tools.profile import NODE, Profile

PROFILES = (
    Profile(
        "tsc",
        NODE,
        overwrites=r"(?!(.* )?(-b|--build)\b).*",
        is_known=r"(?!(.* )?(-w|--watch|--init)\b).*",
    ),
)
