"""Cached runs, verification and wasm, without a sandbox."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import snapcache
from support.world import REPOSITORY

PROBE = REPOSITORY / "snapcache/sandbox/conformance/probe.wat"
EXAMPLES = REPOSITORY / "examples/wasm"


def test_run_hits_restores_and_sees_an_edit(world):
    def run(stdin="in "):
        return snapcache.run(
            "cat - a | tee b; echo $V >&2", cwd=world.work, env={"V": "v"}, stdin=stdin
        )

    world.write({"a": "1"})
    assert run().outcome == "miss"
    (world.work / "b").unlink()
    hit = run()
    assert (hit.outcome, hit.stdout, hit.stderr, world.read("b")) == (
        "hit",
        b"in 1",
        b"v\n",
        "in 1",
    )
    assert run("other ").stdout == b"other 1"
    world.write({"a": "2"})
    assert run().stdout == b"in 2"


def test_run_shares_records_with_the_command_line(world):
    assert world.run("echo hi", "--clean-env").outcome == "miss"
    env = {"PATH": world.env["PATH"]}
    result = snapcache.run("echo hi", cwd=world.work, env=env, options=["--clean-env"])
    assert result.outcome == "hit", result.reason


def test_run_from_threads_gives_each_its_exit_code(world):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(
            lambda code: snapcache.run(f"exit {code}", cwd=world.work), (0, 124, 125)
        )
        assert [result.exit_code for result in results] == [0, 124, 125]


def test_run_has_typed_failures(world):
    with pytest.raises(snapcache.CommandTimeoutError) as caught:
        snapcache.run("sleep 100", cwd=world.work, timeout=0.1)
    assert pickle.loads(pickle.dumps(caught.value)).stdout == b""
    with pytest.raises(snapcache.SnapcacheError, match="--bogus"):
        snapcache.run("true", cwd=world.work, options=["--bogus"])
    with pytest.raises(snapcache.UsageError):
        snapcache.run("true", cwd=world.work, options="--strict")


def test_verify_tells_a_nondeterministic_command(world):
    script = "head -c 16 /dev/urandom > out"
    snapcache.run(script, cwd=world.work)
    result = snapcache.verify_run(script, cwd=world.work)
    assert (result.verdict, len(result.report["checks"])) == ("nondeterministic", 1)


def test_a_wasm_program_is_cached(world):
    results = [
        snapcache.run_wasm(PROBE, ["vars", "--not-ours"], cwd=world.work, env={"A": "b"})
        for _ in range(2)
    ]
    assert [(r.outcome, r.stdout) for r in results] == [("miss", b"A=b\0"), ("hit", b"A=b\0")]


def test_a_wasm_programs_failure_keeps_its_type(world):
    with pytest.raises(snapcache.FuelExhaustedError, match=r"^the guest used up") as caught:
        snapcache.run_wasm(PROBE, ["loop"], cwd=world.work, options=["--fuel", "5000"])
    assert caught.value.budget == 5000
    with pytest.raises(snapcache.WasmTimeoutError):
        snapcache.run_wasm(PROBE, ["loop"], cwd=world.work, timeout=0.1)


def test_a_call_takes_a_path_or_bytes():
    for module in (EXAMPLES / "fib.wat", (EXAMPLES / "fib.wat").read_bytes()):
        result = snapcache.call_wasm(module, "fib", [20])
        assert (result.values, result.fuel_used > 0) == ((6765,), True)
    with pytest.raises(snapcache.ExportError):
        snapcache.call_wasm(EXAMPLES / "fib.wat", "missing")
    with pytest.raises(snapcache.UsageError):
        snapcache.call_wasm("missing.wasm", "fib")
    for function, args in ((3, [1]), ("fib", 20), ("fib", "9"), ("fib", ["9"])):
        with pytest.raises(snapcache.UsageError):
            snapcache.call_wasm(EXAMPLES / "fib.wat", function, args)


def test_every_function_reads_snapcache_dir_alike(world, monkeypatch):
    monkeypatch.chdir(world.work)
    monkeypatch.setenv("HOME", str(world.root))
    snapcache.run("true", snapcache_dir="~/kept")
    snapcache.open_sandbox(backend="memory", snapcache_dir="~/kept").close()
    assert sorted(path.name for path in (world.root / "kept").iterdir()) == ["cache", "data"]
    assert list(world.work.iterdir()) == []


def test_options_are_the_command_lines_flags(world):
    report, junit = world.root / "report.json", world.root / "junit.xml"
    result = snapcache.run("true", cwd=world.work, options=["-q", "--report", report])
    assert json.loads(report.read_text()) == result.report
    options = ["--json", "--junit", junit, "--normalize", r"\d+", "N"]
    assert snapcache.verify_run("echo $$", cwd=world.work, options=options).verdict == "equal"
    assert b"<testcase" in junit.read_bytes()


def test_a_missing_program_is_a_result(world):
    result = snapcache.run(["./missing"], cwd=world.work)
    assert (result.exit_code, result.report["reason_code"]) == (127, "not_started")
    assert result.stderr == world.snapcache("run", "-q", "./missing").stderr != b""
    assert snapcache.run("kill -TERM $$", cwd=world.work).exit_code == -15


def test_a_command_inherits_no_descriptor_of_the_helpers(world):
    assert (
        snapcache.run(["ls", "/dev/fd"], cwd=world.work).stdout
        == world.call("ls", "/dev/fd").stdout
    )
