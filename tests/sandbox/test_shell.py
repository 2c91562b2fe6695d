"""The memory shell gives what bash gives on a real folder, or says that it can't."""

import asyncio
import os
import re
import shutil
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

import snapcache
from snapcache.sandbox.providers.contract import Command
from snapcache.sandbox.providers.shell.running import run_shell
from support.tools import lacking, need
from support.world import REPOSITORY, wait_until

EVERY_BYTE = bytes(range(256))
FILES = {
    "src/a.txt": "apple\nbanana\ncherry\n",
    "src/b.txt": "pear\nbanana\n",
    "src/deep/m.py": "def f():\n    pass\n",
    "binary": EVERY_BYTE,
    "latin": b"caf\xe9\nna\xefve\n",
    "marked": "a \N{REPLACEMENT CHARACTER} that was there\n",
    "crlf": "\N{BYTE ORDER MARK}one\r\ntwo\r\n",
    "table": "x,10\ny,9\nz,100\n",
    "run.sh": '#!/bin/sh\necho "ran $1"\n',
}
SETUP = "mkdir empty; chmod 750 run.sh; ln -s src/a.txt link; ln -s src folder; ln -s no dangling"

AS_IN_BASH = r"""
ls; ls -R src; ls -F; ls -d src/*/; ls -l run.sh | cut -c1-10; ls missing
cat -n src/a.txt link folder/b.txt; cat missing
cat binary latin crlf; head -c 200 binary; tail -n1 latin; grep -a caf latin; tr -d a <binary
cat <binary | cat >>new; printf '\377\0' >>new; base64 binary | base64 -d >other; md5sum new
gzip -c binary | gunzip | cmp - binary
grep -rn an src | sort; grep -c an src/*.txt; grep -ivE 'APP|cher' link; grep -q no link
sed -i.old s/apple/kiwi/ src/a.txt; sed -i s/echo/printf/ run.sh; sed -i s/one/1/ crlf
sed -E 's/(a)(n)/\2\1/g; 1d' link; sed s/a/b/ marked | tee new
find . -name '*.txt' -type f | sort; find . -type l | sort; find . -empty; find missing
find src -name '*.txt' -exec mv {} {}.old \; ; find src -name '*.py' -delete
find src -type f -print0 | sort -z | xargs -0 wc -l
awk -F, '{s += $2} END {print s}' table; sort -t, -k2,2n table; sort src/*.txt | uniq -c
diff -u src/a.txt src/b.txt | tail -n +3; diff binary binary; sort link | diff - <(cat src/b.txt)
diff link missing
cp binary run.sh link empty; cp run.sh table; ln -s a.txt src/l; cp -r src new; cp src other
mv link moved; mv src/a.txt folder/deep/; mv src lib
mv link src/a.txt
rm src/a.txt link dangling folder; rm -f missing; rm empty
rm -rf ./*
cd src; rm -rf "$UNSET"; rm -r a.txt/; rm -rf .
mkdir -p a/b folder/c; rmdir empty; mkdir src
touch new link dangling -- -x; touch -c other; touch missing/x
ln -sf table link; readlink link; chmod +x link; chmod 600 binary; stat -c '%s %a' run.sh
echo new >link; : >table; echo a >/dev/null; cat /dev/null; echo a >missing/file
cat table | while IFS=, read a b; do cat link >$a; grep $b table; mkdir $b; sleep 0; done
for f in src/*.txt; do echo "${f%.txt}" $(basename $f) $((2**10)) {1..3}; done
cd src && cat ../link && ../run.sh one; sh -c 'exit 3'
trap 'echo bye' EXIT; set -eo pipefail; false | true; echo unreached
(sleep 0.01; echo late) & wait; timeout 0.01 sleep 100
yes | head -2; echo 'é' >'ü ñ'; ls ü*
echo 'api: rate limit exceeded' >&2
if then
""".strip().splitlines()

