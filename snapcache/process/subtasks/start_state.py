"""What a subtask has inherited, read from /proc while it waits at its start."""

from __future__ import annotations

import os
import re
import resource
from stat import S_ISCHR, S_ISDIR, S_ISFIFO, S_ISREG, S_ISSOCK

from snapcache.named_tuple import NamedTuple
from snapcache.process.descriptors import FILE, NULL, PIPE, TERMINAL

_JOBSERVER = re.compile(rb"--jobserver-(?:auth|fds)=(?:(\d+),(\d+)|fifo:(\S+))")
_JOBSERVER_VARIABLES = (b"MAKEFLAGS", b"CARGO_MAKEFLAGS")
_TERMINAL_MAJORS = (4, 5, *range(136, 144))
_NULL_DEVICE = os.makedev(1, 3)
# Those that can make a program fail, and that do not differ from one machine to the next.
_LIMITS = (resource.RLIMIT_FSIZE, resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_CPU)
_CREDENTIALS = re.compile(rb"\n(?:Uid|Gid|Groups|CapBnd):.*")
_UMASK = re.compile(rb"\nUmask:\t(\d+)")
# Each costs a comparison in the filter.
_MOST_DESCRIPTORS = 32


class Descriptor(NamedTuple):
    identity: tuple[int, int]
    kind: str
    # A terminal's width, or a folder's path.
    detail: object = None


class StartState:
    """Raises OSError if the process is gone."""

    def __init__(self, pid: int) -> None:
        self._root = root = b"/proc/%d/" % pid
        self.folder = os.readlink(root + b"cwd")
        variables = _read(root + b"environ").split(b"\0")[:-1]
        self.environment = dict(variable.partition(b"=")[::2] for variable in variables)
        status = _read(root + b"status")
        self.umask = int(_UMASK.findall(status)[0], 8)
        self.descriptors = {
            int(name): _describe(root + b"fd/" + name) for name in os.listdir(root + b"fd")
        }
        self.jobserver = self._take_out_jobserver()
        # Why no record can stand for it.
        self.obstacle = self._find_obstacle(status, len(variables))
        self.limits = [] if self.obstacle else [resource.prlimit(pid, n)[0] for n in _LIMITS]

    def _take_out_jobserver(self) -> bytes:
        """Returns the path of a named one."""
        flags = b" ".join(self.environment.get(name, b"") for name in _JOBSERVER_VARIABLES)
        path = b""
        for reader, writer, fifo in _JOBSERVER.findall(flags):
            path = fifo or path
            ends = [self.descriptors.get(int(end)) for end in (reader, writer) if end]
            # make names the numbers also to a job from which it keeps the pipe.
            is_pipe = ends and ends[0] == ends[1] and ends[0] and ends[0].kind == PIPE
            if is_pipe and min(int(reader), int(writer)) > 2:
                self.descriptors.pop(int(reader))
                self.descriptors.pop(int(writer), None)
        return path

    def _find_obstacle(self, status: bytes, variables: int) -> str:
        if _CREDENTIALS.findall(status) != _CREDENTIALS.findall(_read(b"/proc/self/status")):
            return "it runs as another user"
        for link in (b"root", b"ns/mnt", b"ns/user", b"ns/pid"):
            if os.readlink(self._root + link) != os.readlink(b"/proc/self/" + link):
                return "it runs in a container"
        if variables != len(self.environment):
            return "one of its variables is set twice"
        if len(self.descriptors) > _MOST_DESCRIPTORS:
            return f"it inherited more than {_MOST_DESCRIPTORS} descriptors"
        if not os.path.samestat(os.stat(self._root + b"cwd"), _status(self.folder)):
            return "its folder has been removed"
        output, errors = self.descriptors.get(1), self.descriptors.get(2)
        if output and output == errors and output.kind == FILE and not self._share_an_offset():
            return "its outputs are two openings of one file"
        return ""

    def _share_an_offset(self) -> bool:
        from snapcache.host.kernel import is_one_opening

        flags = [_read(self._root + b"fdinfo/%d" % number).split()[3] for number in (1, 2)]
        appends = all(int(octal, 8) & os.O_APPEND for octal in flags)
        return appends or is_one_opening(int(self._root.split(b"/")[2]), 1, 2)


def _describe(link: bytes) -> Descriptor:
    status = os.stat(link)
    identity, mode = (status.st_dev, status.st_ino), status.st_mode
    if S_ISCHR(mode) and status.st_rdev == _NULL_DEVICE:
        return Descriptor(identity, NULL)
    if S_ISCHR(mode) and os.major(status.st_rdev) in _TERMINAL_MAJORS:
        return Descriptor(identity, TERMINAL, _width(link))
    if S_ISDIR(mode):
        return Descriptor(identity, "folder", os.readlink(link))
    if S_ISREG(mode) or S_ISFIFO(mode):
        return Descriptor(identity, FILE if S_ISREG(mode) else PIPE)
    return Descriptor(identity, "socket" if S_ISSOCK(mode) else "device", status.st_rdev)


def _width(terminal: bytes) -> int:
    try:
        with open(os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb") as file:
            return os.get_terminal_size(file.fileno()).columns
    except OSError:
        return 0


def _status(path: bytes) -> os.stat_result:
    return os.stat(path if os.path.isdir(path) else b"/proc")


def _read(path: bytes) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
