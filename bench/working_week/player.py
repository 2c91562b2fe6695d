"""Plays the history with one contender: a laptop, fresh CI runners, and a team cache."""

import json
import re
import shlex
import shutil
import sys
import time
from dataclasses import replace

from harness import SNAPCACHE, call, environment
from peers import GIT, write_tree
from support.servers import request
from team import serving
from working_week.comparison import differences, outputs_of
from working_week.history import LAPTOP
from working_week.processes import adopting_daemons, cpu_seconds, ended_cpu_seconds
from working_week.project import Machine

OURS = "snapcache"
# Between a change and its build, so that a daemon that watches files has seen it. It is not timed.
PAUSE_SECONDS = 0.5
REPORTED = ("outcome", "reason_code", "reason", "subtasks", "warning")
# The user's own settings for the contenders.
_UNWANTED = re.compile(r"CI$|XDG_|SNAPCACHE_|S?CCACHE_|TURBO_(API|TOKEN)|NX_DAEMON|RUSTC_WRAPPER")


def with_snapcache(project, report):
    """The plain set-up with a prefix. It must be told to upload, which the peers do by default."""
    ours, flag = shlex.quote(SNAPCACHE), f"--report {shlex.quote(str(report))}"

    def run(line):
        return f"{ours} run {flag} -- {line}"

    def fork(line):
        return f"{ours} fork {flag} --setup {shlex.quote(line)} --materialize"

    return replace(
        project.plain,
        name=OURS,
        commands=tuple(map(run, project.plain.commands)),
        install=tuple(map(fork if project.has_installer else run, project.plain.install)),
        variables=lambda machine: {
            "SNAPCACHE_REMOTE": machine.team_url,
            "SNAPCACHE_REMOTE_WRITE": "1",
        },
    )


def play(folder, project, setup, steps, report, expected):
    """Gives the figures of each step, the outputs of each step, and the bytes stored.

    `expected` has the plain commands' outputs, or is None while those are played.
    Outputs may hold their path, so every contender gets the same `folder`. It is removed after.
    """
    figures, outputs = [], []
    (folder / "tmp").mkdir(parents=True)
    with adopting_daemons(), serving(folder / "served") as (port, _):
        player = _Player(folder, project, setup, port, report)
        for number, step in enumerate(steps):
            measured, left = player.take(step)
            if expected is None and not (left and all(left.values())):
                raise RuntimeError(f"the plain commands of {project.title} left nothing to compare")
            failed = ["(a command failed)" for run in measured["commands"] if "failure" in run]
            if expected and (wrong := failed + differences(expected[number], left)):
                measured["wrong"] = wrong
            figures.append(measured)
            outputs.append(left)
            progress = f"{project.title}, {setup.name}, step {number}: {json.dumps(measured)}"
            print(progress, file=sys.stderr, flush=True)
        stored = player.stored()
    shutil.rmtree(folder)
    return figures, outputs, stored


class _Player:
    def __init__(self, folder, project, setup, port, report):
        self.folder, self.project, self.setup = folder, project, setup
        self.port, self.report = port, report
        self.origin = folder / "origin"
        self.origin.mkdir()
        self._git(self.origin, "init", "--initial-branch", "newest")
        self.committed = {}
        # {checkout: whether the dependency that it has installed is the upgraded one}
        self.installed = {}

    def take(self, step):
        cpu, moved = cpu_seconds(), self._metric("snapcache_body_bytes_total")
        root, env = self.folder / step.machine / step.checkout, self._environment(step)
        before_git = ended_cpu_seconds()
        self._commit(step)
        self._check_out(step, root)
        cpu += ended_cpu_seconds() - before_git
        time.sleep(PAUSE_SECONDS)

        lines = self.setup.commands
        if self.installed.get(root) != step.sources.is_upgraded:
            lines = self.setup.install + lines
        self.installed[root] = step.sources.is_upgraded
        commands, printed = zip(*(self._run(line, root, env) for line in lines), strict=True)
        figures = {
            "kind": step.kind,
            "seconds": round(sum(command["seconds"] for command in commands), 3),
            "cpu_seconds": round(cpu_seconds() - cpu, 2),
            "bytes_moved": self._metric("snapcache_body_bytes_total") - moved,
            "commands": list(commands),
        }
        project = self.project
        return figures, outputs_of(root, project.outputs, project.printed, "\n".join(printed))

    def stored(self):
        laptop = self.folder / LAPTOP
        caches = [path for pattern in self.setup.caches for path in laptop.glob(f"*/{pattern}")]
        usage = call(["du", "-scB1", laptop / "home", *caches], self.folder, environment(""))
        return {
            "bytes_on_laptop": int(usage.split()[-2]),
            "bytes_on_server": self._metric("snapcache_stored_bytes"),
        }

    def _run(self, line, root, env):
        self.report.unlink(missing_ok=True)
        figures, printed = {}, ""
        began = time.perf_counter()
        try:
            printed = call(shlex.split(line), root, env)
        except RuntimeError as error:
            if self.setup is self.project.plain:
                raise
            figures["failure"] = str(error)
        figures["seconds"] = round(time.perf_counter() - began, 3)
        if self.report.exists():
            report = json.loads(self.report.read_text())
            figures |= {name: report[name] for name in REPORTED if report.get(name)}
        return figures, printed

    def _environment(self, step):
        home = self.folder / step.machine / "home"
        home.mkdir(parents=True, exist_ok=True)
        machine = Machine(home, step.machine != LAPTOP, f"http://127.0.0.1:{self.port}")
        env = {name: value for name, value in environment("").items() if not _UNWANTED.match(name)}
        env |= {"HOME": str(home), "TMPDIR": str(self.folder / "tmp")}
        env |= {"CI": "true"} if machine.is_ci else {}
        return env | self.project.variables | self.setup.variables(machine)

    def _commit(self, step):
        tree = self.project.tree(step.sources, self.setup)
        for name in self.committed.keys() - tree.keys():
            (self.origin / name).unlink()
        write_tree(self.origin, dict(tree.items() - self.committed.items()))
        self.committed = tree
        self._git(self.origin, "add", "--all", "--force")
        self._git(self.origin, "commit", "--allow-empty", "--message", step.kind)

    def _check_out(self, step, root):
        """git writes only the files that differ, as an editor or a real switch would."""
        if step.kind == "worktree":
            self._git(root.parent / "project", "worktree", "add", "--detach", root)
        elif not root.exists():
            self._git(self.folder, "clone", self.origin, root)
        self._git(root, "fetch", "origin")
        self._git(root, "checkout", "--no-track", "-B", step.branch, "origin/newest")

    def _git(self, cwd, *words):
        call([*GIT, *words], cwd, environment("", HOME=str(self.folder)))

    def _metric(self, name):
        lines = request(self.port, "GET", "/metrics").data.decode().splitlines()
        return round(sum(float(line.split()[-1]) for line in lines if line.startswith(name)))
