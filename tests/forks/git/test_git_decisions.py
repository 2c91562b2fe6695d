"""What is decided from three states, without git."""

import pytest

from snapcache.forks.git.decisions import Sides, can_follow, decide_refs, parking_names, three_way
from snapcache.forks.git.state import Checkout, Head, State

MAIN, SIDE = b"refs/heads/main", b"refs/heads/side"


def state(main, side=b"0", on=MAIN, operation=None):
    refs = {MAIN: main, SIDE: side}
    return State(refs, {}, {}, {b".": Checkout(Head(on, refs[on]), {}, operation or {})})


def test_three_way():
    base = {"fork": 0, "host": 0, "alike": 0, "both": 0, "gone": 0, "gone, changed": 0}
    fork = {"fork": 1, "host": 0, "alike": 1, "both": 1, "new": 1}
    host = {"fork": 0, "host": 1, "alike": 1, "both": 2, "gone": 0, "gone, changed": 1}
    assert three_way(base, fork, host) == (["fork", "gone", "new"], ["both", "gone, changed"])


@pytest.mark.parametrize(
    ("fork", "host", "follows"),
    [
        (state(b"1"), state(b"0"), True),
        (state(b"1"), state(b"2"), False),
        (state(b"1"), state(b"0", on=SIDE), False),
        (state(b"1"), state(b"0", operation={b"MERGE_HEAD": b"3"}), False),
        (state(b"0", on=SIDE), state(b"0", side=b"2"), False),
        # An earlier try has moved the branch, and not yet HEAD.
        (state(b"1", on=SIDE), state(b"1"), True),
    ],
)
def test_following(fork, host, follows):
    assert can_follow(Sides(state(b"0"), fork, host), b".", ()) == follows


def test_a_branch_in_use_is_neither_moved_nor_followed_to():
    sides = Sides(state(b"0"), state(b"1", b"1", on=SIDE), state(b"0"))
    assert decide_refs(sides, {SIDE}) == ([MAIN], [SIDE])
    assert not can_follow(sides, b".", {SIDE})


@pytest.mark.parametrize(
    ("name", "ref", "taken", "expected"),
    [
        ("n", b"refs/heads/a/b", [], [b"n/a/b"]),
        ("n", b"refs/tags/v", [b"n/tags/v"], [b"n/tags/v", b"n/tags-v-2"]),
        ("n", b"refs/heads/a/b", [b"n/a"], [b"n/a-b-2"]),
        ("n", b"refs/heads/a", [b"n/a/b"], [b"n/a-2"]),
        ("n", b"refs/heads/a", [b"n"], [b"n-/a-2"]),
        ("a:b.lock", b"refs/heads/a", [], [b"a-b-lock/a"]),
    ],
)
def test_parking_names(name, ref, taken, expected):
    prefix = b"refs/snapcache/"
    names = parking_names(name, ref, [prefix + one for one in taken])
    assert names == [prefix + one for one in expected]
