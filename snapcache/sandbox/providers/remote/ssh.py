"""A sandbox on any Linux host that the system's `ssh` can log in to without a question."""

from __future__ import annotations

import os
import re
import shlex
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from snapcache.errors import SnapcacheError, UnavailableError
from snapcache.sandbox.providers.home import Home
from snapcache.sandbox.providers.remote.bootstrap import agent_argv, agent_code
from snapcache.sandbox.providers.remote.carrier import Carrier, lifeline, printable
from snapcache.sandbox.providers.remote.instance import (
    COMMON_DEFAULTS,
    Remote,
    enter_home,
    keep_there,
    started,
)
from snapcache.sandbox.providers.remote.link import Link
from snapcache.sandbox.providers.remote.options import Options, bad_option, check_number

# ssh puts the host and the user into a ProxyCommand, which a shell reads.
_HOST = re.compile(r"(\w[\w.+@-]*@)?[\w:][\w.:%-]*", re.ASCII)
# These outrank the user's settings.
_SETTINGS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ConnectTimeout=30",
    "ServerAliveInterval=30",
)
_NEEDED_BY_SSH = ("PATH", "HOME", "SSH_AUTH_SOCK")
_OWN_FAILURE, _NOT_FOUND = 255, 127
# Time to remove a large sandbox's files.
_CLOSE_SECONDS = 120
_EXIT_SECONDS = 5
# sshd begins to drop connections when ten have yet to log in.
_LOGINS = threading.Semaphore(8)


class OverSsh(Remote):
    defaults: ClassVar[Options] = {"host": "", "port": "", "identity": "", "config": ""}
    defaults |= COMMON_DEFAULTS
    option_names = tuple(defaults)

    @classmethod
    def checked(cls, backend: str, options: Options) -> Options:
        # The value is not shown, as it may hold a password.
        if not _HOST.fullmatch(options["host"]):
            raise bad_option(backend, "host", "must be a host as ssh takes it: HOST or USER@HOST")
        if options["port"]:
            check_number(backend, options, "port", 1, 65535)
        for name in ("identity", "config"):
            if options[name]:
                options[name] = os.path.abspath(os.path.expanduser(options[name]))
                if not os.path.exists(options[name]):
                    raise bad_option(backend, name, "must be the path of a file that exists")
        return options

    @classmethod
    def reach(cls, about: dict[str, Any], home: Home, *, is_named: bool) -> Link:
        with _LOGINS:
            return started(_Client(about["options"]))

    @classmethod
    def free(cls, about: dict[str, Any], home: Home) -> None:
        link, trouble = cls.reach(about, home, is_named=True), ""
        try:
            enter_home(link, "take", about)
            keep_there(link, is_kept=False)
        except FileNotFoundError:
            pass
        except OSError as error:
            trouble = str(error.strerror)
        finally:
            trouble = link.close() or trouble
        if trouble:
            raise SnapcacheError(f"the sandbox on {link.carrier.place} is still there: {trouble}")


class _Client(Carrier):
    def __init__(self, options: Options) -> None:
        self.place = options["host"]
        argv = ["ssh", *(f"-o{setting}" for setting in _SETTINGS)]
        for flag, name in (("-p", "port"), ("-i", "identity"), ("-F", "config")):
            if options[name]:
                argv += [flag, options[name]]
        command = "exec " + shlex.join(agent_argv(options["python"]))
        environment = _environment([*argv, "-G", "--", self.place])
        with ExitStack() as undoing:
            self._said = undoing.enter_context(tempfile.TemporaryFile())
            self.stream, theirs = lifeline()
            undoing.enter_context(self.stream)
            with theirs:
                # In its own session, a Ctrl-C that the caller survives does not end it.
                self._process = subprocess.Popen(
                    [*argv, "--", self.place, command],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._said,
                    env=environment,
                    start_new_session=True,
                )
            undoing.pop_all()
        with suppress(OSError):
            self.stream.sendall(agent_code(is_text=False), socket.MSG_NOSIGNAL)

    def explain(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        status, said = self._process.returncode, ""
        with suppress(ValueError):  # it has been closed
            size = os.fstat(self._said.fileno()).st_size
            said = printable(os.pread(self._said.fileno(), 2000, max(size - 2000, 0)))
        said = said or f"ssh ended with {status}"
        if status == _OWN_FAILURE:
            return f"{said}; see that `ssh {self.place}` logs in without a question"
        if status == _NOT_FOUND or "Python" in said:
            return f"{said}; install Python there, or give its path with the option `python`"
        return said

    def close(self) -> str:
        with self._said:
            try:
                return self.explain() if self._process.wait(_CLOSE_SECONDS) else ""
            except subprocess.TimeoutExpired:
                return f"it did not answer for {_CLOSE_SECONDS} s"
            finally:
                self._process.kill()
                self._process.wait()


def _environment(query: list[str]) -> dict[str, str]:
    """Ours, without the variables that ssh's settings would send. Debian's send the locale."""
    try:
        shown = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise UnavailableError("the ssh backend needs `ssh`; install OpenSSH's client") from None
    if shown.returncode:
        raise SnapcacheError(f"ssh refuses its settings: {printable(shown.stderr)}; mend them")
    patterns = re.findall(r"^sendenv (.+)", os.fsdecode(shown.stdout), re.M)
    return {
        name: value
        for name, value in os.environ.items()
        if name in _NEEDED_BY_SSH or not any(fnmatchcase(name, sent) for sent in patterns)
    }
