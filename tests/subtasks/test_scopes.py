"""What a subtask observed and changed, run or replayed, and how that reaches the whole record."""

import pytest

from support.subtasks import SETTINGS, Build, script
from support.tools import need

UPPER = "tr a-z A-Z <$1 >$1.out"


def test_only_the_subtask_whose_input_changed_runs(anywhere):
    build, line = Build(*anywhere, step=UPPER), "./step a & ./step b & ./step c; wait"
    assert build.again(line, "echo a >a; echo b >b; echo c >c") == 0
    assert build.again(line, "rm *.out; echo new >b") == 2
    assert build.reasons() == ["b changed"]
    assert build.last.report["subtasks"] == {"hit": 2, "miss": 1, "uncached": 0}


def test_an_edit_stops_where_an_output_comes_out_equal(world):
    build = Build(world, step="grep -v '#' source >middle", other="rev middle >end")
    build.again("./step; ./other; rm middle", "printf 'abc\\n#1\\n' >source")
    assert build.again("./step; ./other; rm middle", "rm end; printf 'abc\\n#2\\n' >source") == 1


def test_the_whole_record_holds_what_a_replayed_subtask_used(anywhere):
    build = Build(*anywhere, step="ls d >names; cat a >copy; rm gone")
    start = "rm -f names copy; : >gone"
    build.again("./step", f"mkdir d; echo a >a; {start}")
    assert build.again("./step", start) == 1
    for edit, outcome in ((":", "hit"), ("echo b >a", "miss"), (": >d/new", "miss")):
        build.do(f"{start}; {edit}")
        assert build.run("cat turn; ./step").outcome == outcome


def test_the_command_looked_at_a_file_that_a_subtask_replaces_unread(world):
    build, line = Build(world, step="echo new >file"), "wc -c <file; ./step"
    for old in ("1", "22", "1"):
        build.again(line, f"echo {old} >file")
        assert build.last.outcome == "miss"
    build.do("echo 333 >file")
    assert build.run(f"cat turn; {line}").outcome == "miss"


def test_subtasks_nest_and_a_program_may_become_another(anywhere):
    build = Build(*anywhere, outer="echo start; cat a; ./step b; exec ./step c", step="rev $1")
    build.again("./outer", "echo a1 >a; echo b1 >b; echo c1 >c")
    assert build.again("./outer", "echo a2 >a") == 2
    assert build.again("./outer") == 1
    assert build.again("./outer", "echo c2 >c") == 1


@pytest.mark.parametrize("ending", ["false", "echo x >>../log", "kill -TERM $$"])
def test_a_command_that_is_not_stored_keeps_its_subtasks(world, ending):
    build = Build(world, step=UPPER)
    build.again(f"./step a; {ending}", "echo a >a")
    assert build.last.outcome == "uncached"
    assert build.again(f"./step a; {ending}", "rm a.out") == 1


@pytest.mark.parametrize(
    "line",
    [
        "V=$(cat choice) ./step",
        "umask 0$(cat choice)7; ./step",
        "cd $(cat choice); ../step",
        "ulimit -f $(($(cat choice) - 2)); trap '' XFSZ; ./step | cat",
        "SSH_OF_OURS=$(cat choice) ./step",
        "PATH=$(cat choice):$PATH; other",
    ],
)
def test_what_the_parent_sets_is_in_the_key(world, line):
    build = Build(world, step="echo $V $SSH_OF_OURS; pwd; echo x >made")
    others = "for n in 2 7; do mkdir $n; printf '#!/bin/sh\\necho '$n >$n/other; done"
    build.again(line, f"{others}; chmod +x ?/other; echo 7 >choice")
    assert build.again(line, "rm -f made ?/made; echo 2 >choice") == 0


@pytest.mark.parametrize(
    ("step", "line", "reason"),
    [
        ("exit 3", "./step", "exit code 3"),
        ("cat a >../out", "./step", "outside the workspace"),
        ("sleep 0.6 >/dev/null 2>&1 &", "./step; sleep 0.8", "left a process"),
        ("kill -USR1 $PPID", "trap 'echo told' USR1; ./step", "a signal to process"),
        ("touch -d 2001-01-01 o", "./step; date -r o +%Y", "sets the time of o"),
        ("mv a b", "./step; rm b", "it moved"),
        ("flock -n a echo free", "./step", "locked a file"),
        ("make -sf /dev/null --eval 'x:;@cat a'", "./step", "build tool"),
        (
            "trap 'exit 0' TERM; : >up; while :; do sleep 0.05; done",
            "./step & until [ -e up ]; do sleep 0.05; done; kill $!; wait; rm up",
            "signalled from outside",
        ),
        (
            "cat a; : >up; until [ -e go ]; do sleep 0.05; done",
            "./step & until [ -e up ]; do sleep 0.05; done; echo b >a; : >go; wait; rm up go",
            "changed by something else",
        ),
        (
            "echo x >o; : >up; sleep 0.7",
            "./step & until [ -e up ]; do sleep 0.05; done; chmod +x o; wait; rm up",
            "o was changed by something else",
        ),
    ],
)
def test_a_subtask_that_does_not_keep_to_itself_is_not_stored(world, step, line, reason):
    build = Build(world, step=step)
    for _ in range(2):
        assert build.again(line, "echo a >a; rm -f o") == 0
        assert reason in build.reasons()[0]


