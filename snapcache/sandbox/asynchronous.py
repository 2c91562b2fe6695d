"""The API for asyncio. Each call is the plain one, made in a thread of its own."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from itertools import islice
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from snapcache.sandbox.files import Files
from snapcache.sandbox.handle import Sandbox, attach_sandbox, open_sandbox
from snapcache.sandbox.process import Input, Process, check_wait, still_running
from snapcache.sandbox.providers.paths import StrPath
from snapcache.sandbox.streams import Output
from snapcache.sandbox.threads import in_thread

P = ParamSpec("P")
T = TypeVar("T")
Plain = TypeVar("Plain")
Face = TypeVar("Face", "AsyncSandbox", "AsyncProcess")

_LINES_AT_ONCE = 1000


def _event_of(future: Future[Any]) -> asyncio.Event:
    """Unlike with `wrap_future`, a cancelled wait for it leaves the future alone."""
    done = asyncio.Event()
    wake = _waker(done)
    future.add_done_callback(lambda _: wake())
    return done


async def _ended(future: Future[Any]) -> None:
    await _event_of(future).wait()


def _waker(event: asyncio.Event) -> Callable[[], None]:
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(event.set)

    return wake


async def _call(
    work: Callable[[], T],
    stop: Callable[[], object] = lambda: None,
    undo: Callable[[T], object] = lambda result: None,
) -> T:
    """When cancelled, it waits for the work to end, so that nothing changes after that."""
    future = in_thread(work)
    try:
        await _ended(future)
    except asyncio.CancelledError:
        stop()
        await _ended(in_thread(lambda: undo(future.result())))
        raise
    return future.result()


def _awaited(
    method: Callable[Concatenate[Plain, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _call(partial(method, self._plain, *args, **kwargs))

    return call


def _stopped_with_task(
    method: Callable[Concatenate[Plain, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        kwargs["cancel"] = cancel = _Either(cast(Any, kwargs.get("cancel")))
        return await _call(partial(method, self._plain, *args, **kwargs), stop=cancel.set)

    return call


class _Either(threading.Event):
    def __init__(self, other: threading.Event | None) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or bool(self._other and self._other.is_set())


class _Opening(Coroutine[Any, Any, Face], Generic[Face]):
    """To await, or to enter with `async with`. If that is cancelled, nothing stays open."""

    def __init__(self, make: Callable[[], Face]) -> None:
        self._making: Coroutine[Any, Any, Face] = _call(
            make, undo=lambda made: made._plain.__exit__()
        )

    def __await__(self) -> Generator[Any, None, Face]:
        return self._making.__await__()

    def send(self, value: Any) -> Any:
        return self._making.send(value)

    def throw(self, *error: Any) -> Any:
        return self._making.throw(*error)

    def close(self) -> None:
        self._making.close()

    async def __aenter__(self) -> Face:
        self._made: Face = await self
        return self._made

    async def __aexit__(self, *_: object) -> None:
        await self._made.__aexit__()


def _opening(
    function: Callable[P, Plain], face: Callable[[Plain], Face]
) -> Callable[P, _Opening[Face]]:
    @wraps(function, assigned=("__doc__",))
    def call(*args: P.args, **kwargs: P.kwargs) -> _Opening[Face]:
        return _Opening(lambda: face(function(*args, **kwargs)))

    return call


def _opening_method(
    method: Callable[Concatenate[Sandbox, P], Plain], face: Callable[[Plain], Face]
) -> Callable[Concatenate[Any, P], _Opening[Face]]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> _Opening[Face]:
        return _Opening(lambda: face(method(self._plain, *args, **kwargs)))

    return call


class AsyncFiles:
    def __init__(self, plain: Files) -> None:
        self._plain = plain

    read = _awaited(Files.read)
    read_text = _awaited(Files.read_text)
    write = _awaited(Files.write)
    stat = _awaited(Files.stat)
    lstat = _awaited(Files.lstat)
    exists = _awaited(Files.exists)
    readdir = _awaited(Files.readdir)
    mkdir = _awaited(Files.mkdir)
    rm = _awaited(Files.rm)
    rename = _awaited(Files.rename)
    symlink = _awaited(Files.symlink)
    readlink = _awaited(Files.readlink)
    chmod = _awaited(Files.chmod)

    async def lines(self, path: StrPath) -> AsyncIterator[str]:
        lines = await _call(partial(self._plain.lines, path))
        while some := await _call(lambda: list(islice(lines, _LINES_AT_ONCE))):
            for line in some:
                yield line


class AsyncInput:
    def __init__(self, plain: Input) -> None:
        self._plain = plain

    async def write(self, data: bytes | str) -> int:
        """After a cancellation the rest is still written: the command may never read it."""
        await _ended(writing := in_thread(partial(self._plain.write, data)))
        return writing.result()

    flush = _awaited(Input.flush)
    close = _awaited(Input.close)


class AsyncOutput:
    """A cancelled step of the iteration loses no chunk."""

    def __init__(self, plain: Output) -> None:
        self._plain = plain

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        arrived = asyncio.Event()
        self._plain._wakers.add(wake := _waker(arrived))
        try:
            await asyncio.sleep(0)  # or a command that writes fast would starve other tasks
            while (chunk := self._plain._take()) is None:
                await arrived.wait()
                arrived.clear()
        finally:
            self._plain._wakers.discard(wake)
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self])


class AsyncProcess:
    def __init__(self, plain: Process) -> None:
        self._plain = plain
        self._exit: asyncio.Event | None = None
        self.stdin = AsyncInput(plain.stdin)
        self.stdout, self.stderr = AsyncOutput(plain.stdout), AsyncOutput(plain.stderr)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()

    def poll(self) -> int | None:
        return self._plain.poll()

    async def wait(self, timeout: float | None = None) -> int:
        check_wait(timeout)
        self._exit = self._exit or _event_of(self._plain._status)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._exit.wait()
        if self.poll() is None:
            raise still_running(timeout)
        return self._plain.wait()

    send_signal = _awaited(Process.send_signal)
    kill = _awaited(Process.kill)
    resize = _awaited(Process.resize)


class AsyncSandbox:
    """Get one from `open_async_sandbox` or `attach_async_sandbox`."""

    def __init__(self, plain: Sandbox) -> None:
        self._plain = plain
        self.name, self.backend = plain.name, plain.backend
        self.traits, self.root = plain.traits, plain.root
        self.fs = AsyncFiles(plain.fs)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    exec = _stopped_with_task(Sandbox.exec)
    spawn = _opening_method(Sandbox.spawn, AsyncProcess)
    expose = _awaited(Sandbox.expose)
    changes = _awaited(Sandbox.changes)
    diff = _awaited(Sandbox.diff)
    apply = _awaited(Sandbox.apply)
    checkpoint = _awaited(Sandbox.checkpoint)
    restore = _awaited(Sandbox.restore)
    snapshot = _awaited(Sandbox.snapshot)
    close = _awaited(Sandbox.close)

    def fork(self, name: str | None = None) -> _Opening[AsyncSandbox]:
        return _Opening(lambda: AsyncSandbox(self._plain.fork(name)))


open_async_sandbox = _opening(open_sandbox, AsyncSandbox)
attach_async_sandbox = _opening(attach_sandbox, AsyncSandbox)
