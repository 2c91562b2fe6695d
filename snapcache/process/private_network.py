"""Gives a process, and all that it starts, a loopback of their own and no other network."""

from __future__ import annotations

import sys

from snapcache.errors import UnavailableError


def enter_private_network() -> None:
    remedy = "share the host's network, or see `snapcache doctor`"
    if sys.platform != "linux":
        raise UnavailableError(f"a private network needs Linux; {remedy}")
    from snapcache.host import namespaces

    try:
        namespaces.unshare(namespaces.NETWORK)
        namespaces.bring_up_loopback()
    except OSError as error:
        raise UnavailableError(
            f"a private network can't be made here ({error.strerror}); {remedy}"
        ) from error
