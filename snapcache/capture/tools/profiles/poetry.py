"""Poetry, whose downloads are found by their hashes."""

from collections.abc import Mapping

from snapcache.capture.tools.profile import (
    PYTHON,
    Cache,
    Installer,
    Profile,
    first_of,
    has_setting,
    user_cache,
)

_IN_PROJECT = b"POETRY_VIRTUALENVS_IN_PROJECT"
_CACHE = Cache(("$POETRY_CACHE_DIR", *user_cache("pypoetry")), ("cache", "artifacts"))


def _venv_in_project(workspace: bytes, environment: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Its default place is outside the workspace, and so in no snapshot. It uses a .venv anyway."""
    folders = ("$POETRY_CONFIG_DIR", "$XDG_CONFIG_HOME/pypoetry", "~/.config/pypoetry")
    files = (workspace + b"/poetry.toml", first_of(folders, environment) + b"/config.toml")
    is_chosen = _IN_PROJECT in environment or has_setting(files, (b"in-project",))
    return {} if is_chosen else {_IN_PROJECT: b"true"}


INSTALLER = Installer(
    "poetry",
    PYTHON,
    (b"poetry.lock",),
    lambda _: "poetry install",
    (b".venv",),
    (
        _CACHE,
        # The wheels that virtualenv puts into a new environment, by version.
        Cache(("$VIRTUALENV_OVERRIDE_APP_DATA", *user_cache("virtualenv"))),
        Cache(("$XDG_DATA_HOME/virtualenv", "~/.local/share/virtualenv")),
    ),
    variables_for=_venv_in_project,
)

PROFILES = (Profile("poetry", PYTHON, caches=(_CACHE,)),)
