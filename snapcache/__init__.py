"""A content-addressed snapshot and task cache. See docs/api.md for the Python API.

Every hit imports this module, so the API is loaded only when one of its names is asked for.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.sandbox.public import *  # noqa: F403
else:

    def __getattr__(name):
        import importlib.util

        # `from snapcache import errors` asks here before it imports the submodule.
        is_ours = name == "__all__" or (name.isidentifier() and not name.startswith("_"))
        if is_ours and not importlib.util.find_spec(f"{__name__}.{name}"):
            from snapcache.sandbox import public

            if name in (*public.__all__, "__all__"):
                value = globals()[name] = getattr(public, name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__getattr__("__all__"), *(name for name in globals() if name.startswith("__"))]
