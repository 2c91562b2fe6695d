"""Decides which team cache a command may use, and whether it may write there.

A repository's own file is not the user's word: it may name only a remote that the user trusts,
and can't turn uploads on.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from snapcache.errors import UsageError
from snapcache.team.address import Address, parse_address

if TYPE_CHECKING:
    from snapcache.settings.sources import Settings


def remote_plan(settings: Settings) -> dict[str, Any]:
    """Plain values with no secret. If the remote must not be used, only a `refusal`."""
    from snapcache.settings.sources import PROJECT_FILE

    try:
        address = parse_address(settings["remote"])
    except ValueError as error:
        return {"refusal": f"`remote` must be {error}"}
    own = [layer for source, layer in settings.layers.items() if source != PROJECT_FILE]
    if not any(_covers(trusted, address) for trusted in _trusted(own)):
        return {
            "refusal": f"snapcache.toml names the team cache {address}, which you have not "
            "trusted; add it to `trusted-remotes` in your own settings, or set SNAPCACHE_REMOTE"
        }
    wishes = [layer["remote-write"] for layer in own if "remote-write" in layer]
    return {
        "address": tuple(address),
        "write": bool(settings["remote-write"] and wishes and wishes[-1]),
        "timeout": settings["remote-timeout"],
    }


def require_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(
            "the team cache needs more packages; install snapcache again with its extra, as "
            "`snapcache[team]`, or `.[team]` in a clone"
        )


def _trusted(layers: list[dict[str, Any]]) -> Iterator[Address]:
    for layer in layers:
        texts = [part for text in layer.get("trusted-remotes", ()) for part in text.split(",")]
        for text in (layer.get("remote", ""), *texts):
            with suppress(ValueError):
                yield parse_address(text)


def _covers(trusted: Address, address: Address) -> bool:
    is_below = (address.path + "/").startswith(trusted.path.rstrip("/") + "/")
    return trusted[:2] == address[:2] and is_below
