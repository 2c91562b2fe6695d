"""The few programs that take the place of bashkit's, and the checks that need the files."""

from __future__ import annotations

import asyncio
import errno
import os
import re
import stat
from collections.abc import Awaitable, Callable

from bashkit import BuiltinContext, BuiltinResult

from snapcache.errors import EXIT_NOT_FOUND
from snapcache.sandbox.providers.paths import failure, normalise
from snapcache.sandbox.providers.shell.files import ShellFiles
from snapcache.sandbox.providers.shell.refusals import WITHHELD, RefusalError, split_options

_RECURSIVE = {"-a", "-r", "-R", "--archive", "--recursive"}
_TIME = re.compile(r"(\d+\.?\d*|\.\d+|inf(?:inity)?)([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def path_of(call: BuiltinContext, name: str) -> bytes:
    return b"/" + normalise(name, call.cwd.encode())


def content(call: BuiltinContext, name: str) -> bytes:
    if name != "-":
        return call.fs.read_file(path_of(call, name).decode())
    if "\N{REPLACEMENT CHARACTER}" in (stdin := call.stdin or ""):
        raise RefusalError(f"the memory shell needs the stdin of {call.name} to be UTF-8")
    return stdin.encode()


def check_operands(call: BuiltinContext, files: ShellFiles) -> None:
    options, names = split_options(call.argv)
    if call.name not in ("cp", "mv") or not names:
        return
    *sources, target = names
    for source in sources:
        if target.endswith("/") and not any(_is_folder(call, files, n) for n in (source, target)):
            raise RefusalError(f"{call.name} would make a file of the missing folder {target}")
        is_link = stat.S_ISLNK(files.mode_at(path_of(call, source)))
        if is_link and _RECURSIVE & set(options) and not source.endswith(("/", "/.")):
            raise RefusalError(f"the memory shell's cp can't copy the link {source} as a link")


def _is_folder(call: BuiltinContext, files: ShellFiles, name: str) -> bool:
    return stat.S_ISDIR(files.mode_at(path_of(call, name) + b"/."))


async def _rm(call: BuiltinContext, files: ShellFiles) -> BuiltinResult:
    """bashkit's goes by what a link leads to, and takes "" for the working directory."""
    options, names = split_options(call.argv)
    recursive, force = bool(_RECURSIVE & set(options)), bool({"-f", "--force"} & set(options))

    def remove(name: str) -> None:
        try:
            path = path_of(call, name)
            mode = files.lstat(path).st_mode
            if os.path.basename(name.rstrip("/")) in (".", ".."):
                raise failure(errno.EINVAL)
            if name.endswith("/") and not stat.S_ISDIR(mode):
                raise failure(errno.ENOTDIR)
            if stat.S_ISDIR(mode) and not recursive:
                raise failure(errno.EISDIR)
            files.remove(path, recursive)
        except FileNotFoundError:
            if not force:
                raise

    return _for_each(names, remove, "rm: cannot remove", files) if names or not force else _DONE


async def _touch(call: BuiltinContext, files: ShellFiles) -> BuiltinResult:
    """bashkit's must set a time, which a storage can't. To append nothing renews a file's."""
    only_existing, names = split_options(call.argv)

    def touch(name: str) -> None:
        path = path_of(call, name)
        if not only_existing or files.exists(path):
            files.write(path, b"", append=True)

    return _for_each(names, touch, "touch: cannot touch", files)


def _for_each(
    names: list[str], act: Callable[[str], None], complaint: str, files: ShellFiles
) -> BuiltinResult:
    stderr = "" if names else f"{complaint} nothing; name a file\n"
    for name in names:
        if files.is_closed:
            break
        try:
            act(name)
        except OSError as error:
            stderr += f"{complaint} '{name}': {error.strerror}\n"
    return BuiltinResult(stderr=stderr, exit_code=1 if stderr else 0)


async def _sleep(call: BuiltinContext, _files: ShellFiles) -> BuiltinResult:
    """bashkit's wakes after a minute at the latest."""
    times = [time for word in call.argv if (time := _TIME.fullmatch(word))]
    if not times or len(times) < len(call.argv):
        return BuiltinResult(stderr="sleep: give a time such as 0.5, 10s or 2m\n", exit_code=1)
    await asyncio.sleep(sum(float(time[1]) * _SECONDS[time[2]] for time in times))
    return _DONE


async def _umask(_call: BuiltinContext, _files: ShellFiles) -> BuiltinResult:
    raise RefusalError("the memory shell has no umask, only chmod")


async def _not_found(call: BuiltinContext, _files: ShellFiles) -> BuiltinResult:
    return BuiltinResult(stderr=f"bash: {call.name}: command not found\n", exit_code=EXIT_NOT_FOUND)


_DONE = BuiltinResult()
OWN: dict[str, Callable[[BuiltinContext, ShellFiles], Awaitable[BuiltinResult]]] = {
    "rm": _rm,
    "sleep": _sleep,
    "touch": _touch,
    "umask": _umask,
    **dict.fromkeys(WITHHELD, _not_found),
}
