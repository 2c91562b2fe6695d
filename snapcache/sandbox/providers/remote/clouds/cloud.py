"""A sandbox on a machine of its own, which a cloud starts for it and stops when it is closed."""

from __future__ import annotations

from typing import Any, ClassVar
from urllib.parse import urlsplit

from snapcache.sandbox.providers.home import Home
from snapcache.sandbox.providers.remote.clouds.relay import Job
from snapcache.sandbox.providers.remote.clouds.relay_client import Relayed
from snapcache.sandbox.providers.remote.instance import COMMON_DEFAULTS, Remote, started
from snapcache.sandbox.providers.remote.link import Link
from snapcache.sandbox.providers.remote.options import Options, bad_option, check_number

_DEFAULTS = COMMON_DEFAULTS | {"image": "", "region": "", "stop_after": "300"}
_LEAST_SECONDS, _MOST_SECONDS = 4, 24 * 3600


class OnCloud(Remote):
    @classmethod
    def checked(cls, backend: str, options: Options) -> Options:
        check_number(backend, options, "stop_after", _LEAST_SECONDS, _MOST_SECONDS)
        if (url := options.get("url")) and not _is_plain_url(url):
            raise bad_option(backend, "url", "must be an http or https URL with no user or query")
        return options

    @classmethod
    def reach(cls, about: dict[str, Any], home: Home, *, is_named: bool) -> Link:
        return started(Relayed(Job(about, home.folder, is_named)))

    @classmethod
    def free(cls, about: dict[str, Any], home: Home) -> None:
        Relayed(Job(about, home.folder, is_named=True, is_removal=True)).abandon()


class OnVercel(OnCloud):
    defaults: ClassVar[Options] = _DEFAULTS | {"url": ""}
    option_names = tuple(defaults)


class OnDaytona(OnCloud):
    defaults: ClassVar[Options] = _DEFAULTS
    option_names = tuple(defaults)


def _is_plain_url(url: str) -> bool:
    """It is stored, so it may have no place for a password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not set(url) & set("@?#")