REFUSED = {
    "sed s/a/b/ latin >table": "not UTF-8",
    "sort -o latin latin 2>/dev/null": "not UTF-8",
    "x=$(cat latin); echo $x >table": "not UTF-8",
    "tee table <binary": "not UTF-8",
    "diff latin table": "cmp takes any bytes",
    "tr -d '\\r' <crlf | diff crlf -": "end in LF",
    "mv -n link table 2>/dev/null": "mv has no option -n",
    "echo table | xargs rm -i": "rm has no option -i",
    "find table -exec cp -t empty {} +": "cp has no option -t",
    "sh -c 'mkdir -m 700 new'": "mkdir has no option -m",
    "ln table new": "no hard links",
    "umask 077": "no umask",
    "cp -a link new": "as a link",
    "mv table missing/": "missing folder",
    'cd src; find "$UNSET" -delete': "empty path",
    "find table -printf '%9999p' $(seq -f '-printf %%9999p%g' 120) 2>/dev/null | wc": "a limit",
    "f() { f; }; f": "function depth",
}


@pytest.fixture(autouse=True)
def installed():
    if not find_spec("bashkit"):
        lacking("snapcache[shell] is not installed")


@pytest.fixture
def box(world, open_box):
    world.write(FILES)
    world.sh(SETUP)
    return open_box("memory", shell=True)


def run(box, command, **options):
    result = box.exec(command, **options)
    return result.exit_code, result.stdout, result.stderr.decode()


def tree(box, folder="/"):
    found = {}
    for name in box.fs.readdir(folder):
        path = folder + name
        status = box.fs.lstat(path)
        read = {"file": box.fs.read, "link": box.fs.readlink}.get(status.kind)
        found[name] = (status.kind, status.mode, read(path) if read else tree(box, path + "/"))
    return found


def real_tree(folder):
    found = {}
    for path in folder.iterdir():
        mode = stat.S_IMODE(path.lstat().st_mode)
        if path.is_symlink():
            found[path.name] = ("link", mode, os.readlink(path))
        elif path.is_dir():
            found[path.name] = ("folder", mode, real_tree(path))
        else:
            found[path.name] = ("file", mode, path.read_bytes())
    return found


@pytest.mark.parametrize("line", AS_IN_BASH)
def test_a_line_does_what_bash_does(world, box, line):
    need("bash", "awk", "diff", "find", "gzip")
    real = world.call("bash", "-c", line, env={"LC_ALL": "C.UTF-8"})
    status, stdout, stderr = run(box, line)
    assert (status, stdout, bool(stderr)) == (real.returncode, real.stdout, bool(real.stderr))
    assert tree(box) == real_tree(world.work)


def test_what_would_go_wrong_ends_the_line_and_harms_nothing(box):
    for line, cause in REFUSED.items():
        status, stdout, stderr = run(box, f"{line}; rm -r /src")
        assert (status, stdout) == (125, b""), line
        assert cause in stderr and "another backend" in stderr, line
        assert box.changes() == [], line


def test_output_that_was_damaged_or_cut_is_a_failure(box):
    assert run(box, "sort latin")[:2] == (125, b"")
    box.fs.write("large", b"a" * (11 << 20))
    for line in ("seq 200000 | tail -1", "cat large", "sh -c 'cat large' >copy"):
        status, _, stderr = run(box, line)
        assert status == 125 and re.search("truncated|10 MiB", stderr), line


def test_names_and_words_that_are_not_utf8_are_refused(box):
    box.fs.write("empty/\udcff", "")
    for words in ("echo empty/*", ["echo", "\udcff"]):
        status, stdout, stderr = run(box, words)
        assert (status, stdout) == (125, b"") and "UTF-8" in stderr


@pytest.mark.parametrize("words", ["true; gcc a.c", ["python", "-V"], "tar cf a.tar src 2>&1"])
def test_a_missing_program_is_named(box, words):
    status, _, stderr = run(box, words)
    name = re.search("gcc|python|tar", str(words))[0]
    assert status == 127 and f"has no {name}; run this on another backend" in stderr


def test_a_command_gets_its_words_folder_variables_and_stdin(box):
    words = ["$HOME", "a b", "it's", "*", "", "; rm table", "`x`\n\\"]
    assert run(box, ["printf", "<%s>", *words])[1].decode() == "".join(f"<{w}>" for w in words)
    assert run(box, ["A=1", "true"])[0] == 127
    assert run(box, ["sh", "-c", 'echo "$0 $1"', "zero", "$one"])[1] == b"zero $one\n"
    given = {"cwd": "src", "env": {"WHO": "$you"}, "stdin": EVERY_BYTE}
    assert run(box, 'cat; echo "$WHO"; pwd; exit 4', **given)[:2] == (
        4,
        EVERY_BYTE + b"$you\n/src\n",
    )


