"""The shipped suite, on our backends and on those of another package."""

import dataclasses
import json
import re
import runpy
from pathlib import Path

import pytest

import snapcache
import snapcache.sandbox.conformance.suite
from snapcache.sandbox import conformance
from support import backends
from support.world import REPOSITORY, need_overlay

ARTIFACTS = REPOSITORY / "artifacts"
PAGE = (REPOSITORY / "docs/backends.md").read_text()


def documented(backend):
    """One column of the page's table of traits."""
    table = re.search(r"^\| trait \|.*?(?=\n\n)", PAGE, re.M | re.S)[0]
    header, _, *rows = [
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()
    ]
    return {row[0]: {"yes": True, "no": False}[row[header.index(backend)]] for row in rows}


def test_each_backend_passes_and_its_report_agrees_with_the_docs(backend):
    assert snapcache.check_conformance(backend, ARTIFACTS) == {}
    report = json.loads((ARTIFACTS / f"conformance.{backend}.json").read_text())
    assert report["failed"] == {}
    assert report["traits"] == documented(backend)
    assert {f"traits.{trait}" for trait in report["traits"]} <= set(report["passed"])


@pytest.mark.slow
def test_overlay_passes_without_root(unprivileged_world):
    need_overlay()
    python = Path(unprivileged_world.program).with_name("python")
    code = "import snapcache; print(snapcache.check_conformance('overlay'))"
    assert unprivileged_world.call(python, "-c", code, check=True).stdout == b"{}\n"


@pytest.fixture
def other_package(tmp_path, monkeypatch):
    backends.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_a_backend_with_its_own_storage_is_found_and_passes(other_package, tmp_path):
    assert snapcache.check_conformance("faraway", tmp_path) == {}


@pytest.mark.slow
def test_a_backend_with_the_other_value_of_three_traits_passes(other_package, tmp_path):
    assert snapcache.check_conformance("blunt", tmp_path) == {}


@pytest.mark.parametrize("trait", ["combines_output", "cancels", "interactive"])
def test_a_trait_that_is_untrue_fails_its_check(other_package, tmp_path, monkeypatch, trait):
    blunt = backends.Blunt
    untrue = {trait: not getattr(blunt.traits, trait)}
    monkeypatch.setattr(blunt, "traits", dataclasses.replace(blunt.traits, **untrue))
    # Or the check would wait for the end of a command that can't be cancelled.
    monkeypatch.setattr(conformance.exec, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(conformance.traits, "HEARTBEAT", "echo > beats; sleep 1.5")
    only = [(f"traits.{trait}", getattr(conformance.traits, f"check_{trait}"))]
    monkeypatch.setattr(conformance.suite, "_checks", lambda: only)
    assert list(snapcache.check_conformance("blunt", tmp_path)) == [f"traits.{trait}"]


def test_a_broken_backend_fails_for_each_of_its_faults(other_package, tmp_path):
    failures = snapcache.check_conformance("broken", tmp_path)
    assert set(failures) == {
        "fs.write_and_read_back",
        "fs.rm",
        "exec.exit_codes",
        "traits.sees_folder",
    }
    assert "'ENOTEMPTY', and found 'EIO'" in failures["fs.rm"]
    assert json.loads((tmp_path / "conformance.broken.json").read_text())["failed"] == failures


@pytest.mark.slow
def test_the_example_backend_of_the_docs_passes(tmp_path, monkeypatch):
    code, test = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    entry_point = re.search(r'```toml\n.*?\n(\w+) = "(\w+):(\w+)"', PAGE, re.S)
    name, module, kind = entry_point.groups()
    (tmp_path / f"{module}.py").write_text(code)
    (tmp_path / "check.py").write_text(test)
    backends.install(tmp_path, {name: f"{module}:{kind}"})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("check.py")["test_conformance"]()
    assert json.loads(Path(f"artifacts/conformance.{name}.json").read_text())["passed"]


def test_an_unknown_backend_is_refused_with_the_known_ones(other_package):
    with pytest.raises(snapcache.UsageError, match=r"overlay.*faraway"):
        snapcache.open_sandbox(backend="overlya")
