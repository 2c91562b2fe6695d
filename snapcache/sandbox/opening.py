"""Finds providers and named sandboxes, and opens them."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Collection
from typing import Any, cast

from snapcache.errors import SnapcacheError, UnavailableError, UsageError
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.home import list_forks
from snapcache.forks.names import checked_name
from snapcache.places import Places
from snapcache.sandbox.helper.requests import name_taken
from snapcache.sandbox.providers import fork
from snapcache.sandbox.providers.base import Backend, NativeBackend
from snapcache.sandbox.providers.contract import Traits
from snapcache.sandbox.providers.folder import Hosted
from snapcache.sandbox.providers.fork import Forked
from snapcache.sandbox.providers.home import Home, home_names, open_home
from snapcache.sandbox.providers.instance import Instance
from snapcache.sandbox.providers.memory import MEMORY, InMemory
from snapcache.sandbox.providers.origin import Origin
from snapcache.sandbox.providers.paths import StrPath, encoded
from snapcache_store.errors import StoreError
from snapcache_store.packing import unpack
from snapcache_store.refs import Ref

ENTRY_POINTS = "snapcache.backends"
# Each is loaded at its first use.
REMOTE: dict[str, str] = {
    "ssh": "snapcache.sandbox.providers.remote.ssh:OverSsh",
    "vercel": "snapcache.sandbox.providers.remote.clouds.cloud:OnVercel",
    "daytona": "snapcache.sandbox.providers.remote.clouds.cloud:OnDaytona",
}
_NATIVE = "native"
_BUILT_IN = {_NATIVE: NativeBackend.traits, **fork.TRAITS, MEMORY: InMemory.traits}


def places_at(snapcache_dir: StrPath | None) -> Places:
    variables = os.environb.copy()
    if snapcache_dir is not None:
        variables[b"SNAPCACHE_DIR"] = encoded(snapcache_dir, "`snapcache_dir`")
        if not variables[b"SNAPCACHE_DIR"]:
            raise UsageError("`snapcache_dir` is empty; name a folder, or leave it out")
    return Places(variables)


def traits_of(backend: str) -> Traits:
    return _BUILT_IN.get(backend) or (_remote_class(backend) or _backend_class(backend)).traits


def check_name(name: str, what: str) -> None:
    if not isinstance(name, str):
        raise UsageError(f"the name of a {what} must be text, not {name!r:.80}")
    checked_name(name, what)


def check_is_free(places: Places, name: str | None) -> None:
    if name is not None:
        check_name(name, "sandbox")
        if name in names_in_use(places):
            raise name_taken(name)


def names_in_use(places: Places) -> list[str]:
    return sorted({*_fork_names(places), *home_names(places)})


def create_instance(places: Places, backend: str, name: str | None, origin: Origin) -> Instance:
    check_is_free(places, name)
    remote = _remote_class(backend)
    _check_origin(backend, origin, remote.option_names if remote else ())
    if backend in fork.TRAITS:
        return Forked.create(places, backend, name, origin)
    if backend == MEMORY:
        return InMemory.create(places, name, origin)
    if remote:
        return cast(Instance, remote.create(places, backend, name, origin))
    return Hosted.create(places, backend, _backend_class(backend), name, origin)


def wake_instance(places: Places, name: str) -> Instance:
    check_name(name, "sandbox")
    if name in _fork_names(places):
        return Forked(places, name)
    home = open_home(places, name)
    try:
        return _wake(places, name, home)
    except BaseException:
        home.release(keep=True)
        raise


def remove_instance(places: Places, name: str) -> None:
    check_name(name, "sandbox")
    if name in _fork_names(places):
        with NamedFork(places, name) as fork:
            fork.remove()
        return
    home = open_home(places, name)
    try:
        ref = home.recall()
    except (SnapcacheError, StoreError):
        home.release(keep=False)
        return
    except BaseException:
        home.release(keep=True)
        raise
    try:
        _destroy(places, name, home, ref)
    except BaseException:
        home.release(keep=True)
        raise


def _destroy(places: Places, name: str, home: Home, ref: Ref) -> None:
    """Its backend may hold something elsewhere. A remote one stays listed until that has gone."""
    if remote := _remote_class(unpack(ref.note)["backend"]):
        remote.destroy(places, name, home, ref)
        home.release(keep=False)
        return
    try:
        instance = _wake(places, name, home)
    except (SnapcacheError, StoreError):
        home.release(keep=False)
    else:
        instance.close(keep=False)


def _check_origin(backend: str, origin: Origin, option_names: Collection[str]) -> None:
    if origin.has_shell and backend != MEMORY:
        raise UsageError(f"`shell` is for the memory backend; leave it out for {backend}")
    if origin.has_private_network and not traits_of(backend).private_network:
        raise UnavailableError(f"the {backend} backend has no private network; use another")
    if unknown := [name for name in origin.options if name not in option_names]:
        known = f"choose from {', '.join(option_names)}" if option_names else "it takes none"
        raise UsageError(f"the {backend} backend has no option {unknown[0]!r:.80}; {known}")


def _wake(places: Places, name: str, home: Home) -> Instance:
    ref = home.recall()
    about = unpack(ref.note)
    if about["backend"] == MEMORY:
        return InMemory(places, name, home, about, ref.trees)
    if remote := _remote_class(about["backend"]):
        return cast(Instance, remote.wake(places, name, home, ref))
    return Hosted.wake(places, _backend_class(about["backend"]), name, home, ref)


def _remote_class(backend: str) -> Any:
    """None unless it is one."""
    return pkgutil.resolve_name(REMOTE[backend]) if backend in REMOTE else None


def _fork_names(places: Places) -> list[str]:
    return [fork["name"] for fork in list_forks(places)]


def _backend_class(backend: str) -> type[Backend]:
    if backend == _NATIVE:
        return NativeBackend
    from importlib.metadata import entry_points

    found = {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}
    if backend not in found:
        known = ", ".join([*_BUILT_IN, *REMOTE, *found])
        raise UsageError(f"there is no backend {backend!r:.80}; choose from {known}")
    try:
        kind = found[backend].load()
    except Exception as error:
        raise UnavailableError(
            f"the backend {backend} can't be loaded ({error}); reinstall its package"
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise UnavailableError(f"the backend {backend} must derive from snapcache.Backend")
    return kind
