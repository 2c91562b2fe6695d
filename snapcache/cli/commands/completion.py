"""`snapcache completion`."""

from __future__ import annotations

import click
from click.shell_completion import (
    CompletionItem,
    ShellComplete,
    add_completion_class,
    get_completion_class,
)

_SHELLS = ("bash", "zsh", "fish")


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS))
@click.pass_context
def command(ctx: click.Context, /, shell: str) -> None:
    """Print a script that completes commands, options and files in your shell.

    \b
    Examples:
      eval "$(snapcache completion bash)"      in ~/.bashrc; likewise for zsh
      snapcache completion fish > ~/.config/fish/completions/snapcache.fish
    """
    print(
        _class_for(shell)(ctx.find_root().command, {}, "snapcache", "_SNAPCACHE_COMPLETE").source()
    )


def offer_files_too() -> None:
    """click's scripts turn a shell's own completion off, even where they have nothing to offer."""
    for shell in _SHELLS:
        add_completion_class(type(shell, (_OrFiles, _class_for(shell)), {}))


class _OrFiles(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        return super().get_completions(args, incomplete) or [CompletionItem(incomplete, "file")]


def _class_for(shell: str) -> type[ShellComplete]:
    found = get_completion_class(shell)
    assert found is not None
    return found
