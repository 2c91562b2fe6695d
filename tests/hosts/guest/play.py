"""The set that every host plays, against the plain commands. It prints how each part was done."""

import json
import os
import platform
import subprocess
import tempfile
import time
import traceback
from pathlib import Path

SOURCES = {
    "Makefile": "app: main.o number.o\n\tcc -o $@ $^\n",
    "main.c": "int number(void);\nint main(void) { return number(); }\n",
    "number.c": "int number(void) { return 1; }\n",
    "dist/old/file": "old\n",
    "docs/page": "page\n",
    "lock": "1\n",
    "add.wat": '(module (func (export "add") (param i32 i32) (result i32)'
    " (i32.add (local.get 0) (local.get 1))))",
}
SETUP = ("--setup", "mkdir -p node_modules/dep && cp lock node_modules/dep/index")
# git's mv has no fallback for a rename that fails.
REARRANGE = "rm -r dist && mkdir dist && busybox mv docs manual && git init -q && git add manual"
REARRANGE += " && git mv manual guide && rm -rf .git"
SHOW = "find . | sort"


def sh(script, folder="."):
    return subprocess.run(script, shell=True, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def snapcache(verb, *words):
    """Its report, with `stdout` added."""
    done = subprocess.run(["snapcache", verb, "--report", "../report", *words], capture_output=True)
    assert done.returncode == 0, done
    return json.loads(Path("../report").read_text()) | {"stdout": done.stdout}


def plainly(script):
    sh("rm -rf ../plain && cp -a . ../plain")
    return sh(script, "../plain")


def run():
    for lock, outcome in ("1", "miss"), ("1", "hit"), ("2", "miss"):
        sh(f"rm -f out; echo {lock} > lock")
        report = snapcache("run", "--", "sh", "-c", "tee out < lock")
        assert (report["outcome"], report["stdout"]) == (outcome, sh("cat lock")), report
        sh("cmp lock out")
    return "traced"


def subtasks():
    snapcache("run", "--", "make", "-j2")
    sh("rm app *.o; sed -i s/1/2/ number.c")
    expected = plainly("make -j2 >&2; cksum app *.o")
    counts = snapcache("run", "--", "make", "-j2")["subtasks"]
    assert (sh("cksum app *.o"), counts["hit"]) == (expected, 1), counts
    return "yes"


def fork():
    litter = tempfile.mkdtemp(dir="/tmp")
    sh(f"mkdir {litter}/inner")
    script = f"{REARRANGE} && mv node_modules/dep node_modules/moved && rm -rf {litter} && {SHOW}"
    before, reports = sh(SHOW), [snapcache("fork", *SETUP, "--", "sh", "-c", script) for _ in "12"]
    expected = plainly(f"{SETUP[1]} && {script}")
    assert [(each["outcome"], each["stdout"]) for each in reports] == [
        ("miss", expected),
        ("hit", expected),
    ], reports
    snapcache("fork", *SETUP, "--materialize")
    assert sh(f"cmp lock node_modules/dep/index && rm -r node_modules && {SHOW}") == before
    return reports[1]["backend"]


def write_back():
    expected = plainly(f"{REARRANGE} && {SHOW}")
    report = snapcache("fork", "--write-back", "--", "sh", "-c", REARRANGE)
    assert sh(SHOW) == expected
    return report["backend"]


def verify():
    (check,) = json.loads(sh("snapcache verify --json -- cp lock out"))["checks"]
    assert check["verdict"] == "equal", check
    return "yes"


def wasm():
    for outcome in "miss", "hit":
        report = snapcache("wasm", "add.wat", "--invoke", "add", "--", "2", "40")
        assert (report["outcome"], report["stdout"]) == (outcome, b"42\n"), report
    return "yes"


def doctor():
    checks = json.loads(sh("snapcache doctor --json; true"))["checks"]
    return ", ".join(check["name"] for check in checks if check["remedy"]) or "none"


def main():
    results = {"kernel": platform.release(), "machine": platform.machine()}
    top = Path(tempfile.mkdtemp(dir=Path.home()))
    os.environ["SNAPCACHE_DIR"] = str(top / "cache")
    for part in run, subtasks, fork, write_back, verify, wasm, doctor:
        for name, text in SOURCES.items():
            (path := top / part.__name__ / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        os.chdir(top / part.__name__)
        began = time.monotonic()
        try:
            results[part.__name__] = part()
        except Exception:
            traceback.print_exc()
            results[part.__name__] = "failed"
        print(f"{part.__name__} took {time.monotonic() - began:.0f} s", flush=True)
    print("played", json.dumps(results))


main()
