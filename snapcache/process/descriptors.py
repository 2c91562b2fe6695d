"""What kind of stream each inherited descriptor is."""

from __future__ import annotations

import os
import stat

CLOSED, NULL, TERMINAL, FILE, PIPE = "closed", "null", "terminal", "file", "pipe"
_NULL_DEVICE = os.makedev(1, 3)


def reserve_standard_streams() -> None:
    """Keep our own files off a closed stream's number. The command still finds it closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def kind_of(descriptor: int) -> str:
    """PIPE stands for sockets and other devices too."""
    if not os.get_inheritable(descriptor):
        return CLOSED
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        return FILE
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == _NULL_DEVICE:
        return NULL
    return TERMINAL if os.isatty(descriptor) else PIPE


def outputs_are_joined() -> bool:
    """Whether stdout and stderr go to one place."""
    return kind_of(1) == kind_of(2) != CLOSED and os.path.sameopenfile(1, 2)


def inherited_descriptors() -> list[int]:
    """Standard input, and all beyond the standard three that the command will inherit."""
    try:
        numbers = [int(name) for name in os.listdir("/dev/fd")]
    except OSError:
        numbers = []
    inherited = [0]
    for number in sorted(numbers):
        try:
            if number > 2 and os.get_inheritable(number):
                inherited.append(number)
        except OSError:
            pass  # the listing's own descriptor
    return inherited


def is_input_file(descriptor: int) -> bool:
    """A regular file that can only be read, or that is standard input."""
    import fcntl

    return kind_of(descriptor) == FILE and (
        descriptor == 0 or not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
    )


def open_inherited_descriptors() -> list[int]:
    return [number for number in inherited_descriptors() if kind_of(number) != CLOSED]


def is_unreplayable(descriptor: int) -> bool:
    """Whether its use makes a run uncacheable."""
    return kind_of(descriptor) != NULL and not is_input_file(descriptor)


def close_all_but(kept: set[int]) -> None:
    """For a helper process, which must not keep anyone's pipe or lock open."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/dev/fd")):
        if number not in kept and number != null:
            # Replaced rather than closed: an object may still close the number later.
            try:
                os.dup2(null, number, inheritable=False)
            except OSError:
                os.close(number)  # it lies above the limit, so it can't be handed out again
    os.close(null)


def input_files() -> list[int]:
    return list(filter(is_input_file, inherited_descriptors()))


def places() -> set[int]:
    """Linux only. Our own descriptors that hold on to a folder, which a mount may have hidden."""
    import fcntl

    found = set()
    for number in map(int, os.listdir("/dev/fd")):
        try:
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_PATH and not os.get_inheritable(number):
                found.add(number)
        except OSError:
            pass  # the listing's own descriptor
    return found
