"""What a named fork lies on, from its state.

Beside a setup's "layers" and a snapshot's "base", a sandbox's state may have three more lists. Each
item is a tree, and the paths that it removes from what lies beneath.

"frozen" takes the workspace's place. "sealed" are the fork's own earlier writes, which lie just
below its upper. "applied" is what a frozen fork has written to the workspace; it is never mounted.
"""

from __future__ import annotations

import os

from snapcache.backends.stack import Layer, Stack
from snapcache.forks.setup.steps import Installed, stack_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from snapcache.forks.setup.layers import Layers
    from snapcache.places import Places
    from snapcache_store.digest import Digest

FROZEN, SEALED, APPLIED = "frozen", "sealed", "applied"


def trees_in(state: Mapping[str, Any]) -> list[Digest]:
    """Those that its ref must keep."""
    lists = (state.get(name, ()) for name in ("layers", FROZEN, SEALED, APPLIED))
    return list(filter(None, (*(tree for each in lists for tree, _ in each), state["base"])))


def beneath(state: Mapping[str, Any], places: Places, layers: Layers) -> Stack:
    """What the fork began with."""
    workspace = state["workspace"]
    if unwritten := state.get("unwritten"):
        # They were only borrowed from the cache, and matter only to changes that have no base.
        borrowed = [Layer(*layer) for layer in unwritten["layers"] if os.path.isdir(layer[0])]
        return Stack(workspace, borrowed, set(unwritten["hidden"]))
    with places.open_data() as store:
        stack = stack_of(
            layers.hold(store, state["base"]) if state["base"] else workspace,
            [
                (layers.hold(store, tree), Installed.checked(details))
                for tree, details in state["layers"]
            ],
        )
    if frozen := held(state, FROZEN, places, layers):
        return Stack(frozen[0].folder, [*frozen[1:], *stack.layers], stack.hidden)
    return stack


def held(state: Mapping[str, Any], name: str, places: Places, layers: Layers) -> list[Layer]:
    """One of the three lists, unpacked."""
    if not state.get(name):
        return []
    with places.open_data() as store:
        return [Layer(layers.hold(store, tree), removed) for tree, removed in state[name]]
