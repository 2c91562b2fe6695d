import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from snapcache.wasm import errors
from snapcache.wasm.calls import call_function
from snapcache.wasm.grants import Grant
from snapcache.wasm.host import Host
from snapcache.wasm.limits import MAX_OUTPUT_ENTRIES, MAX_TABLE_ELEMENTS, Limits
from snapcache.wasm.programs import run_program
from support.wasm import wat

MIB = 1 << 20
PAGE = 1 << 16
TIMEOUT_ALONE = Limits(fuel=None, timeout=0.1)
OUT = [Grant(b"/out", writable=True)]


def test_fuel_alone_stops_a_loop():
    with pytest.raises(errors.FuelExhaustedError) as caught:
        call_function(wat("spin"), "spin", limits=Limits(fuel=1_000_000, timeout=300))
    assert caught.value.budget == caught.value.fuel_used == 1_000_000


def test_the_fuel_budget_is_exact(steps):
    for run in (
        lambda limits: call_function(wat("add"), "add", [1, 2], limits=limits),
        lambda limits: steps("exit 3", limits=limits)[1],
    ):
        needed = run(None).fuel_used
        assert run(Limits(fuel=needed)).fuel_used == needed
        with pytest.raises(errors.FuelExhaustedError):
            run(Limits(fuel=needed - 1))


def test_the_timeout_alone_stops_a_loop():
    threads = set(threading.enumerate())
    with pytest.raises(errors.WasmTimeoutError) as caught:
        call_function(wat("spin"), "spin", limits=TIMEOUT_ALONE)
    assert (caught.value.seconds, caught.value.exit_code) == (0.1, 124)
    assert set(threading.enumerate()) <= threads


def test_both_stop_a_loop_in_the_start_function():
    with pytest.raises(errors.WasmTimeoutError):
        call_function(wat("spin_at_start"), "nothing", limits=TIMEOUT_ALONE)
    with pytest.raises(errors.FuelExhaustedError):
        call_function(wat("spin_at_start"), "nothing", limits=Limits(fuel=1000))


def test_the_timeout_stops_a_sleep():
    with pytest.raises(errors.WasmTimeoutError):
        run_program(wat("sleep"), [b"sleep"], limits=TIMEOUT_ALONE)


def test_the_timeout_stops_a_blocked_read_and_leaves_no_reader():
    reader, writer = os.pipe()
    with pytest.raises(errors.WasmTimeoutError):
        run_program(wat("cat"), [b"cat"], stdin=reader, limits=TIMEOUT_ALONE)
    os.write(writer, b"later")
    os.close(writer)
    assert os.read(reader, 10) == b"later"
    os.close(reader)


def test_the_timeout_frees_a_caller_whose_sink_is_blocked():
    release = threading.Event()
    with pytest.raises(errors.WasmTimeoutError):
        run_program(
            wat("cat"), [b"cat"], stdin=b"x", stdout=lambda _: release.wait(), limits=TIMEOUT_ALONE
        )
    release.set()


def test_one_timeout_stops_no_other_guest_and_cancelling_does():
    host = Host(cancel=threading.Event())
    endless = Limits(fuel=None, timeout=None)
    with ThreadPoolExecutor() as pool:
        other = pool.submit(call_function, wat("spin"), "spin", limits=endless, host=host)
        try:
            for _ in range(3):
                with pytest.raises(errors.WasmTimeoutError):
                    call_function(wat("spin"), "spin", limits=TIMEOUT_ALONE)
            assert not other.done()
        finally:
            host.cancel.set()
        assert isinstance(other.exception(), errors.CancelledError)


def test_a_failing_callback_is_raised_to_its_own_caller():
    def fail_with(number):
        def on_log(_):
            raise KeyError(number)

        with pytest.raises(KeyError) as caught:
            call_function(wat("log"), "greet", on_log=on_log)
        return caught.value.args[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fail_with, range(40))) == list(range(40))


def test_a_memory_bomb():
    with pytest.raises(errors.MemoryLimitExceededError) as caught:
        call_function(wat("memory_bomb"), "bomb", limits=Limits(memory=4 * MIB))
    assert caught.value.limit == caught.value.peak_memory == 4 * MIB


def test_the_memory_limit_is_exact():
    limits = Limits(memory=4 * PAGE)
    assert call_function(wat("memory_bomb"), "grow", [3], limits=limits).peak_memory == 4 * PAGE
    with pytest.raises(errors.MemoryLimitExceededError):
        call_function(wat("memory_bomb"), "grow", [4], limits=limits)
    with pytest.raises(errors.MemoryLimitExceededError):
        call_function(b'(module (memory 5) (func (export "f")))', "f", limits=limits)


def test_the_heap_of_exceptions_counts_as_memory():
    with pytest.raises(errors.MemoryLimitExceededError):
        call_function(wat("greedy"), "throw", limits=Limits(memory=0))


@pytest.mark.parametrize(
    ("name", "address"), [("load", PAGE - 3), ("load", -4), ("load_far", 16), ("load_far", -4)]
)
def test_an_access_out_of_bounds_traps(name, address):
    with pytest.raises(errors.TrapError, match="out of bounds"):
        call_function(wat("memory_bomb"), name, [address])


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [("recurse", [], "stack"), ("throw", [], "exception"), ("divide", [1, 0], "divide by zero")],
)
def test_traps(name, arguments, cause):
    with pytest.raises(errors.TrapError, match=cause):
        call_function(wat("greedy"), name, arguments)


def test_tables_are_bounded():
    assert call_function(wat("greedy"), "grow_table", [10]).values == (1,)
    assert call_function(wat("greedy"), "grow_table", [MAX_TABLE_ELEMENTS]).values == (-1,)
    with pytest.raises(errors.TrapError, match="table"):
        call_function(b'(module (table 2000000 funcref) (func (export "f")))', "f")


def test_the_log_is_bounded():
    limits, lines = Limits(log=100), []
    with pytest.raises(errors.OutputLimitExceededError, match="--max-log"):
        call_function(wat("log"), "flood", on_log=lines.append, limits=limits)
    assert len(lines) == 100
    with pytest.raises(errors.OutputLimitExceededError, match="--max-log"):
        run_program(wat("cat"), [b"cat"], stdin=bytes(101), limits=limits)


def test_files_are_bounded_holes_and_all(steps):
    with pytest.raises(errors.OutputLimitExceededError, match="--max-output"):
        steps("write out/a x", f"truncate out/a {1 << 60}", grants=OUT)
    with pytest.raises(errors.OutputLimitExceededError, match="100,000 files"):
        steps(f"many out {MAX_OUTPUT_ENTRIES + 1}", grants=OUT)


def test_open_files_and_their_listings_are_bounded(steps):
    assert steps("hoard out 1000", "hoard out 100", grants=OUT)[0] == ["", "EMFILE"]
    assert steps("many out 2000", "hoard out 600", grants=OUT)[0] == ["", "ENOMEM"]


def test_a_removed_file_counts_until_it_is_closed(steps):
    options = {"grants": OUT, "limits": Limits(output=10)}
    printed, _ = steps("write out/a 12345678", "unlink out/a", "write out/b 12345678", **options)
    assert printed == ["", "", ""]
    with pytest.raises(errors.OutputLimitExceededError):
        steps("write out/a 12345678", "hold out/a", "unlink out/a", "write out/b 123", **options)
