"""Asks a compiler's preprocessor whether a source really uses its own path.

Many headers mention `__FILE__` in a macro that a release build never expands. The question costs a
small part of a compilation, and is put only when nothing else keeps a record from another checkout.
"""

from __future__ import annotations

import os
import re
import subprocess

from snapcache.capture.tools.subtasks import preprocessing_argv
from snapcache.records.task import Task

# A string literal would spell any other character in its own way.
_PLAIN_PATH = rb"[\w/.,+=@~: -]+"
_LINE_MARKER = rb'(?m)^# \d+ ".*'
_ABSOLUTE = rb'"(/[^"\\]*)'
# The compiler itself turns these into the path.
_LATER_STAGE = (b"__builtin_FILE", b"__builtin_source_location")
# With one of these, a preprocessor writes files.
_WRITING_VARIABLES = (b"DEPENDENCIES_OUTPUT", b"SUNPRO_DEPENDENCIES", b"CC_PRINT", b"CC_LOG")
_SECONDS = 60


def is_path_unused(task: Task, executable: bytes) -> bool:
    """False in any doubt."""
    argv = preprocessing_argv(task.argv)
    may_write = any(name.startswith(_WRITING_VARIABLES) for name in task.environment)
    if not argv or may_write or not re.fullmatch(_PLAIN_PATH, task.workspace):
        return False
    try:
        text = subprocess.run(
            argv,
            executable=os.path.join(task.folder, executable),
            cwd=task.folder,
            env=task.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return False
    code, markers = re.sub(_LINE_MARKER, b"", text), b"\n".join(re.findall(_LINE_MARKER, text))
    # gcc shortens some paths, so that one which was given by the workspace's may not hold that.
    names_a_source = set(re.findall(_ABSOLUTE, code)) & set(re.findall(_ABSOLUTE, markers))
    words = (*filter(None, task.roots), *_LATER_STAGE)
    return not names_a_source and not any(word in code for word in words)
