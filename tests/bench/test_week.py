"""The pure parts of the working week. Nothing here is timed."""

import hashlib
from collections import Counter

import pytest


@pytest.fixture
def steps(bench):
    return bench("working_week.history").history()


@pytest.fixture
def trees(bench, steps):
    module = bench("working_week.project")
    plain = module.Setup("plain", (), files=lambda is_upgraded: {"lock": str(is_upgraded)})
    edited = {"leaf": ["a.c", "b.c"], "shared": ["all.h"], "docs": ["README"]}
    files = {path: "text\n" for paths in edited.values() for path in paths}
    project = module.Project("C", files, edited, "int nNUMBER;\n", "//", (), plain, (), 1, 1)
    return [project.tree(step.sources, plain) for step in steps]


def test_the_history_is_fixed_and_has_every_kind_of_step(steps):
    edits = {"leaf": 10, "shared": 3, "comment": 3, "docs": 3, "revert": 2, "upgrade": 1}
    moves = {"cold": 1, "switch": 2, "back": 2, "ci": 4, "worktree": 1}
    assert Counter(step.kind for step in steps) == edits | moves
    assert steps[0].kind == "cold"
    digest = hashlib.sha256(repr(steps).encode()).hexdigest()
    assert digest[:16] == "9474bd902e8c183f", (
        "figures of another history can't be compared with the old"
    )


def test_each_step_does_what_its_kind_says(steps, trees):
    allowed = {"leaf": {"a.c", "b.c"}, "shared": {"all.h"}, "docs": {"README"}}
    allowed |= {"comment": {"a.c", "b.c", "all.h"}, "upgrade": {"lock"}}
    main = trees[0]
    for number, (step, tree) in enumerate(zip(steps, trees, strict=True)):
        changed = {path for path in tree if tree[path] != main[path]}
        if step.kind in allowed:
            (path,) = changed
            assert path in allowed[step.kind]
            assert tree not in trees[:number]
            assert (tree[path].partition(b"\n")[2] == main[path]) == (step.kind == "comment")
        elif step.kind == "revert":
            assert changed
            assert tree == trees[number - 2]
        else:
            assert bool(changed) == (step.kind == "switch")
        if step.kind in ("ci", "worktree"):
            assert (step.machine, step.checkout) not in {
                (earlier.machine, earlier.checkout) for earlier in steps[:number]
            }
        if step.branch == "main":
            main = tree


@pytest.mark.parametrize(
    ("spoil", "printed", "wrong"),
    [
        (lambda root: None, "2 passed in 9 s, 1 passed", []),
        (lambda root: (root / "a.o").write_text("old"), "1 passed, 2 passed", ["a.o"]),
        (lambda root: (root / "a.o").unlink(), "1 passed, 2 passed", ["a.o"]),
        (lambda root: (root / "a.o").chmod(0o755), "1 passed, 2 passed", ["a.o"]),
        (lambda root: (root / "b.o").touch(), "1 passed, 2 passed", ["b.o"]),
        (lambda root: None, "1 passed, 1 passed", ["(the printed results)"]),
    ],
)
def test_the_comparison_catches_a_stale_output(bench, tmp_path, spoil, printed, wrong):
    comparison = bench("working_week.comparison")
    (tmp_path / "a.o").write_text("new")
    expected = comparison.outputs_of(tmp_path, ["*.o"], r"\d+ passed", "1 passed, 2 passed")
    spoil(tmp_path)
    found = comparison.outputs_of(tmp_path, ["*.o"], r"\d+ passed", printed)
    assert comparison.differences(expected, found) == wrong
