"""Runs every check on one provider, and writes the report."""

from __future__ import annotations

import json
import os
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from snapcache.sandbox.conformance import (
    awaiting,
    caching,
    exec,
    fs,
    lifecycle,
    network,
    paths,
    spawn,
    traits,
    versions,
    wasm,
)
from snapcache.sandbox.conformance.trial import Check, Trial
from snapcache.sandbox.handle import list_sandboxes, remove_sandbox
from snapcache.sandbox.opening import traits_of
from snapcache.sandbox.providers.paths import StrPath
from snapcache.version import __version__
from snapcache_store.files import remove_tree

_PREFIX = "check_"


def check_conformance(
    backend: str, report_folder: StrPath = ".", *, options: Mapping[str, object] | None = None
) -> dict[str, str]:
    """Write `conformance.<backend>.json`. Returns why each check failed that did; none skips."""
    declared = asdict(traits_of(backend))
    report_path = Path(report_folder, f"conformance.{backend}.json")
    report_path.parent.mkdir(parents=True, exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix="snapcache-conformance-")).resolve()
    choice = {"backend": backend, "options": options}
    try:
        results = {name: _failure(check, choice, place, name) for name, check in _checks()}
    finally:
        remove_tree(os.fsencode(place))
    failures = {name: failure for name, failure in results.items() if failure}
    report = {
        "backend": backend,
        "snapcache": __version__,
        "traits": declared,
        "passed": [name for name in results if name not in failures],
        "failed": failures,
    }
    report_path.write_text(json.dumps(report, indent=2) + "\n")
    return failures


def _checks() -> Iterator[tuple[str, Check]]:
    for module in (
        fs,
        paths,
        exec,
        spawn,
        wasm,
        lifecycle,
        versions,
        caching,
        network,
        awaiting,
        traits,
    ):
        topic = module.__name__.rpartition(".")[2]
        for name, check in list(vars(module).items()):
            if name.startswith(_PREFIX):
                yield f"{topic}.{name.removeprefix(_PREFIX)}", check


def _failure(check: Check, choice: Mapping[str, object], place: Path, name: str) -> str:
    shared = place / "snapcache"
    try:
        with ExitStack() as cleanup:
            cleanup.callback(_remove_sandboxes, shared)
            check(Trial(choice, place / name, shared, cleanup))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        steps = [frame.line for frame in frames if frame.name.startswith(_PREFIX)]
        return f"{type(error).__name__}: {error}" + "".join(f"; at `{step}`" for step in steps)
    return ""


def _remove_sandboxes(shared: Path) -> None:
    """So that a backend frees what it holds elsewhere."""
    for name in list_sandboxes(snapcache_dir=shared):
        remove_sandbox(name, snapcache_dir=shared)
