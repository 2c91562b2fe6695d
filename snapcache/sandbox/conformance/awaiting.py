"""The API for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from snapcache.sandbox.asynchronous import AsyncSandbox
from snapcache.sandbox.conformance.trial import HEARTBEAT, Trial, native, raises, same
from snapcache.sandbox.threads import in_thread


def check_files_and_programs(trial: Trial) -> None:
    async def use(box: AsyncSandbox) -> None:
        mark = await box.checkpoint()
        await box.fs.write("top.txt", "one\ntwo")
        same([line async for line in box.fs.lines("top.txt")], ["one", "two"])
        async with box.spawn(["probe.wat", "read", "top.txt"]) as process:
            same((await process.stdout.read(), await process.wait()), (b"one\ntwo", 0))
        await box.restore(mark)
        same((await box.exec(["probe.wat", "read", "top.txt"])).stdout, b"top\n")

    _run(trial, use)


@native
def check_cancelling_a_task_stops_its_command(trial: Trial) -> None:
    async def use(box: AsyncSandbox) -> None:
        task = asyncio.ensure_future(box.exec(HEARTBEAT))
        while not task.done() and not await box.fs.exists("beats"):
            await asyncio.sleep(0.01)
        task.cancel()
        with raises(asyncio.CancelledError):
            await task

    _run(trial, use)
    same(trial.is_beating(), not trial.box.traits.cancels)


def _run(trial: Trial, use: Callable[[AsyncSandbox], Awaitable[None]]) -> None:
    async def main() -> None:
        await use(AsyncSandbox(trial.box))

    # The suite's caller may be within a loop of its own.
    in_thread(lambda: asyncio.run(main())).result()
