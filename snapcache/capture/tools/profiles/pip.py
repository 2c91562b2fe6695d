"""pip, and the virtual environments that every Python installer fills."""

from snapcache.capture.tools.profile import PYTHON, Cache, Installer, Profile, user_cache

_CACHE = Cache(("$PIP_CACHE_DIR", *user_cache("pip")))
_IN_PACKAGES = (b"*.pth", b"*.egg-link", b"__editable__*", b"*/direct_url.json", b"*/RECORD")

INSTALLER = Installer(
    "python3",
    PYTHON,
    (b"requirements.txt",),
    lambda _: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
    (b".venv",),
    (_CACHE,),
    rewritable=(
        *(b"*/.venv/bin/*", b"*/.venv/pyvenv.cfg", b"*/.git/hooks/*"),
        *(b"*/site-packages/" + name for name in _IN_PACKAGES),
    ),
    named_after_folder=(b"*/pyvenv.cfg",),
    timed_files=("**/site-packages/**/*.pyc",),
)

PROFILES = (Profile("pip", PYTHON, caches=(_CACHE,)),)
