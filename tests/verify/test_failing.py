"""verify can fail, for each kind of difference, and says whose fault it is."""

import json
import sys
from xml.etree import ElementTree

import pytest

from support.verifying import HIDDEN, LATER, found, shell, verify

# What the command does when it is recorded, what it does later, and the difference to be found.
KINDS = {
    "a changed byte": ("echo cat > out", "echo cut > out", ("content", "out")),
    "a mode": ("echo > out", "echo > out; chmod 755 out", ("mode", "out")),
    "a folder's mode": ("mkdir d", "mkdir -m 700 d", ("mode", "d")),
    "a link target": ("ln -s a link", "ln -s b link", ("link", "link")),
    "a missing file": (":", "echo > out", ("missing", "out")),
    "an extra file": ("echo > out", ":", ("extra", "out")),
    "a missed deletion": (":", "rm source", ("not-deleted", "source")),
    "a folder for a file": ("echo > out", "mkdir out; echo > out/in", ("kind", "out")),
    "a hard link": ("cp source twin", "ln source twin", ("hard-link", "twin")),
    "stdout": ("echo one", "echo two", ("stdout", None)),
    "stderr": ("echo one >&2", "echo two >&2", ("stderr", None)),
    "the exit code": (":", "exit 3", ("exit-code", None)),
}


def doctored(world, then, later):
    """Stores a record that is wrong once LATER is set. Returns the words for verify."""
    script = f'if [ -z "$LATER" ]; then {then}; else {later}; fi'
    assert world.run(script, *HIDDEN, "--ephemeral").outcome == "miss"
    return (*HIDDEN, *shell(script))


@pytest.mark.parametrize(("then", "later", "expected"), KINDS.values(), ids=KINDS)
def test_a_wrong_record_is_found_and_removed(world, then, later, expected):
    world.write({"source": "text\n"})
    words = doctored(world, then, later)
    check = verify(world, *words, env=LATER)
    assert found(check) == {expected}
    assert (check["verdict"], check["recorded"], check["removed"]) == ("wrong", False, True)
    assert world.reported("run", *words, env=LATER).outcome != "hit"


def test_a_command_that_prints_the_time_is_nondeterministic(world):
    check = verify(world, "--", "date")
    assert (check["verdict"], found(check)) == ("nondeterministic", {("stdout", None)})
    # verify leaves behind no record of its own that it could not prove.
    assert world.reported("run", "--", "date").outcome == "miss"
    check = verify(world, "--", "date")
    assert (check["verdict"], check["recorded"], check["removed"]) == (
        "nondeterministic",
        False,
        False,
    )


def test_noise_does_not_hide_a_wrong_record(world):
    words = doctored(world, "date +%N; echo 1 > out", "date +%N; echo 2 > out")
    check = verify(world, *words, env=LATER)
    assert (check["verdict"], check["removed"]) == ("wrong", True)
    noise = {each["kind"]: each["nondeterministic"] for each in check["differences"]}
    assert noise == {"stdout": True, "content": False}


def test_the_report_for_a_person_and_for_junit(world):
    words = doctored(
        world,
        r"seq 50 > text; printf 'a\0b' > binary; printf '\033[2Jold\n'",
        r"seq 50 | sed s/^30/xx/ > text; printf 'a\0c' > binary; printf '\033[2Jnew\n';"
        "mkdir -p deep/er; echo > deep/er/file",
    )
    junit = world.root / "junit.xml"
    result = world.snapcache("verify", "--junit", junit, *words, env=LATER)
    assert result.returncode == 1
    text = result.stdout.decode()
    assert [line.strip() for line in text.splitlines()[1:] if "+++" not in line] == [
        "the cache is wrong: the replay differs where two real runs agree; "
        "the record has been removed",
        "stdout: differs from byte 4, on line 1",
        r"-\x1b[2Jnew",
        r"+\x1b[2Jold",
        "binary: differs from byte 2",
        "-63",
        "+62",
        "deep: missing, the real run leaves it, and the replay does not",
        "text: differs from byte 78, on line 30",
        "29",
        "-xx",
        "+30",
        "31",
    ]
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("1", "1", "0")
    assert suite.find("testcase/failure").text == text.rstrip("\n")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (shell("echo broken >&2; exit 3"), "exit code 3"),
        (("--", "no-such-program"), "command not found"),
        (("--write-back", "--", "no-such-program"), "command not found"),
        (("--timeout", "200ms", "--", "sleep", "60"), "--timeout"),
        (shell("echo > ../outside"), "outside the workspace"),
    ],
)
def test_what_cannot_be_compared_exits_125(world, words, reason):
    junit = world.root / "junit.xml"
    result = world.snapcache("verify", "--junit", junit, *words)
    assert (result.returncode, result.stdout) == (125, b"")
    assert reason in result.stderr.decode()
    assert reason in ElementTree.parse(junit).find("testsuite/testcase/error").get("message")


