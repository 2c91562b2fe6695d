"""`snapcache completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, /, shell: str) -> None:
    """Print a script that completes commands and options in your shell.

    \b
    Examples:
      eval "$(snapcache completion bash)"      in ~/.bashrc; likewise for zsh
      snapcache completion fish > ~/.config/fish/completions/snapcache.fish
    """
    completion = get_completion_class(shell)
    assert completion is not None
    print(completion(ctx.find_root().command, {}, "snapcache", "_SNAPCACHE_COMPLETE").source())
