"""A command that keeps missing, or is never stored, is given a setting that ends that."""

import re
import socket

import pytest


def follow(world, reason):
    [setting] = re.findall(r"add `(.+?)` to snapcache.toml", reason)
    world.write({"snapcache.toml": setting + "\n"})
    return setting


def assert_hits_again(world, line, **options):
    results = [world.run(line, **options) for _ in range(2)]
    assert [result.outcome for result in results] == ["miss", "hit"], results[-1].reason


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("mkdir -p ~/.tool/logs; echo ran >~/.tool/logs/$$.log", '["~/.tool"]'),
        ("cat ~/.other/rc; mkdir -p ~/.other/logs; : >~/.other/logs/$$", '["~/.other/logs"]'),
        ('echo ran >~/"it\'s \\"é\\" $(date +%s%N)"', r"""["~/it's \"é\" *"]"""),
        ("mkdir -p ~/.local/bin; echo 1 >~/.local/bin/tool", '["~/.local/bin/tool"]'),
        ("echo 1 >>~/a.log; echo 2 >>~/b.log", '["~/a.log", "~/b.log"]'),
    ],
)
def test_writes_outside(world, line, setting):
    world.write({"../home/.other/rc": "an input\n"})
    world.env["HOME"] = str(world.root / "home")
    assert follow(world, world.run(line).reason) == f"ignore = {setting}"
    assert_hits_again(world, line)


def test_a_temporary_file_that_the_log_names(world):
    world.env["TMPDIR"] = str(world.root)
    setting = follow(world, world.run("mktemp -t report.XXXXXXXX").reason)
    assert setting == f'ignore = ["{world.root}/report.*"]'
    assert_hits_again(world, "mktemp -t report.XXXXXXXX")


def test_a_file_that_a_variable_names(world):
    world.write({"node_modules/ci-info/summary.sh": "echo passed >>$GITHUB_STEP_SUMMARY"})
    results = []
    for name in "abc":
        world.env["GITHUB_STEP_SUMMARY"] = str(world.root / name)
        results.append(world.run("sh node_modules/ci-info/summary.sh"))
        if name == "a":
            assert follow(world, results[0].reason) == 'ignore = ["$GITHUB_STEP_SUMMARY"]'
    assert results[-1].outcome == "hit", results[-1].reason


def test_the_network(world):
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"bash -c ': </dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        follow(world, world.run(line).reason)
        assert_hits_again(world, line)


@pytest.mark.parametrize(
    "line", ["echo ran >>tool.log", "mkdir -p logs; ls logs >/dev/null; : >logs/$(date +%N)"]
)
def test_a_file_that_each_run_changes(world, line):
    world.sh(line)
    reasons = [world.run(line).reason for _ in range(3)]
    assert "on every run" not in reasons[1]
    follow(world, reasons[2])
    assert_hits_again(world, line)


def test_an_output_that_was_cleaned_away_gets_no_advice(world):
    line = "cat out 2>/dev/null; date +%N >out"
    world.sh(line)
    world.run(line)
    world.run(line)
    world.sh("rm out")
    assert world.run(line).reason == "out is gone"


@pytest.mark.parametrize("name", ["JOB_NONCE", "GITHUB_RUN_ID"])
def test_a_variable_that_is_new_on_every_run(world, name):
    line = "sh build.sh"
    world.write({"build.sh": f"# {name}"})
    reasons = [world.run(line, env={name: str(number)}).reason for number in range(3)]
    assert follow(world, reasons[2]) == f'ignore-env = ["{name}"]'
    assert [world.run(line, env={name: value}).outcome for value in "ab"][1] == "hit"


def test_a_variable_that_the_command_uses_gets_no_advice(world):
    for number in range(3):
        result = world.run("echo $GITHUB_SHA", env={"GITHUB_SHA": str(number)})
        assert "every run" not in result.reason


def test_a_listed_folder_is_named_only_if_no_file_was_edited(world):
    line = "ls >/dev/null; cat in >out"
    world.write({"in": "one", "other": ""})
    world.run(line)
    world.write({"in": "two"})
    assert world.run(line).reason == "in changed"
    world.sh("rm other; mkdir other")
    assert world.run(line).reason == "other is another kind of file now"


def test_edits_get_no_advice(world):
    for number in range(4):
        world.write({"in": str(number)})
        assert "every run" not in world.run("cat in >>out").reason


PROFILE = """
[profiles.gen]
programs = ["gen.sh"]
caches = ["~/.gen/cache"]
overwrites = true
subtask = "always"
"""


def test_a_profile_in_the_settings(world):
    script = "mkdir -p ~/.gen; echo $$ >>~/.gen/cache; [ -e out ]; read -r a <in; echo $a >out"
    world.write({"gen.sh": script, "in": "1\n", "other": "1", "../home/.gen/cache": ""})
    world.env["HOME"] = str(world.root / "home")
    line = "sh gen.sh; cat other"
    assert world.run(line).report["reason_code"] == "wrote_outside"
    world.write({"snapcache.toml": PROFILE})
    world.sh("rm out")
    assert_hits_again(world, line)
    world.write({"other": "2"})
    assert world.run(line).report["subtasks"]["hit"] == 1
    # The cache is the tool's alone.
    assert world.run("echo >>~/.gen/cache").report["reason_code"] == "wrote_outside"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("profiles = ['a']", "[profiles.mytool]"),
        ("[profiles.a]\ncache = ['x']", "did you mean `caches`?"),
        ("[profiles.a]\nsubtask = 'often'", '"always" or "never"'),
        ("".join(f"[profiles.p{n}]\n" for n in range(21)), "at most 20"),
    ],
)
def test_a_faulty_profile_is_explained(world, text, said):
    world.write({"snapcache.toml": text})
    result = world.snapcache("run", "--", "true")
    assert (result.returncode, said in result.stderr.decode()) == (125, True), result.stderr
