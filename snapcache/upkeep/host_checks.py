"""Tries what snapcache needs of a host, and knows the remedy for what fails."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from snapcache.backends.choice import open_backend
from snapcache.backends.scratch import Scratch
from snapcache.host import lacks, probes
from snapcache.paths import is_within
from snapcache.places import Places, free_bytes
from snapcache.process.job import Job, TracingDeniedError
from snapcache.reasons import Reason
from snapcache_store.errors import StoreError, is_full_disk
from snapcache_store.network import mount_table, network_file_system

_COPIES = "forks are made by copying, which takes longer the more files there are"
_OWN_DISK = "set SNAPCACHE_DIR to a folder of yours on a local disk"


class Check(NamedTuple):
    name: str
    ok: bool
    finding: str
    remedy: str = ""


def run_checks(places: Places, workspace: bytes) -> Iterator[Check]:
    with tempfile.TemporaryDirectory(prefix="snapcache-doctor-") as made:
        folder = os.path.realpath(os.fsencode(made))
        yield _check_tracing(folder)
        namespaces = _check_namespaces()
        yield namespaces
        yield _check_overlay(places, folder, namespaces)
    yield _check_cache(places)
    if os.path.exists(places.data):
        yield _check_data(places)
    yield _check_workspace(workspace)


def _check_tracing(folder: bytes) -> Check:
    job = _trial(folder)
    job.classify = lambda argv: 0
    try:
        with open_backend("native", folder, (), in_ram=False) as backend:
            trace = backend.run(job).trace
        if trace and not trace.doubts and folder + b"/trial" in trace.touches:
            return Check("tracing", True, "ptrace and seccomp work, so `run` needs no declarations")
        if trace and (limit := trace.doubts.get(Reason.UNWATCHED.name)):
            finding = "inotify is used up, so `run` stores no command that writes a file"
            return Check("tracing", False, finding, f"run `sudo sysctl {limit}=524288`")
        finding = (
            f"a trial run was not seen whole ({', '.join(trace.doubts.values()) if trace else ''})"
        )
    except TracingDeniedError as error:
        finding = str(error)
    if _read("/proc/sys/kernel/yama/ptrace_scope").strip() in ("2", "3"):
        remedy = "run `sudo sysctl kernel.yama.ptrace_scope=1` (from 3, set it at boot)"
    elif "\nTracerPid:\t0\n" not in _read("/proc/self/status") and sys.platform == "linux":
        remedy = "run it outside the debugger, or the snapcache, that traces this shell"
    elif _is_container():
        remedy = (
            "start the container with `--cap-add SYS_PTRACE` and Docker's default seccomp profile"
        )
    else:
        remedy = "use Linux 5.3 or later on x86-64 or aarch64 (WSL2, not WSL1), with ptrace allowed"
    return Check(
        "tracing", False, finding, f"{remedy}; until then, only commands with --input are cached"
    )


def _check_namespaces() -> Check:
    code = probes.namespace_errno()
    if code == 0:
        return Check("namespaces", True, "a private mount namespace can be made")
    if _read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() == "1":
        remedy = "on Ubuntu 24.04, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    elif _read("/proc/sys/kernel/unprivileged_userns_clone").strip() == "0":
        remedy = "run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    elif _read("/proc/sys/user/max_user_namespaces").strip() == "0":
        remedy = "run `sudo sysctl user.max_user_namespaces=15000`"
    else:
        remedy = (
            "in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`;"
            " on Windows, use WSL2"
        )
    finding = f"they, or mounts in them, are denied ({os.strerror(code)})"
    return Check("namespaces", False, finding, f"{remedy}; until then, {_COPIES}")


def _check_overlay(places: Places, workspace: bytes, namespaces: Check) -> Check:
    if not namespaces.ok:
        return Check("overlayfs", False, "it needs namespaces", "allow namespaces, as above")
    on_disk = f"{_OWN_DISK}; in a container, on a volume, as an overlay can't write to another"
    kernel = "use Linux 5.12 or later, and `sudo modprobe overlay`; on WSL2, `wsl --update`"
    has_ram = _tried(probes.has_ram_for_overlays, places, workspace)
    ram, disk = (
        _tried(partial(probes.overlay_errno, in_ram=in_ram), places, workspace)
        for in_ram in (True, False)
    )
    if ram:
        remedy = kernel if has_ram else f"{on_disk}; or {kernel}"
        finding = f"it fails ({os.strerror(ram)})"
        return Check("overlayfs", False, finding, f"{remedy}; until then, {_COPIES}")
    lacks.remember(places.cache, lacks.OVERLAY, "")
    if disk:
        finding = f"with its writes on disk it fails ({os.strerror(disk)})"
        return Check("overlayfs", False, finding, f"{on_disk}; until then, named {_COPIES}")
    if has_ram:
        return Check("overlayfs", True, "it works, with writes in RAM and on disk")
    finding = "it works, but tmpfs keeps no user attributes, so forks write to the slower disk"
    return Check("overlayfs", True, finding, "use Linux 6.6 or later")


def _tried(probe: Callable[[bytes], int], places: Places, workspace: bytes) -> int:
    scratch = Scratch((places.scratch, b"/tmp", b"/var/tmp"), workspace)
    try:
        return probe(scratch.path)
    finally:
        scratch.close()


def _check_cache(places: Places) -> Check:
    shown = os.fsdecode(places.cache)
    if kind := network_file_system(places.cache):
        return Check("cache", False, f"{shown} is on {kind}, where locks are unsafe", _OWN_DISK)
    try:
        with places.open_cache() as store:
            store.blobs.get(store.blobs.put(os.urandom(16)))
    except (StoreError, OSError) as error:
        if not is_full_disk(error):
            remedy = f"run `snapcache fsck --repair`, or {_OWN_DISK}"
            return Check("cache", False, f"{shown}: {error}", remedy)
        room = 0
    else:
        # The database may have had a free page for that.
        room = free_bytes(places.cache)
    if room < 1 << 20:
        remedy = f"run `snapcache gc --max-size 0`, or {_OWN_DISK}"
        return Check("cache", False, f"{shown} is on a full disk", remedy)
    return Check("cache", True, f"{shown} is writable, on {_file_system_of(places.cache)}")


def _check_data(places: Places) -> Check:
    shown = os.fsdecode(places.data)
    try:
        places.open_data().close()
    except StoreError as error:
        remedy = "mend that, then run `snapcache fsck`"
        return Check("data", False, f"{shown}: {error}", remedy)
    return Check("data", True, f"{shown} can be opened")


def _check_workspace(workspace: bytes) -> Check:
    if kind := network_file_system(workspace):
        remedy = "keep it on a local disk; on WSL2 that is under ~, not under /mnt/c"
        return Check("workspace", False, f"it is on {kind}, whose timestamps may lag", remedy)
    return Check("workspace", True, f"{os.fsdecode(workspace)} is on {_file_system_of(workspace)}")


def _file_system_of(path: bytes) -> str:
    with suppress(OSError):
        if kinds := {point: kind for _, point, kind in mount_table() if is_within(path, point)}:
            return os.fsdecode(kinds[max(kinds, key=len)])
    return "an unknown file system"


def _trial(folder: bytes) -> Job:
    return Job([b"/bin/sh", b"-c", b": >trial"], folder, {}, timeout=30)


def _is_container() -> bool:
    return os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
