"""Scripts to be subtasks, and a twin that tells how many of them were replayed."""

import shlex

from support.twin import Twin

# Scripts of these names are replayed however quick they are, which keeps the tests short.
DECLARED = ("step", "other", "outer")
SETTINGS = f"always-subtasks = {list(DECLARED)}\n"
# Computes until it has used so many hundredths of a second.
SPIN = """
while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/$$/stat && [ $((u + s)) -lt {} ]; do
    n=0; while [ $n -lt 10000 ]; do n=$((n + 1)); done
done
"""
HEAVY, QUICK = SPIN.format(60), SPIN.format(8)


def script(name, text, interpreter="/bin/sh"):
    """A shell line that writes it."""
    content = shlex.quote(f"#!{interpreter}\n{text}")
    return f"printf '%s\\n' {content} >{name}; chmod +x {name}"


class Build(Twin):
    """Each `again` misses as a whole, so that only subtasks can be replayed."""

    def __init__(self, world, flags=(), settings=SETTINGS, **scripts):
        super().__init__(world, flags)
        self._runs = 0
        lines = [script(name, text) for name, text in scripts.items()]
        self.do("; ".join([f"printf %s {shlex.quote(settings)} >snapcache.toml", *lines]))

    def again(self, line, edit=":", *flags):
        self._runs += 1
        self.do(f"{edit}; echo {self._runs} >turn")
        self.last = self.run(f"cat turn; {line}", *flags)
        return self.last.report["subtasks"]["hit"]

    def reasons(self):
        """Those of the last run's subtasks that ran."""
        with self._playing("cached") as options:
            subtasks = self.world.json("why", **options)["last_run"].get("subtasks", [])
        return [subtask["reason"] for subtask in subtasks if subtask["outcome"] != "hit"]
