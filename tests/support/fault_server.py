"""Runs snapcache's command line with a fault at the n-th call that changes a watched path.

It is a program for the installation's Python. Each run is a fork of it, which has all modules
loaded and so is quick enough to try every step. A request is one line of JSON, and so is its reply.
"""

import errno
import importlib
import json
import os
import pkgutil
import signal
import sys
import tempfile

CHANGING = (
    "chmod copy_file_range fchmod ftruncate link mkdir mknod open removexattr rename rmdir "
    "setxattr symlink unlink utime write"
)
# Which argument is the path or descriptor that changes, where it is not the first.
TARGETS = {"copy_file_range": 1, "link": 1, "rename": 1, "symlink": 1}
LOADED = ("backends", "capture", "cli", "engine", "forks", "plans", "records", "tracing", "writing")


def path_of(target, folder):
    if isinstance(target, int):
        return os.readlink(f"/proc/self/fd/{target}")
    return os.path.join(path_of(folder, None) if folder else os.getcwd(), os.fsdecode(target))


def inject(request, log):
    """With `lasts`, every later call that needs room fails too, as on a disk that stays full."""
    pid, write, count = os.getpid(), os.write, 0

    def guarded(name, function):
        def call(*arguments, **options):
            nonlocal count
            is_reading = name == "open" and not arguments[1] & (os.O_WRONLY | os.O_RDWR)
            if os.getpid() == pid and not is_reading:
                folder = options.get("dir_fd") or options.get("dst_dir_fd")
                path = path_of(arguments[TARGETS.get(name, 0)], folder)
                if path.startswith(tuple(request["watched"])):
                    count += 1
                    write(log, os.fsencode(f"{name} {path}\n"))
                    stays_full = request["lasts"] and count > request["step"] > 0
                    needs_room = name in ("copy_file_range", "mkdir", "symlink", "write")
                    if count == request["step"] or (stays_full and needs_room):
                        strike(request["fault"], path)
            return function(*arguments, **options)

        return call

    for name in CHANGING.split():
        setattr(os, name, guarded(name, getattr(os, name)))


def strike(fault, path):
    if fault.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, fault))
    else:
        raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)), path)


def serve(request):
    from snapcache.cli.entry import main

    with tempfile.TemporaryFile() as said, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            try:
                os.chdir(request["folder"])
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                for stream in (1, 2):
                    os.dup2(said.fileno(), stream)
                sys.argv = ["snapcache", *request["words"]]
                inject(request, log.fileno())
                main()
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        texts = [os.fsdecode(os.pread(file.fileno(), 1 << 20, 0)) for file in (said, log)]
    return {"status": status, "said": texts[0], "steps": texts[1].splitlines()}


if __name__ == "__main__":
    for package in map(importlib.import_module, (f"snapcache.{name}" for name in LOADED)):
        for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            importlib.import_module(module.name)
    importlib.import_module("snapcache.wasm.programs")
    os.fsync = lambda descriptor: None  # it only matters to a power cut, and takes most of a run
    for line in sys.stdin:
        print(json.dumps(serve(json.loads(line))), flush=True)
