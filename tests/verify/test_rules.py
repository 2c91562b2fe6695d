"""Nothing is normalised unless a rule says so, and the rules that verify offers work."""

import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snapcache.verify.report import settings_lines
from snapcache.verify.rules import Rules, normalized
from snapcache.verify.suggesting import rules_for_texts
from support.verifying import found, shell, verify

NOISY = (
    "date -u +'built %FT%T.%N'; echo \"it's pid $$\" >&2; mkdir tmp; mktemp -p tmp >/dev/null;"
    "head -c 9 /dev/urandom | cat - /dev/zero | head -c 20 > seed; date +'took %Nms' > report"
)


def test_the_offered_rules_can_be_pasted_and_are_named_when_they_fire(world):
    result = world.snapcache("verify", *shell(NOISY))
    assert result.returncode == 1
    assert b"the command is nondeterministic" in result.stdout
    offered = result.stdout.decode().partition("under [verify] in snapcache.toml:\n")[2]
    world.write({"snapcache.toml": "[verify]\n" + offered})
    check = verify(world, *shell(NOISY))
    assert check["verdict"] == "equal"
    fired = {rule.get("placeholder") or rule["ignore"]: rule for rule in check["rules_fired"]}
    assert fired.keys() == {"<time>", "it's pid <number>", "<duration>", "seed", "tmp/tmp.*"}
    assert fired["<duration>"]["places"] == ["report"]


def test_flags_add_to_the_file_and_hide_only_what_they_name(world):
    world.write({"snapcache.toml": "[verify]\nignore = ['**/a', 'unused']", "sub/keep": ""})
    script = "for f in a b c; do date +%N > $f; done; date +'%N ns'; ln -s \"$(date +'%N ns')\" l"
    flags = ("--ignore", "./b", "--normalize", r"^\d+ ns$", r"\1")
    check = verify(world, *flags, *shell(script), cwd="sub")
    assert found(check) == {("content", "sub/c")}
    assert {rule.get("ignore") or rule["placeholder"] for rule in check["rules_fired"]} == {
        "**/a",
        "sub/b",
        r"\1",
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--normalize", "(", "x"), "not a regular expression"),
        (("--normalize", "a{99999999999}", "x"), "not a regular expression"),
        (("--normalize", r"\d*", "x"), "matches empty text"),
        (("--normalize", "[[:digit:]]+", "x"), "POSIX class"),
        (("--normalize", "(" * 2000 + "a" + ")" * 2000, "x"), "nested too deeply"),
        (("--normalize", "a" * 5000, "x"), "longer than 4096"),
        (("--normalize", r"\d+"), "takes two words"),
        (("--ignore", "."), "must name a part of the workspace"),
        (("--ignore", "../other"), "must name a part of the workspace"),
        (("--junit", "no/such/folder.xml"), "--junit no/such/folder.xml can't be written"),
        (("--all",), "finds its own commands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_anything_runs(world, flags, message):
    result = world.snapcache("verify", *flags, "--", "touch", world.root / "ran")
    assert (result.returncode, (world.root / "ran").exists()) == (125, False)
    assert message in result.stderr.decode()


def test_a_pattern_that_would_never_end_is_stopped(world):
    result = world.snapcache("verify", "--normalize", "(a+)+b", "x", "--", "echo", "a" * 80)
    assert result.returncode == 125
    assert b"'(a+)+b' took over" in result.stderr


@pytest.mark.parametrize(
    ("pattern", "covered", "spared"),
    [
        ("dist/", ["dist", "dist/a/b"], ["distant", "sub/dist"]),
        ("logs/*.log", ["logs/a.log", "logs/.log"], ["logs", "logs/old/a.log", "a.log"]),
        ("**/*.pyc", ["a.pyc", "a/b/c.pyc"], ["a.py", "."]),
        ("a/**/z/**", ["a/z", "a/b/c/z/d"], ["a", "z", "a/b"]),
        ("pages/[id].js", ["pages/[id].js"], ["pages/id.js"]),
    ],
)
def test_what_an_ignored_path_covers(pattern, covered, spared):
    rules = Rules(ignore=[pattern])
    assert [path for path in covered + spared if rules.ignoring(path.encode())] == covered


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.text("a1 .(\\'\"\n\té:", max_size=8), min_size=4, max_size=4))
@example(["it's 🙂 ", "1", "2", ""])
def test_an_offered_rule_is_valid_toml_and_makes_the_texts_equal(pieces):
    before, one, other, after = pieces
    texts = [before + one + after, before + other + after]
    if offered := rules_for_texts(*texts):
        pasted = tomllib.loads("\n".join(settings_lines(offered)))["normalize"]
        rules = Rules([(rule["pattern"], rule["placeholder"]) for rule in pasted]).normalizing
        assert normalized(texts[0], rules)[0] == normalized(texts[1], rules)[0]