def test_a_server_among_the_subtasks_is_the_commands_own(world):
    opening = "import os, socket, time\ns = socket.socket(socket.AF_UNIX)\n"
    serve = f"{opening}s.bind('t'); s.listen(); os.link('t', 's'); s.accept()[0].send(b'hello')"
    ask = f"{opening}while not os.path.exists('s'): time.sleep(0.02)\n"
    ask += "s.connect('t'); print(s.recv(9))"
    build = Build(
        world, step=f'/usr/bin/python3 -c "{serve}"', other=f'/usr/bin/python3 -c "{ask}"'
    )
    for _ in range(2):
        assert build.again("./step & ./other; wait; rm s t") == 0
        assert build.last.outcome == "miss"


def test_a_file_that_subtasks_add_to_is_replayed_only_with_nobody_beside(world):
    build = Build(world, step="cat $1 >>all")
    build.again("./step a; ./step b", "echo a >a; echo b >b")
    assert build.again("./step a; ./step b", "rm all") == 2
    assert build.again("sleep 0.5 & ./step a; wait", "rm all") == 0
    assert "running beside it" in build.reasons()[0]


def test_a_replay_keeps_what_another_added_just_after_the_lookup(world):
    need("bash")
    # The parent computes, adds its line, and only then sleeps. Some wait falls after the lookup.
    parent = """
        read -r wait <wait; ./step a &
        end=$((${EPOCHREALTIME/[.,]/} + wait * 1000))
        while ((${EPOCHREALTIME/[.,]/} < end)); do :; done
        echo b >>all; wait
    """
    world.write({"snapcache.toml": SETTINGS, "a": "a\n", "parent": parent})
    world.sh(script("step", "cat $1 >>all"))
    world.run("bash -c './step a; :'", check=True)
    for milliseconds in range(10, 200, 20):
        world.sh(f"rm all; echo {milliseconds} >wait")
        world.run("bash -c '. ./parent'", check=True)
        assert world.sh("sort all") == "a\nb\n"


@pytest.mark.parametrize("folder", ["scratch", "../scratch"])
def test_an_ignored_folder_may_pass_data_between_subtasks(world, folder):
    settings = f'{SETTINGS}ignore = ["{folder}"]'
    build = Build(world, (), settings, step=f"rev a >{folder}/m", other=f"cat {folder}/m")
    for text in ("ab", "ab", "cd"):
        build.again(f"mkdir {folder}; ./step; ./other; rm -r {folder}", f"echo {text} >a")
        assert build.last.outcome == "miss"


def test_an_ignored_log_outside_the_workspace_stops_no_replay(world):
    world.write({"snapcache.toml": f'{SETTINGS}ignore = ["../log"]'})
    world.sh(script("step", "echo ran >>../log"))
    assert [world.run(f"./step; echo {n}").report["subtasks"]["hit"] for n in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("step", "line"),
    [
        ("sleep 0.2; echo x >>log; sleep 0.2", "rm -f log; ./step 1 & ./step 2 & wait"),
        ("exec 9>lock; flock 9; sleep 0.2", "./step 1 & ./step 2 & wait"),
        ("ln -sfn two now", "./other; ./step; ./other; cat now/f; ln -sfn one now"),
    ],
)
def test_what_subtasks_do_to_each_other_leaves_the_whole_record_right(world, step, line):
    build = Build(world, step=step, other="cat now/f")
    build.do("mkdir one two; echo 1 >one/f; echo 2 >two/f; ln -s one now; sleep 0.05")
    assert build.run(line).outcome == "miss"
    build.do("rm -f log lock")
    assert build.run(line).outcome == "hit"
    build.do("rm -f log lock; echo new >two/f")
    build.run(line)


def test_a_log_that_names_its_checkout_serves_no_other(world):
    for name in ("one", "second"):
        world.write({f"{name}/snapcache.toml": SETTINGS})
        world.sh(script("step", 'p=$(pwd -P); echo "${#p} $p"'), cwd=name)
        line = f"./step | cat; : {name}"
        assert world.run(line, cwd=name).stdout.decode() == world.sh(line, cwd=name)
