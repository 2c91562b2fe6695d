import collections
import os
import random
import shutil
import subprocess

import pytest
import wasmtime

from snapcache.wasm import errors
from snapcache.wasm.calls import call_function
from snapcache.wasm.folder_source import FolderSource
from snapcache.wasm.grants import FILE, FOLDER, LINK, Grant
from snapcache.wasm.limits import Limits
from snapcache.wasm.programs import run_program
from snapcache.wasm.wasi.abi import _PARAMETERS
from support.wasm import FIXTURES, old_times, step_words, wat
from support.world import tree_of

TIGHT = Limits(fuel=200_000, timeout=0.2, memory=1 << 20, output=1 << 20, log=1 << 20)


def test_results_and_fuel_are_equal_over_many_inputs():
    chance = random.Random(1)
    fibonacci = [0, 1]
    while len(fibonacci) < 22:
        fibonacci.append(sum(fibonacci[-2:]))
    for _ in range(50):
        a, b, n = chance.getrandbits(32), chance.getrandbits(32), chance.randrange(22)
        wrapped = (a + b + 2**31) % 2**32 - 2**31
        for name, arguments, expected in (("add", [a, b], wrapped), ("fib", [n], fibonacci[n])):
            result = call_function(wat(name), name, arguments)
            assert result.values == (expected,)
            assert result == call_function(wat(name), name, arguments)


def mutate(chance, original):
    data = bytearray(original)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at = chance.randrange(len(data))
        byte = chance.choice([data[at] ^ 1 << chance.randrange(8), chance.randrange(256)])
        data[at : at + 1] = chance.choices([[byte], [], [byte, data[at]]], [8, 1, 1])[0]
    return bytes(data)


def test_a_mutated_module_ends_in_a_result_or_a_typed_error():
    chance = random.Random(2)
    runs = {
        "fib": lambda module: call_function(module, "fib", [12], limits=TIGHT),
        "log": lambda module: call_function(module, "greet", limits=TIGHT, on_log=len),
        "greedy": lambda module: call_function(module, "divide", [1, 1], limits=TIGHT),
        "memory_bomb": lambda module: call_function(module, "bomb", limits=TIGHT),
        "cat": lambda module: run_program(module, [b"cat"], stdin=b"abc", limits=TIGHT),
        "open": lambda module: run_program(module, [b"open"], stdin=b".", limits=TIGHT),
    }
    endings = collections.Counter()
    for name, run in runs.items():
        for original in [bytes(wasmtime.wat2wasm(wat(name)))] * 250 + [wat(name)] * 50:
            try:
                run(mutate(chance, original))
                endings["result"] += 1
            except errors.WasmError as error:
                endings[error.kind] += 1
    # Or the mutations would be testing the parser alone.
    assert {"result", "invalid_module", "export", "disallowed_import", "trap"} <= set(endings)


def test_any_arguments_to_any_wasi_call_end_in_a_result_or_a_typed_error():
    chance = random.Random(3)
    numbers = [0, 0, 1, 1, 2, 3, 3, 4, 4, 8, 16, 64, 65535, 65536, 2**31 - 1, -(2**31), -1]
    types = {"i": "i32", "I": "i64"}
    calls = {name: letters for name, letters in _PARAMETERS.items() if name != "proc_exit"}
    endings = collections.Counter()
    for name, letters in list(calls.items()) * 12:
        arguments = " ".join(f"{types[each]}.const {chance.choice(numbers)}" for each in letters)
        module = f"""(module
            (import "wasi_snapshot_preview1" "path_open"
                (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "{name}"
                (func $call (param {" ".join(map(types.get, letters))}) (result i32)))
            (memory 1) (data (i32.const 0) "a\\00\\00\\00\\08\\00\\00\\00../a")
            (func (export "_start")
                (call $open (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 1)
                    (i64.const -1) (i64.const 0) (i32.const 0) (i32.const 100))
                {arguments} call $call drop drop))"""
        try:
            run_program(module.encode(), [b"x"], grants=[Grant(b"/", writable=True)], limits=TIGHT)
            endings["result"] += 1
        except errors.WasmError as error:
            endings[error.kind] += 1
    assert {"result", "trap"} <= set(endings)
    assert not {"invalid_module", "disallowed_import"} & set(endings)


@pytest.fixture(scope="module")
def native_steps(tmp_path_factory, build_c):
    program = tmp_path_factory.mktemp("native") / "steps"
    subprocess.run(["clang", FIXTURES / "steps.c", "-o", program], check=True)
    return program


def random_step(chance):
    def path():
        names = chance.choices("abc", k=chance.choice([1, 1, 1, 2, 2, 3]))
        return "/".join(names) + chance.choice(["/", *[""] * 6])

    seconds = dict.fromkeys(["write", "create", "append", "patch", "heldwrite"], "xyz")
    seconds |= dict.fromkeys(["mkdir", "rmdir", "unlink", "read", "readlink", "list", "size"], "")
    seconds |= {"hold": "", "heldread": "", "truncate": chance.randrange(9)}
    seconds |= {"rename": path(), "symlink": path(), "link": path()}
    seconds |= {"settime": chance.randrange(1, 999), "oldtime": "", "names": ""}
    name = chance.choice([*seconds, "rename", "rename", "mkdir", "unlink", "link"])
    # WASI and Linux give different errors for a link that is made at `file/`.
    first = path().rstrip("/") if name == "symlink" else path()
    return f"{name} {first} {seconds[name]}"


def apply_changes(folder, changes):
    for change in changes:
        path = folder / os.fsdecode(change.path)
        if change.linked_to:
            path.unlink(missing_ok=True)
            path.hardlink_to(folder / os.fsdecode(change.linked_to))
        elif change.kind == FILE:
            path.write_bytes(change.content)
        elif change.kind == FOLDER:
            path.mkdir(exist_ok=True)
        elif change.kind == LINK:
            path.unlink(missing_ok=True)
            path.symlink_to(os.fsdecode(change.content))
        elif path.is_dir() and not path.is_symlink():
            path.rmdir()
        else:
            path.unlink()
    for change in changes:
        if time := change.mtime_ns:
            os.utime(folder / os.fsdecode(change.path), ns=(time, time), follow_symlinks=False)


def test_the_file_system_answers_as_the_kernel_does(steps, native_steps, tmp_path):
    for seed in range(150):
        chance = random.Random(seed)
        plain, guest = tmp_path / f"plain{seed}", tmp_path / f"guest{seed}"
        (plain / "a/a").mkdir(parents=True)
        for name in ("b", "a/b", "a/a/c"):
            (plain / name).write_text(f"old {name}")
        (plain / "a/c").symlink_to("a")
        shutil.copytree(plain, guest, symlinks=True)
        script = [random_step(chance) for _ in range(50)]

        expected = subprocess.check_output([native_steps, *step_words(*script)], cwd=plain)
        with FolderSource(bytes(guest)) as source:
            printed, result = steps(*script, grants=[Grant(b"/", source, writable=True)])
        apply_changes(guest, result.changes[b"/"])

        for step, ours, theirs in zip(script, printed, expected.decode().splitlines(), strict=True):
            # Of two faults in one rename, kernels differ on which they report.
            has_two_faults = step.startswith("rename") and "/ " in step + " " and ours == "ENOTDIR"
            allowed = {ours, "ENOTEMPTY", "EINVAL"} if has_two_faults else {ours}
            assert theirs in allowed, (seed, step)
        assert tree_of(guest) == tree_of(plain), seed
        assert old_times(guest) == old_times(plain), seed
