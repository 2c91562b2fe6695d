"""All that was public in the release still is. Additions pass."""

import pytest

from released.surface import (
    DOCUMENTED,
    FROZEN,
    PROBED,
    as_text,
    breaks,
    command_facts,
    gathered,
    parse,
    read_part,
)
from support.world import REPOSITORY, SNAPCACHE, need_overlay

RELEASED = parse(FROZEN.read_text())


@pytest.mark.parametrize("part", DOCUMENTED | PROBED)
def test_nothing_is_removed_or_made_incompatible(part):
    if part == "json":
        need_overlay()
    released = {name: traits for name, traits in RELEASED.items() if name.split()[0] == part}
    assert released
    assert list(breaks(released, read_part(part, REPOSITORY, SNAPCACHE))) == []


def test_the_list_is_sorted_and_all_of_it_is_checked():
    assert as_text(RELEASED) == FROZEN.read_text()
    assert {subject.split()[0] for subject in RELEASED} == {*DOCUMENTED, *PROBED}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"python run cwd": None}, ["python run cwd is gone"]),
        ({"python run command": "by-name required"}, ["python run command has lost position=0"]),
        ({"python run more": "by-name required"}, ["python run more is now required"]),
        ({"python Storage sync": "required"}, ["python Storage sync is now required"]),
        ({"json stats $.hits": "string"}, ["json stats $.hits has lost number"]),
        ({"python run more": "by-name default=None"}, []),
        ({"python run command": "by-name default=None position=0"}, []),
        ({"python walk": "function", "python walk path": "required"}, []),
    ],
)
def test_what_counts_as_a_break(edit, expected):
    edited = {name: set(traits.split()) for name, traits in edit.items() if traits}
    kept = {name: traits for name, traits in RELEASED.items() if name not in edit}
    assert list(breaks(RELEASED, kept | edited)) == expected


def test_an_edited_command_is_noticed():
    def commands(usage, option):
        page = f"### tool\n\n```text\nUsage: tool [OPTIONS] {usage}\n\nOptions:\n  {option}\n```"
        return gathered(command_facts(page))

    before = commands("[NAME]", "-m, --mode [a|b]  How.")
    assert list(breaks(before, commands("[NAME] [MORE]", "-m, --mode [a|b|c]  How."))) == []
    assert list(breaks(before, commands("NAME", "--mode [a|c]  How."))) == [
        "command tool -m is gone",
        "command tool --mode has lost choice=b",
        "command tool argument-1 is now required",
    ]
