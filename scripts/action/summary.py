"""Writes a job's summary and outputs. It takes `snapcache log --json`, and when the job began."""

import html
import json
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Any

from snapcache.wording import counted, duration, printable

# GitHub refuses a summary of more than 1 MiB.
MOST_ROWS, LONGEST_CELL = 200, 300


def summary(runs: list[dict[str, Any]], hits: int, saved: float) -> Iterator[str]:
    gain = f"{duration(abs(saved))} {'saved' if saved >= 0 else 'lost'}"
    yield f"### snapcache: {counted(hits, 'hit')} in {counted(len(runs), 'run')}, {gain}\n"
    if not runs:
        return
    # Markdown is not read within HTML that has no blank line, so a command stays text.
    yield "<table>"
    yield row("th", "command", "outcome", "took", "saved", "reason")
    for run in runs[:MOST_ROWS]:
        took, spared = duration(run["seconds"]), run["saved_seconds"]
        cells = (run["outcome"], took, duration(spared) if spared > 0 else "", run["reason"] or "")
        yield row("td", shlex.join(run["command"]), *cells)
    yield "</table>\n"
    if len(runs) > MOST_ROWS:
        yield f"The table leaves out the last {counted(len(runs) - MOST_ROWS, 'run')}.\n"


def row(tag: str, *cells: str) -> str:
    texts = (html.escape(printable(cell)[:LONGEST_CELL]) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"


def main() -> None:
    # A lasting runner's journal also holds earlier jobs, and those that run beside this one.
    began, workspace = float(sys.argv[1]), os.path.realpath(os.environ["GITHUB_WORKSPACE"])
    runs = [
        run
        for run in reversed(json.load(sys.stdin))
        if run["time"] >= began and (run["workspace"] + "/").startswith(workspace + "/")
    ]
    hits = sum(run["outcome"] == "hit" for run in runs)
    saved = sum(run["saved_seconds"] for run in runs)
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
        print(*summary(runs, hits, saved), sep="\n", file=file)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        print(f"hits={hits}\nran={len(runs) - hits}\nsaved-seconds={saved:.1f}", file=file)


if __name__ == "__main__":
    main()
