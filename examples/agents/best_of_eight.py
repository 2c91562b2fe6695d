"""Tries eight fixes of `project/rule.py` at once, each against its own server on port 8000.

The one that passes is written to the project.
"""

import asyncio
from http.client import HTTPConnection
from pathlib import Path

import snapcache

PROJECT = Path(__file__).with_name("project")
SETUP = "python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt"
FIXES = [
    "max(prices)",
    "min(prices)",
    "len(prices)",
    "prices[-1]",
    "sum(set(prices))",
    "sum(prices)",
    "sum(prices[:2])",
    "prices[0] * len(prices)",
]


def ask(port):
    """From the host, as a browser would."""
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/tea/cake")
    with connection.getresponse() as response:
        return response.read().decode()


async def attempt(box, fix):
    """Returns whether the fix passes. If not, it is rolled back under the running server."""
    server = await box.spawn([".venv/bin/python", "-B", "server.py"])
    await anext(server.stdout)
    mark = await box.checkpoint()
    await box.fs.write("rule.py", f"def total(prices):\n    return {fix}\n")
    passes = (await box.exec([".venv/bin/python", "-B", "check.py"])).exit_code == 0
    if not passes:
        await box.restore(mark)
    answer = await asyncio.to_thread(ask, await box.expose(8000))
    print(f"{fix}: {'passes' if passes else 'rolled back'}, and the server now says {answer}")
    return passes


async def main():
    opening = snapcache.open_async_sandbox(PROJECT, setup=SETUP, frozen=True, network="private")
    async with opening as installed:
        boxes = await asyncio.gather(*(installed.fork() for _ in FIXES))
        try:
            verdicts = await asyncio.gather(*map(attempt, boxes, FIXES))
            winner = boxes[verdicts.index(True)]
            print((await winner.diff()).decode(), end="")
            await winner.apply()
        finally:
            await asyncio.gather(*(box.close() for box in boxes))


asyncio.run(main())
