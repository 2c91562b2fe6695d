"""Prints docs/reference.md from the commands, settings and reasons themselves."""

import click

from snapcache.cli.main import group
from snapcache.reasons import Reason
from snapcache.settings.quantities import format_size, parse_duration, parse_size
from snapcache.settings.schema import SETTINGS, variable_for


def commands(command, parent=None, name="snapcache"):
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"### {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, inner), context, inner)


def default_of(setting):
    if setting.default in (None, ()):
        return ""
    if setting.parse is parse_size:
        return format_size(setting.default)
    if setting.parse is parse_duration:
        days, rest = divmod(setting.default, 86400)
        return f"{setting.default:g}s" if rest else f"{days:g}d"
    return str(setting.default).lower()


def page():
    yield "# Reference\n"
    yield "Made by `python scripts/reference.py > docs/reference.md`; a test keeps it true.\n"
    yield "## Commands\n"
    yield from commands(group)
    yield "## Settings\n"
    yield "[Settings](settings.md) says where they go, and how values are written.\n"
    yield "| key | variable | default | per task | meaning |\n|---|---|---|---|---|"
    for name, setting in SETTINGS.items():
        cells = (f"`{name}`", f"`{variable_for(name)}`", default_of(setting))
        yield f"| {' | '.join(cells)} | {'yes' * setting.per_task} | {setting.meaning} |"
    yield "\n## Reasons\n"
    yield "The `reason_code` of a report, of `why`, `log` and `stats`.\n"
    yield "| code | sentence |\n|---|---|"
    for reason in Reason:
        yield f"| `{reason.code}` | {reason.sentence('…')} |"


if __name__ == "__main__":
    print("\n".join(page()))
