import math
import pickle

import pytest
import wasmtime

from snapcache.errors import UsageError
from snapcache.wasm import errors
from snapcache.wasm.calls import call_function
from snapcache.wasm.limits import Limits
from snapcache.wasm.programs import run_program
from support.wasm import wat


def test_add():
    assert call_function(wat("add"), "add", [2, 40]).values == (42,)


def test_fib_takes_the_same_fuel_in_three_fresh_guests():
    first, second, third = (call_function(wat("fib"), "fib", [20]) for _ in range(3))
    assert first.values == (6765,)
    assert first == second == third
    assert first.fuel_used > call_function(wat("fib"), "fib", [19]).fuel_used > 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: bytes(wasmtime.wat2wasm(text)),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_module_works_however_it_was_saved(save):
    assert call_function(save(wat("add").decode()), "add", [2, 40]).values == (42,)


def test_arguments_are_read_by_the_signature():
    result = call_function(wat("numbers"), "echo", ["0xffffffff", "-007", "1.5", "-inf"])
    assert result.values == (-1, -7, 1.5, -math.inf)


def test_a_library_is_initialized_first():
    module = b"""(module (global $n (mut i32) (i32.const 0))
        (func (export "_initialize") (global.set $n (i32.const 7)))
        (func (export "get") (result i32) (global.get $n)))"""
    assert call_function(module, "get").values == (7,)


def test_laying_out_data_costs_no_fuel():
    module = '(module (memory 1) (data (i32.const 0) "{}") (func (export "f")))'
    small, big = (call_function(module.format("x" * n).encode(), "f") for n in (1, 5000))
    assert small.fuel_used == big.fuel_used


def test_nans_and_relaxed_simd_are_the_same_on_every_processor():
    assert call_function(wat("numbers"), "nan_bits", [0]).values == (0x7FC00000,)
    assert call_function(wat("numbers"), "relaxed_truncate", [1e30]).values == (2**31 - 1,)


def test_a_missing_export_names_those_there_are():
    with pytest.raises(errors.ExportError, match="'sub' is missing; the module exports add"):
        call_function(wat("add"), "sub", [1, 2])
    with pytest.raises(errors.ExportError, match="--invoke"):
        run_program(wat("add"), [b"add"])


@pytest.mark.parametrize(
    "arguments", [[], [1], [1, 2, 3], [1, "x"], [1, 1.5], [1, 2**32], [1, -(2**31) - 1], [1, ""]]
)
def test_wrong_arguments(arguments):
    with pytest.raises(errors.ExportError, match=r"\(i32, i32\) -> \(i32\)"):
        call_function(wat("add"), "add", arguments)


@pytest.mark.parametrize("name", ["vector", "reference"])
def test_a_type_that_would_abort_wasmtime_is_an_error(name):
    with pytest.raises(errors.ExportError, match="only numbers"):
        call_function(wat("numbers"), name, [0])


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (b"", "neither"),
        (b"\x7fELF\xff\xfe", "neither"),
        (b"<html>", "neither"),
        (b"\0asm", "header"),
        (b"\0asm\x01\0\0\0\x01\x7f", "cut short"),
        (b"\0asm\x01\0\0\0" + b"\0\x01\0" * 20_000, "sections"),
        (b"\0asm\x0d\0\x01\0", "component"),
        (b"(module\n  (func (nonsense)))", "line 2"),
        (b"(module " + b"(" * 100_000, "line 1"),
        (b'(module (func (export "f") (result i32)))', "type mismatch"),
        (b'(module (type (struct)) (func (export "f")))', "garbage-collected"),
        (b'(module (memory 1 1 shared) (func (export "f")))', "threads"),
        (b'(module (memory 1) (memory 1) (func (export "f")))', "multiple memories"),
        (b'(module (memory i64 1) (func (export "f")))', "memory64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_wasm(module, cause):
    with pytest.raises(errors.InvalidModuleError, match=cause):
        call_function(module, "f")


@pytest.mark.parametrize("limit", [{"fuel": 0}, {"timeout": math.nan}, {"memory": -1}])
def test_senseless_limits(limit):
    with pytest.raises(UsageError):
        Limits(**limit)


def test_an_error_can_cross_to_another_process():
    error = errors.DisallowedImportError("env", "secret", "no")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.name) == (type(error), str(error), "secret")
