"""Stdin's kind and other inherited descriptors count only if the command used them, or asked."""

import pytest

STDINS = ("</dev/null", "<in", "< <(echo piped)")


def run(world, script, redirection):
    line = f'{world.program} run -- sh -c "$0" {redirection}'
    result = world.call("bash", "-c", line, script)
    assert result.stdout == world.call("bash", "-c", f'sh -c "$0" {redirection}', script).stdout
    return result.stderr.decode().partition("snapcache: ")[2].partition(",")[0]


@pytest.mark.parametrize("first", STDINS)
def test_an_unused_stdin_may_be_of_any_kind(world, first):
    world.write({"in": "a file\n"})
    outcomes = [run(world, "cat in", stdin) for stdin in (first, *STDINS)]
    assert outcomes == ["miss", "hit", "hit", "hit"]


@pytest.mark.parametrize(
    "script",
    [
        "cat",
        "exec 7<&0; cat <&7",
        "[ -p /dev/stdin ] && echo pipe; [ -f /dev/stdin ] && echo file; true",
        "python3 -c 'import os; print(os.fstat(0).st_mode >> 12)'",
        "perl -e 'print -c STDIN'",
    ],
)
def test_a_stdin_that_is_used_or_asked_about_counts(world, script):
    world.write({"in": "a file\n"})
    assert "hit" not in [run(world, script, stdin) for stdin in STDINS]
    assert run(world, script, STDINS[0]) == "hit"


def test_the_pipes_that_a_runner_leaks_do_not_count(world):
    leaks = ("5< <(:) 155< <(:)", "", "142> >(cat) 145</dev/null")
    assert [run(world, "python3 -c 'print(1)'", each) for each in leaks] == ["miss", "hit", "hit"]


@pytest.mark.parametrize(
    ("script", "number"),
    [
        ("python3 -c 'import os; os.write(3, b\"x\")' 2>/dev/null; true", 3),
        ("bash -c 'echo x >&77' 2>/dev/null; true", 77),
        ("[ -e /dev/fd/77 ] && echo open; true", 77),
    ],
)
def test_a_descriptor_that_was_closed_when_it_was_tried_counts(world, script, number):
    assert run(world, script, "") == "miss"
    assert run(world, script, f"{number}>&1") != "hit"


def test_a_file_on_stdin_may_name_a_volatile_variable(world):
    world.write({"in": "echo $BUILD_NUMBER"})
    for number in "12":
        world.env["BUILD_NUMBER"] = number
        assert run(world, "sh", "<in") == "miss"