def test_a_real_run_that_hangs_is_stopped(world):
    words = doctored(world, ":", "sleep 600")
    check = verify(world, "--timeout", "200ms", *words, env=LATER)
    assert (check["verdict"], check["removed"]) == ("not-compared", False)
    assert "--timeout" in check["reason"]


def test_a_rename_that_fails_only_on_the_copy_does_not_condemn_the_record(world):
    script = "import os, sys; open(sys.argv[1], 'w').close(); os.rename(sys.argv[1], 'out')"
    # Its own message, as a traceback would fail the test.
    script = f"try: {script}\nexcept OSError as error: sys.exit(error)"
    words = ("--", sys.executable, "-c", script, str(world.root / "temporary"))
    assert world.reported("run", *words).outcome == "miss"
    (world.work / "out").unlink()
    check = verify(world, *words)
    assert (check["verdict"], check["recorded"], check["removed"]) == ("not-compared", False, False)


def test_a_backend_that_differs_from_the_plain_command_is_found(world):
    """A copy is at another path, which a command can tell."""
    check = verify(world, "--write-back", "--backend", "copy", *shell("pwd | grep -c scratch > n"))
    assert (check["verdict"], check["backend"]) == ("wrong", "copy")
    assert found(check) == {("content", "n"), ("exit-code", None)}


def test_sampling_replaces_a_wrong_hit_by_a_real_run(world):
    words = doctored(world, "echo old | tee out", "echo new | tee out")
    assert world.snapcache("run", "--ephemeral", *words, env=LATER).stdout == b"old\n"
    result = world.reported("run", "--verify-rate", "1", *words, env=LATER)
    assert (result.outcome, result.stdout, world.read("out")) == ("miss", b"new\n", "new\n")
    assert "the cache is wrong" in result.report["warning"]
    assert b"the cache is wrong" in result.stderr
    result = world.reported("run", "--verify-rate", "1", *words, env=LATER)
    assert (result.outcome, result.stdout, result.report["warning"]) == ("hit", b"new\n", None)


def test_a_wrong_record_does_not_come_back_from_the_team_cache(world):
    (world.root / "team").mkdir()
    world.env |= {"SNAPCACHE_REMOTE": f"file://{world.root}/team", "SNAPCACHE_REMOTE_WRITE": "1"}
    world.env["SNAPCACHE_REMOTE_TIMEOUT"] = "60"
    words = doctored(world, "echo old", "echo new")
    world.env["SNAPCACHE_DIR"] = str(world.root / "teammate")
    assert world.snapcache("run", *words, env=LATER).stdout == b"old\n"
    assert world.snapcache("run", "--verify-rate", "1", *words, env=LATER).stdout == b"new\n"


def test_sampling_obeys_the_rules_and_never_breaks_a_build(world):
    words = ("--verify-rate", "100%", "--", "date", "+at %N")
    rule = "[verify]\nnormalize = [{{pattern = {}, placeholder = 'n'}}]"
    world.write({"snapcache.toml": rule.format(json.dumps(r"\d+"))})
    assert world.reported("run", *words).outcome == "miss"
    result = world.reported("run", *words)
    assert (result.outcome, result.report["warning"]) == ("hit", None)
    world.write({"snapcache.toml": rule.format("'('")})
    result = world.reported("run", *words)
    assert (result.outcome, result.returncode) == ("hit", 0)
    assert "not a regular expression" in result.report["warning"]
