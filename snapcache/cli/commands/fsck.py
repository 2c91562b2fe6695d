"""`snapcache fsck`."""

from __future__ import annotations

import click

from snapcache.cli.display import print_json, print_line, progress
from snapcache.cli.messages import say
from snapcache.flags import options
from snapcache.settings.context import Context
from snapcache.wording import counted

_EXIT_DAMAGED = 1
_MOST_BLOBS_SHOWN = 20


@click.command("fsck")
@click.option("--repair", "repairs", is_flag=True, help="Repair or remove what is damaged.")
@options.json_option
@click.pass_obj
def command(context: Context, /, repairs: bool, as_json: bool) -> int:
    """Check every hash, ref and unpacked layer.

    A repair drops damaged records and layers, which cost only a re-run. It never removes a named
    snapshot or fork. The exit code is 1 if damage remains.

    \b
    Examples:
      snapcache fsck
      snapcache fsck --repair
    """
    from snapcache.upkeep.inspection import DATA, inspect
    from snapcache.upkeep.repairing import repair

    with progress("checking") as advance:
        found = left = inspect(context.places, advance)
        notes = []
        if repairs and found.problems:
            notes = repair(context.places, found, advance)
            left = inspect(context.places, advance)
    for note in notes:
        say(note)
    remaining = set(left.problems)
    problems = list(dict.fromkeys(found.problems + left.problems))
    if as_json:
        print_json(
            {
                "ok": not remaining,
                "checked": {"blobs": left.blobs, "refs": left.refs, "layers": left.layers},
                "problems": [{**p._asdict(), "repaired": p not in remaining} for p in problems],
                "damaged_snapshots": sorted({p.name for p in remaining if p.kind == "snapshot"}),
            }
        )
        return _EXIT_DAMAGED if remaining else 0
    blobs = [problem for problem in problems if problem.kind == "blob"]
    for problem in blobs[:_MOST_BLOBS_SHOWN] + [p for p in problems if p.kind != "blob"]:
        name = problem.name[:12] if problem.kind in ("blob", "layer") else problem.name
        state = "" if problem in remaining else " (repaired)"
        print_line(f"{problem.kind} {name}: {problem.detail}{state}")
    checked = f"{counted(left.blobs, 'blob')}, {counted(left.refs, 'ref')}"
    verdict = counted(len(remaining), "problem") if remaining else "no damage"
    print_line(f"checked {checked} and {counted(left.layers, 'layer')}: {verdict}")
    if remaining and not repairs:
        say("run `snapcache fsck --repair`")
    elif any(problem.store == DATA for problem in remaining):
        say("to mend a snapshot, save or import the same files again; or else remove it")
    return _EXIT_DAMAGED if remaining else 0
