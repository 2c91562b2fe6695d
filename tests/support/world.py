"""A workspace with a private cache, and the installed `snapcache` to run in it."""

import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.tools import lacking

REPOSITORY = Path(__file__).resolve().parents[2]
SNAPCACHE = str(Path(sys.executable).parent / "snapcache")
TIMEOUT = 300


class World:
    """`root` holds `work`, the workspace, and `cache`. Use the `world` fixture."""

    def __init__(self, program=SNAPCACHE, user=None):
        # Not under pytest's own folder, which snapcache ignores and other users can't enter.
        self.root = Path(tempfile.mkdtemp(prefix="snapcache-test-")).resolve()
        self.work = self.root / "work"
        self.cache = self.root / "cache"
        self.program = program
        self.work.mkdir()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SNAPCACHE_", "PYTEST_"))
        }
        self.env |= {
            "SNAPCACHE_DIR": str(self.cache),
            "PATH": f"{Path(program).parent}:{os.environ['PATH']}",
            "npm_config_update_notifier": "false",
        }
        self.identity = {}
        if user:
            entry = pwd.getpwnam(user)
            self.identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
            self.env |= {"HOME": str(self.root), "PATH": f"{Path(program).parent}:/usr/bin:/bin"}
            self.give_to_user()

    def give_to_user(self):
        """After writing files from the test itself into an unprivileged world."""
        if self.identity:
            owner = f"{self.identity['user']}:{self.identity['group']}"
            subprocess.run(["chown", "-hR", owner, self.root], check=True)

    def write(self, files):
        """Takes {path relative to the workspace: text or bytes}."""
        for name, content in files.items():
            path = self.work / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.give_to_user()

    def read(self, name):
        return (self.work / name).read_text()

    def start(self, *argv, cwd=None, env=None, **options):
        folder = self.work / (cwd or ".")
        merged = self.env | {"PWD": os.path.normpath(folder)} | (env or {})
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            argv,
            cwd=folder,
            env={name: value for name, value in merged.items() if value is not None},
            **(streams | self.identity | options),
        )

    def call(self, *argv, input=None, check=False, **options):
        """Run any program to its end. The streams are bytes."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*argv, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=TIMEOUT)
            finally:
                process.kill()
        assert b"Traceback (most recent" not in (stderr or b""), stderr.decode(errors="replace")
        assert not check or process.returncode == 0, (stdout, stderr)
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def sh(self, script, **options):
        """A plain shell command that must succeed. Returns its output as text."""
        return self.call("sh", "-c", script, check=True, **options).stdout.decode()

    def snapcache(self, *words, **options):
        return self.call(self.program, *words, **options)

    def json(self, command, *words, **options):
        return json.loads(self.snapcache(*command.split(), "--json", *words, **options).stdout)

    def reported(self, command, *words, **options):
        """`run`, `fork` or `wasm`. The result also has `report`, `outcome` and `reason`."""
        report = self.root / "report.json"
        report.unlink(missing_ok=True)
        result = self.snapcache(command, "--report", str(report), *words, **options)
        assert report.exists(), result.stderr
        result.report = json.loads(report.read_text())
        result.outcome, result.reason = result.report["outcome"], result.report["reason"]
        return result

    def run(self, script, *flags, **options):
        return self.reported("run", "-q", *flags, "--", "sh", "-c", script, **options)

    def close(self):
        subprocess.run(["chmod", "-R", "u+rwX", self.root], check=False, capture_output=True)
        shutil.rmtree(self.root, ignore_errors=True)


def tree_of(folder, skip=(".git",)):
    """{path: (kind and mode, bytes or link text, first of its hard links)}, by plain means."""
    found, first_links = {}, {}

    def visit(parent, prefix):
        for name in sorted(os.listdir(parent)):
            path, status = os.path.join(parent, name), os.lstat(os.path.join(parent, name))
            if name in skip:
                continue
            content = twin = None
            if stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                content = Path(path).read_bytes()
                twin = first_links.setdefault(status.st_ino, prefix + name)
            found[prefix + name] = (stat.filemode(status.st_mode), content, twin)
            if stat.S_ISDIR(status.st_mode):
                visit(path, f"{prefix}{name}/")

    visit(folder, "")
    return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def need_overlay():
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True, check=False).returncode:
        lacking("this host denies user namespaces")
