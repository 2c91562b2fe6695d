"""bashkit, set up for one command."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable, Mapping

import bashkit
from bashkit import BuiltinContext, BuiltinResult

from snapcache.sandbox.providers.shell import programs, refusals
from snapcache.sandbox.providers.shell.files import ShellFiles
from snapcache.sandbox.providers.shell.refusals import RefusalError

Sink = Callable[[bytes], Awaitable[None]]

# An awk loop with an empty body heeds nothing but this limit.
_MAX_ROUNDS = 5_000_000
# Called by their bare names, these three drop a pipe that they don't read. That would end
# `cat list | while read name; do cat "$name"; done` after one round.
_PRELUDE = "shopt -s expand_aliases; alias cat='command cat' grep='command grep' tr='command tr'"
# bashkit's own run, once we have checked their words. `2>/dev/null` then hides no limit of theirs.
_CHECKED = ("cp", "diff", "find", "ln", "mkdir", "mv")
_SYNTAX_ERROR = 2


class Interpreter:
    """`on_fault` is given what must end the whole line, and is to call `cancel`."""

    def __init__(self, files: ShellFiles, on_fault: Callable[[BaseException], None]) -> None:
        self._files = files
        self._on_fault = on_fault
        self._shells: set[bashkit.Bash] = set()
        self._is_cancelled = False

    def cancel(self) -> None:
        """For any thread."""
        self._is_cancelled = True
        for shell in self._shells.copy():
            shell.cancel()

    async def run(
        self,
        line: str,
        root: bashkit.FileSystem,
        folder: str,
        variables: Mapping[str, str],
        streams: tuple[Sink, Sink],
        unchecked: str = "",
    ) -> int:
        names = {*programs.OWN, *_CHECKED} - {unchecked}
        shell = bashkit.Bash(
            cwd=folder,
            env=dict(variables),
            profile=bashkit.ExecutionProfile.Interactive,
            max_loop_iterations=_MAX_ROUNDS,
            custom_builtins=dict.fromkeys(names, self._answer),
        )
        shell.execute_sync(_PRELUDE)
        shell.mount("/", root)
        self._shells.add(shell)
        try:
            if self._is_cancelled:
                shell.cancel()
            result = await shell.execute(line, stdout=streams[0], stderr=streams[1])
        finally:
            shell.cancel()
            self._shells.remove(shell)
        if result.stdout_truncated or result.stderr_truncated:
            raise RefusalError("the memory shell passes on only 10 MiB of each stream")
        if result.error and result.error.startswith("parse error"):
            await streams[1](f"bash: {result.error}\n".encode())
            return _SYNTAX_ERROR
        if result.error:
            raise RefusalError(f"the memory shell gave up ({result.error})")
        return result.exit_code & 0xFF

    async def _answer(self, call: BuiltinContext) -> BuiltinResult:
        try:
            refusals.check_words(call.name, call.argv)
            if call.name in programs.OWN:
                return await programs.OWN[call.name](call, self._files)
            if call.name == "diff":
                return await self._diff(call)
            programs.check_operands(call, self._files)
            return await self._delegate(call, call.argv, call.fs)
        except Exception as error:
            # bashkit would make a status of 1 of it, and carry on.
            self._on_fault(error)
            return BuiltinResult(exit_code=1)

    async def _diff(self, call: BuiltinContext) -> BuiltinResult:
        """A second shell has neither this one's stdin nor its `<(...)`, so it gets copies."""
        copies, words, contents = bashkit.FileSystem(), list(call.argv), []
        for name in refusals.split_options(call.argv)[1]:
            try:
                contents.append(programs.content(call, name))
            except RuntimeError as error:
                return BuiltinResult(stderr=f"diff: {name}: {error}\n", exit_code=2)
            label = "stdin" if name == "-" else name.replace("/dev/fd/", "/fd/")
            words[words.index(name)] = label
            path = programs.path_of(call, label).decode()
            copies.mkdir(path.rpartition("/")[0] or "/", recursive=True)
            copies.write_file(path, contents[-1])
        refusals.check_comparable(contents)
        return await self._delegate(call, words, copies)

    async def _delegate(
        self, call: BuiltinContext, words: list[str], root: bashkit.FileSystem
    ) -> BuiltinResult:
        """Only a second shell can reach a program of bashkit's whose name we have taken."""
        stdout, stderr = bytearray(), bytearray()
        line, streams = shlex.join([call.name, *words]), (_sink(stdout), _sink(stderr))
        status = await self.run(line, root, call.cwd, call.env, streams, unchecked=call.name)
        refusals.check_notices(bytes(stderr))
        output = refusals.as_text(bytes(stdout), f"the output of {call.name}")
        return BuiltinResult(output, stderr.decode(errors="replace"), status)


def _sink(collected: bytearray) -> Sink:
    async def collect(data: bytes) -> None:
        collected.extend(data)

    return collect
