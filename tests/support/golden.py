"""Plays the steps of a golden case. CONTRIBUTING.md says how to write one."""

import shlex
from collections import Counter


def play(twin, steps):
    """Asserts the one law at each run. Returns counts of what happened."""
    script, flags, counts = "", (), Counter()
    for line in steps.strip().splitlines():
        word, _, rest = line.strip().partition(" ")
        verb, _, detail = word.partition(":")
        if verb == "do":
            twin.do(rest)
        elif verb == "cd":
            twin.folder = rest
        elif verb == "env":
            name, is_set, value = rest.partition("=")
            twin.env[name] = value.replace("$PATH", twin.world.env["PATH"]) if is_set else None
        elif verb == "flags":
            flags = shlex.split(rest)
        elif verb == "kill":
            script = rest or script
            counts["kills"] += twin.kill(detail, script, *flags)
        else:
            script = rest or script
            result = twin.run(script, *flags)
            assert verb in ("run", result.outcome), f"{line}: {result.outcome}, {result.reason}"
            assert detail in ("", result.report["reason_code"]), f"{line}: {result.reason}"
            is_hit, replayed = result.outcome == "hit", result.report["subtasks"]["hit"]
            counts.update(runs=1, hits=int(is_hit), replayed=replayed)
            if twin.folder != "work":
                counts["elsewhere"] += is_hit + replayed
    return counts
