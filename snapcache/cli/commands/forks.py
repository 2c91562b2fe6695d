"""`snapcache forks`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click

from snapcache.cli.commands.snapshot import show_edits, show_saved
from snapcache.cli.display import local_time, print_json, print_line, print_table, progress
from snapcache.cli.messages import say, warn
from snapcache.flags import options
from snapcache.forks.edits import Edit
from snapcache.forks.git.report import GitChange
from snapcache.forks.named.fork import NamedFork
from snapcache.forks.named.home import list_forks
from snapcache.paths import some_of, some_paths, within_any
from snapcache.settings.context import Context
from snapcache.settings.sources import Settings
from snapcache.wording import counted


@click.group("forks")
def command() -> None:
    """Manage the forks created by `fork --name`.

    \b
    Examples:
      snapcache forks diff try
      snapcache forks apply try          bring its changes to the workspace
      snapcache forks commit try base    save all that it shows as a snapshot
    """


@command.command("list")
@options.json_option
@click.pass_obj
def list_(context: Context, /, as_json: bool) -> None:
    """List the named forks of every workspace."""
    forks = list_forks(context.places)
    if as_json:
        print_json(forks)
        return
    rows = (
        (
            fork["name"],
            local_time(fork["used"]) if fork["used"] else "damaged",
            fork["backend"] or "",
            fork["workspace"] or "",
            "; ".join(filter(None, (fork["snapshot"], *map(os.fsdecode, fork["setup"] or ())))),
        )
        for fork in forks
    )
    print_table(("name", "used", "backend", "workspace", "made from"), rows)


@command.command("diff")
@click.argument("name")
@options.json_option
@click.pass_obj
def diff(context: Context, /, name: str, as_json: bool) -> None:
    """List a fork's changed files, commits, refs and stashes."""
    with NamedFork(context.places, name) as fork:
        edits, in_git = fork.changes_with_git()
    _show_changes(edits, in_git, as_json=as_json)


@command.command("apply")
@click.argument("name")
@options.quiet_option
@options.json_option
@click.pass_obj
def apply(context: Context, /, name: str, as_json: bool, **flags: Any) -> None:
    """Apply a fork's changes to the workspace. On a conflict, both versions are kept."""
    quiet = Settings(context, flags)["quiet"]
    with NamedFork(context.places, name) as fork:
        fork.settle_cut_write(warn)
        fate = "were left out" if fork.is_unwritten else "stay in the fork"
        edits, in_git = fork.changes_with_git()
        try:
            skipped = fork.apply(warn)
        finally:
            for note in fork.git.notes:
                warn(note)
    applied = [edit for edit in edits if not within_any(edit[1], skipped)]
    if skipped and not quiet:
        say(f"warning: changes in {some_paths(skipped)} {fate}, as its setup made that")
    if as_json:
        _show_changes(applied, in_git, as_json=True)
    elif not quiet:
        told = [one.summary() for one in in_git if one.kind not in ("staged", "config", "git file")]
        in_words = f"; {some_of(told)}" if told else ""
        say(f"applied {name}, {counted(len(applied), 'path')} changed{in_words}")


@command.command("commit")
@click.argument("name")
@click.argument("snapshot", required=False)
@options.quiet_option
@options.json_option
@click.pass_obj
def commit(
    context: Context, /, name: str, snapshot: str | None, as_json: bool, **flags: Any
) -> None:
    """Save a fork's files as a snapshot, by default of the same name."""
    quiet = Settings(context, flags)["quiet"]
    with (
        NamedFork(context.places, name) as fork,
        progress(f"saving {name}", quiet=quiet) as advance,
    ):
        saved = fork.commit(name if snapshot is None else snapshot, advance, warn)
    show_saved(saved, as_json=as_json, quiet=quiet)


@command.command("rm")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@options.json_option
@click.pass_obj
def remove(context: Context, /, names: tuple[str, ...], as_json: bool) -> None:
    """Remove forks, with all their changes."""
    for name in dict.fromkeys(names):
        with NamedFork(context.places, name) as fork:
            fork.remove()
    if as_json:
        print_json({"removed": names})


def _show_changes(edits: Sequence[Edit], in_git: Sequence[GitChange], *, as_json: bool) -> None:
    if as_json:
        files = [{"change": how, "path": path} for how, path in edits]
        print_json([*files, *(change.as_json() for change in in_git)])
        return
    show_edits(edits, as_json=False)
    for change in in_git:
        for line in change.lines():
            print_line(line)
