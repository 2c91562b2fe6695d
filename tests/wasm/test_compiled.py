import os
import threading

import pytest

from snapcache.wasm import errors
from snapcache.wasm.calls import call_function
from snapcache.wasm.host import Host


def answering(number, padding=""):
    """Big enough to be compiled by a child process, which reports progress."""
    body = "nop " * 10_000 + padding
    return f'(module (func (export "f") (result i32) {body} i32.const {number}))'.encode()


def compiles(folder, number=42):
    progress = []
    host = Host(compiled=bytes(folder), on_compile=progress.append)
    assert call_function(answering(number), "f", host=host).values == (number,)
    assert progress in ([], [True] * (len(progress) - 1) + [False])
    return bool(progress)


def test_code_is_compiled_once_and_touched_on_use(tmp_path):
    assert compiles(tmp_path)
    (file,) = tmp_path.iterdir()
    os.utime(file, (0, 0))
    assert not compiles(tmp_path)
    assert file.stat().st_mtime > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:5000]),
        lambda file: file.write_bytes(file.read_bytes().replace(b"\x2a", b"\x2b")),
        lambda file: file.chmod(0o666),
    ],
    ids=["empty", "cut", "flipped", "writable by others"],
)
def test_doubtful_code_is_compiled_again(tmp_path, damage):
    compiles(tmp_path)
    damage(*tmp_path.iterdir())
    assert compiles(tmp_path)
    assert not compiles(tmp_path)


def test_code_under_another_name_is_not_run(tmp_path):
    compiles(tmp_path / "one", 1)
    compiles(tmp_path / "two", 2)
    (one,), (two,) = (tmp_path / "one").iterdir(), (tmp_path / "two").iterdir()
    one.replace(two)
    assert compiles(tmp_path / "two", 2)


def test_a_cache_that_cannot_be_written_breaks_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file/compiled")


def test_the_child_reports_an_invalid_module():
    with pytest.raises(errors.InvalidModuleError, match="type mismatch"):
        call_function(answering(1, "i32.add"), "f")


def test_compiling_can_be_cancelled(tmp_path):
    cancel = threading.Event()
    host = Host(bytes(tmp_path), cancel, on_compile=lambda _: cancel.set())
    slow = answering(1, "(loop (br_if 0 (i32.const 0)))" * 50_000)
    with pytest.raises(errors.CancelledError):
        call_function(slow, "f", host=host)
    assert list(tmp_path.iterdir()) == []
