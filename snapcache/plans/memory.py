"""Lets a command that has been typed before skip option parsing, which would triple a hit's time.

The raw words and the bytes of the settings files name a ref that holds the plan made from them.
"""

from __future__ import annotations

import os

from snapcache.errors import UsageError
from snapcache.plans.plan import FORK, RUN, WASM, Plan
from snapcache.tracing.nesting import is_observed
from snapcache.version import __version__
from snapcache_store.digest import digest_bytes
from snapcache_store.errors import StoreError
from snapcache_store.packing import pack, unpack
from snapcache_store.refs import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.settings.context import Context

# Only the release that made a plan reads it.
_PLANS = b"plan/" + __version__.encode() + b"/"


def recall(context: Context) -> Plan | None:
    """With a plan it leaves the cache open, since a plan begins with looking for a record."""
    if not context.words or context.words[0] not in (RUN, FORK, WASM) or is_observed():
        return None
    try:
        name = _name(context)
        store = context.places.open_cache()
        context.places.leave_open(store)
        ref = store.refs.get(name)
        if ref:
            return Plan.from_stored(unpack(ref.note))
    except (StoreError, UsageError, OSError):
        pass
    context.places.close_left_open()
    return None


def remember(context: Context, plan: Plan) -> Plan:
    """Returns it as `recall` would.

    It must follow from the words, the folder, the settings files and SNAPCACHE_* alone.
    """
    note = pack(plan.stored())
    if not is_observed():
        try:
            with context.places.open_cache() as store:
                store.refs.set(_name(context), Ref(note=note))
        except (StoreError, OSError):
            pass  # the pipeline will meet the same fault, and report it
    return Plan.from_stored(unpack(note))


def remembered_plans(context: Context) -> list[Plan]:
    """From any workspace, latest first."""
    with context.places.open_cache() as store:
        refs = [store.refs.get(name) for name, _ in store.refs.last_uses(_PLANS)]
    return [Plan.from_stored(unpack(ref.note)) for ref in refs if ref is not None]


def _name(context: Context) -> bytes:
    variables = [item for item in context.environment.items() if item[0].startswith(b"SNAPCACHE_")]
    identity = (
        list(map(os.fsencode, context.words)),
        context.folder,
        context.workspace,
        context.settings_bytes(context.project_file),
        context.settings_bytes(context.user_file),
        sorted(variables),
    )
    return _PLANS + digest_bytes(pack(identity)).hex().encode()
