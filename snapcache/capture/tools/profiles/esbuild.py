"""esbuild."""

from snapcache.capture.tools.profile import ALWAYS, NODE, Profile

PROFILES = (
    Profile(
        "esbuild",
        NODE,
        # With a glob it may find its own outputs.
        overwrites=r"[^*]*",
        lists_parents=ALWAYS,
        names_sought=(
            *(".pnp.cjs", ".pnp.data.json", ".pnp.js"),
            *("jsconfig.json", "node_modules", "package.json", "tsconfig.json"),
        ),
    ),
)
