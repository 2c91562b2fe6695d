"""Lets a command that has been typed before skip option parsing, which would triple a hit's time.

The raw words and the bytes of the settings files name a ref that holds what they were parsed into:
a plan. Its command's module, listed in PLAYERS, carries a plan out with `play(context, plan)`.
"""

from __future__ import annotations

import os

from snapcache.errors import UsageError
from snapcache.tracing.nesting import is_observed
from snapcache.version import __version__
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from snapcache.settings.context import Context

    # Plain msgpack values. It is stored, so it holds no secret from the environment.
    Plan = Mapping[str, Any]

PLAYERS = {
    "run": "snapcache.plans.run",
    "fork": "snapcache.plans.fork",
    "wasm": "snapcache.plans.wasm",
}
_SHORTCUTS = b"shortcut/"


def take_shortcut(context: Context) -> int | None:
    """The exit status, or None if these words have to be parsed."""
    if not context.words or context.words[0] not in PLAYERS or is_observed():
        return None
    try:
        remembered = _recall(context)
        if remembered is None:
            return None
        player, plan = remembered
        if plan["options"].get("no_cache"):
            context.places.close_left_open()
        return _play(context, player, plan)
    finally:
        context.places.close_left_open()


def _recall(context: Context) -> tuple[str, Plan] | None:
    """Leaves the cache open, since a player begins by looking for a record."""
    try:
        name = _name(context)
        store = context.places.open_cache()
        context.places.leave_open(store)
        ref = store.refs.get(name)
        return unpack(ref.note) if ref else None
    except (StoreError, UsageError, OSError):
        return None


def remember_and_play(context: Context, player: str, plan: Plan) -> int:
    """The plan must follow from the words, the folder, the settings files and SNAPCACHE_* alone."""
    note = pack((player, plan))
    if not is_observed():
        try:
            with context.places.open_cache() as store:
                store.refs.set(_name(context), Ref(note=note))
        except (StoreError, OSError):
            pass  # the player will meet the same fault, and report it
    return _play(context, *unpack(note))


def remembered_plans(context: Context, player: str) -> list[Plan]:
    """Those of one command, from any workspace, latest first."""
    with context.places.open_cache() as store:
        refs = [store.refs.get(name) for name, _ in store.refs.last_uses(_SHORTCUTS)]
    notes = (unpack(ref.note) for ref in refs if ref is not None)
    return [plan for owner, plan in notes if owner == player]


def _play(context: Context, player: str, plan: Plan) -> int:
    status: int = __import__(PLAYERS[player], fromlist=["play"]).play(context, plan)
    return status


def _name(context: Context) -> bytes:
    variables = [item for item in context.environment.items() if item[0].startswith(b"SNAPCACHE_")]
    identity = (
        __version__,
        list(map(os.fsencode, context.words)),
        context.folder,
        context.workspace,
        context.settings_bytes(context.project_file),
        context.settings_bytes(context.user_file),
        sorted(variables),
    )
    return _SHORTCUTS + digest_bytes(pack(identity)).hex().encode()