class Watched:
    """A storage that notes each call."""

    def __init__(self, storage, calls):
        self.storage, self.calls = storage, calls

    def __getattr__(self, name):
        def call(path, *rest, **options):
            self.calls.append((name, path))
            return getattr(self.storage, name)(path, *rest, **options)

        return call


def test_a_command_touches_only_what_it_names(box):
    calls = []
    rest = {"folder": b"", "environment": {}, "stdin": b"", "emit": print, "should_stop": bool}
    command = Command(argv=[b"sh", b"-c", b"grep x table >new"], **rest)
    assert run_shell(Watched(box._instance.storage, calls), command) == 0
    assert {path for name, path in calls if name != "lstat"} == {b"table", b"new"}
    assert not any(path.startswith(b"src") for _, path in calls)


def test_a_fault_of_the_store_is_raised(world, box):
    shutil.rmtree(world.cache)
    with pytest.raises(snapcache.SnapcacheError, match="can't read or keep"):
        run(box, "cat table 2>/dev/null; true")


def test_threads_keep_each_others_writes(box):
    def work(name):
        return run(box, f"mkdir -p out/{name}; for i in $(seq 25); do echo {name}$i >>log; done")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, "abcd")) == [(0, b"", "")] * 4
    assert sorted(box.fs.lines("log")) == sorted(f"{n}{i}" for n in "abcd" for i in range(1, 26))
    assert box.fs.readdir("out") == list("abcd")


def test_it_runs_in_a_thread_that_has_an_event_loop(box):
    async def main():
        return run(box, "echo a")

    assert asyncio.run(main()) == (0, b"a\n", "")


@pytest.mark.parametrize(
    "endless",
    [
        "while :; do :; done",
        "sleep 1000 & wait",
        "awk 'BEGIN {while (1) n++}'",
        "find . -exec sh -c 'while :; do :; done' \\;",
    ],
)
def test_an_endless_line_stops_and_leaves_nothing(box, endless):
    run(box, "true")  # bashkit's threads have descriptors, which they keep
    descriptors = set(os.listdir("/proc/self/fd"))
    with pytest.raises(snapcache.CommandTimeoutError):
        box.exec(f"{endless}; echo late >new", timeout=0.1)
    assert "snapcache-shell" not in [thread.name for thread in threading.enumerate()]
    wait_until(lambda: set(os.listdir("/proc/self/fd")) <= descriptors, seconds=10)
    assert box.changes() == []


def test_output_comes_while_the_line_runs(box):
    process = box.spawn("echo started; until [ -e go ]; do sleep 0.01; done; echo on; sleep 1000")
    pieces = iter(process.stdout)
    assert next(pieces) == b"started\n"
    box.fs.write("go", "")
    assert next(pieces) == b"on\n"
    process.kill()
    assert process.wait(timeout=60) == -9


def test_the_host_is_out_of_reach(world, box, monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "set")
    outside = world.work / "table"
    status, stdout, _ = run(box, f"echo $OF_THE_HOST; ln -s {outside} out; cat out ../..{outside}")
    assert (status, stdout) == (1, b"\n")


ALONE = """
import multiprocessing, os, resource, snapcache

def run(line):
    try:
        print(box.exec(line).stdout.decode(), end="", flush=True)
    except snapcache.UnavailableError as error:
        print(error)

if __name__ == "__main__":
    with snapcache.open_sandbox(backend="memory", shell=True) as box:
        run("mkdir a; find . | xargs ls | sh -c 'grep -c a:' & wait")
        assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt == 0
        try:
            os.wait()
        except ChildProcessError:
            child = multiprocessing.get_context("fork").Process(target=run, args=["true"])
            child.start()
            child.join()
"""


def test_it_starts_no_process_and_does_not_hang_in_a_forked_one(world):
    printed = world.call(sys.executable, "-c", ALONE, check=True).stdout
    assert printed.startswith(b"1\nthe memory shell can't run in a fork")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "bashkit", None)
    with pytest.raises(snapcache.UnavailableError, match=r"snapcache\[shell\]"):
        snapcache.open_sandbox(backend="memory", shell=True)


def test_the_example_of_the_manual_runs():
    [example] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/shell.md").read_text(), re.S)
    exec(example, {})
