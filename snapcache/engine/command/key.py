"""The key of a command: its words, its variables, its streams and its host."""

from __future__ import annotations

import os

from snapcache.engine.key_parts import host_parts, settings_part, variable_parts
from snapcache.process import descriptors
from snapcache.records.key import OUTPUT_PARTS, STDIN_FILE, WIDTHS, Key, descriptor_name, digests_of
from snapcache.records.variables import sorted_variables
from snapcache_store.digest import digest_bytes, digest_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.task import Task


def key_of(task: Task) -> Key:
    """As for a run that reads no file on its stdin."""
    options, roots = task.options, task.roots
    keyed, volatile = sorted_variables(task.environment, options)
    outputs = [descriptors.kind_of(stream) for stream in (1, 2)]
    # Anything else is a pipe to us.
    kinds = [kind in (descriptors.TERMINAL, descriptors.CLOSED) and kind for kind in outputs]
    parts: dict[str, object] = {
        **host_parts(),
        **dict(zip(OUTPUT_PARTS, (*kinds, descriptors.outputs_are_joined()), strict=True)),
        **variable_parts(keyed, roots),
        **settings_part(options),
        "--allow-network": options.allow_network,
        "--input": sorted(options.inputs),
        "--output": sorted(options.outputs),
        # A command in a copy finds other folders above it.
        "the backend": options.backend == "copy",
        # In a fork the host may be read-only, and the temporary folders are private.
        "whether it runs in a fork": options.fork_backend,
    }
    if options.network:
        parts["the network"] = "private"
    key = Key(task.key_argv, task.relative_folder, parts)
    key.streams = digests_of(_stream_facts(outputs))
    key.volatile = digests_of(variable_parts(volatile, roots))
    return key


def with_stdin(key: Key) -> Key | None:
    """One command may be given thousands of files, and a key's records are tried one by one."""
    digest = key.streams.get(STDIN_FILE)
    return key.with_parts({STDIN_FILE: digest}) if digest else None


def _stream_facts(outputs: list[str]) -> dict[str, object]:
    facts: dict[str, object] = {
        name: os.get_terminal_size(stream).columns
        for stream, name, kind in zip((1, 2), WIDTHS, outputs, strict=True)
        if kind == descriptors.TERMINAL
    }
    for number in descriptors.inherited_descriptors():
        facts[descriptor_name(number)] = kind = descriptors.kind_of(number)
        if kind == descriptors.FILE and descriptors.is_input_file(number):
            try:
                content = (digest_descriptor(number), os.lseek(number, 0, os.SEEK_CUR))
            except OSError:
                content = (digest_bytes(os.urandom(16)), 0)  # unreadable, so equal to nothing
            facts[descriptor_name(number) if number else STDIN_FILE] = content
    return facts
