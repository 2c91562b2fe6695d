import pytest

from snapcache.wasm import errors
from snapcache.wasm.calls import call_function
from snapcache.wasm.programs import run_program
from support.wasm import wat

ENOTSOCK = 57


def test_an_unknown_import_is_refused_before_any_code_runs():
    lines = []
    with pytest.raises(errors.DisallowedImportError) as caught:
        call_function(wat("secret"), "steal", on_log=lines.append)
    assert (caught.value.module, caught.value.name, lines) == ("env", "secret", [])


def test_log_is_refused_by_default():
    with pytest.raises(errors.DisallowedImportError, match=r"host::log.*--allow-log"):
        call_function(wat("log"), "greet")


def test_log_delivers_exactly_its_line_when_granted():
    lines = []
    call_function(wat("log"), "greet", on_log=lines.append)
    assert lines == ["hello from the guest"]


@pytest.mark.parametrize("span", [(65536, 1), (65535, 2), (-1, 2), (1, -1)])
def test_log_checks_its_bounds(span):
    lines = []
    with pytest.raises(errors.TrapError, match="out of bounds"):
        call_function(wat("log"), "log", span, on_log=lines.append)
    assert lines == []


def test_a_call_gets_no_wasi():
    with pytest.raises(errors.DisallowedImportError, match="not to --invoke"):
        call_function(wat("cat"), "_start")


@pytest.mark.parametrize(
    "wanted",
    [
        '"env" "memory" (memory 1)',
        '"host" "log" (global i32)',
        '"host" "log" (func (param v128))',
        '"wasi_snapshot_preview1" "fd_write" (func)',
        '"wasi_snapshot_preview1" "sock_open" (func (param i32 i32 i32) (result i32))',
        '"\\1b[2J" "\\n" (func)',
    ],
)
def test_a_program_gets_only_wasi(wanted):
    module = f'(module (import {wanted}) (func (export "_start")))'.encode()
    with pytest.raises(errors.DisallowedImportError) as caught:
        run_program(module, [b"program"], on_log=print)
    assert str(caught.value).isprintable()


def test_there_is_no_network():
    assert run_program(wat("socket"), [b"socket"]).exit_code == ENOTSOCK
