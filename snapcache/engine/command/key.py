"""The key of a command: its words, its variables, its streams and its host."""

from __future__ import annotations

import os

from snapcache.capture.variables import keyed_variables
from snapcache.engine.key_parts import host_parts, variable_parts
from snapcache.process import descriptors
from snapcache.records.key import OUTPUT_PARTS, Key
from snapcache_store.digest import digest_bytes, digest_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.records.task import Task


def key_of(task: Task) -> Key:
    options, inherited = task.options, descriptors.inherited_descriptors()
    parts: dict[str, object] = {
        **host_parts(),
        **_stream_parts(inherited),
        **variable_parts(keyed_variables(task.environment, options), task.workspace),
        "--allow-network": options.allow_network,
        "--input": sorted(options.inputs),
        "--output": sorted(options.outputs),
        # A command in a copy finds other folders above it.
        "the backend": options.backend == "copy",
        # In a fork the host may be read-only, and the temporary folders are private.
        "whether it runs in a fork": options.fork_backend,
        "the lists in the settings": (options.ignore, options.overwriters, options.comparers),
    }
    return Key(task.argv, task.relative_folder, parts)


def _stream_parts(inherited: list[int]) -> dict[str, object]:
    outputs = (_output_kind(1), _output_kind(2), descriptors.outputs_are_joined())
    parts: dict[str, object] = {
        "the kind of stdin": descriptors.kind_of(0),
        **dict(zip(OUTPUT_PARTS, outputs, strict=True)),
        "the set of inherited descriptors": inherited,
    }
    for number in filter(descriptors.is_input_file, inherited):
        try:
            content = (digest_descriptor(number), os.lseek(number, 0, os.SEEK_CUR))
        except OSError:
            content = (digest_bytes(os.urandom(16)), 0)  # unreadable, so equal to nothing
        parts[f"the file on descriptor {number}" if number else "the file on stdin"] = content
    return parts


def _output_kind(stream: int) -> object:
    """As the command finds it: anything but a terminal is a pipe to us."""
    kind = descriptors.kind_of(stream)
    if kind == descriptors.TERMINAL:
        return os.get_terminal_size(stream).columns
    return kind == descriptors.CLOSED and kind
