"""Plays a GitHub job: its shell steps and our action's for real, the rest by stand-ins."""

import re
import shutil
import sys
from pathlib import Path

from support.tools import lacking
from support.world import REPOSITORY

_NAME = r"'[^']*'|\b(?:inputs|steps|github|strategy|vars|secrets)\.[\w.-]+|&&|\|\||!(?!=)"
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
# No test may change the kernel's settings, so these two only keep a file.
_STAND_INS = {
    "sysctl": 'if [ "$1" = -n ]; then cat "$0.value"; else echo "${3#*=}" >"$0.value"; fi',
    "sudo": 'shift; test ! -e "$0.denied" && "$@"',
}


def from_yaml(text):
    try:
        import yaml
    except ImportError:
        lacking("PyYAML is not installed")
    return yaml.load(text, yaml.BaseLoader)


def our_action():
    return from_yaml((REPOSITORY / "action.yml").read_text())


def evaluated(expression, context):
    """`context` is flat, as {"vars.URL": ...}. What it lacks is empty, as on GitHub."""

    def translated(match):
        word = match[0]
        return word if word[0] == "'" else _OPERATORS.get(word) or repr(context.get(word, ""))

    text = re.sub(_NAME, translated, expression.removeprefix("${{").removesuffix("}}"))
    return eval(text.strip(), {"cancelled": lambda: False})


def filled(table, context):
    return {
        name: re.sub(r"\$\{\{.*?\}\}", lambda match: str(evaluated(match[0], context)), text)
        for name, text in table.items()
    }


class Job:
    """`caches` stands for GitHub's cache: {key: bytes}. `said` is all that the steps printed."""

    def __init__(self, world, caches, context=(), *, is_installed=True, wrapper=()):
        self.world, self.caches, self.wrapper, self.said = world, caches, wrapper, ""
        self.context = {"github.event.repository.default_branch": "main", **dict(context)}
        self.temp, self.stand_ins = world.root / "temp", world.root / "stand-ins"
        self.summary = world.root / "summary"
        (self.temp / "snapcache").mkdir(parents=True)
        if is_installed:
            (self.temp / "snapcache/venv").symlink_to(sys.prefix)
        self.stand_ins.mkdir()
        for name, line in _STAND_INS.items():
            (self.stand_ins / name).write_text(f"#!/bin/sh\n{line}\n")
            (self.stand_ins / name).chmod(0o755)
        (self.stand_ins / "sysctl.value").write_text("1\n")
        world.env = {
            "GITHUB_EVENT_NAME": "push",
            "GITHUB_REF": "refs/heads/main",
            "GITHUB_RUN_ID": str(len(caches)),
            **world.env,
            "GITHUB_JOB": "build",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "GITHUB_WORKFLOW": "build, and test",
            "GITHUB_WORKSPACE": str(world.work),
            "RUNNER_ARCH": "X64",
            "RUNNER_ENVIRONMENT": "github-hosted",
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(self.temp),
        }

    def use(self, **inputs):
        """Our action. Returns its outputs, or None if it failed."""
        action = our_action()
        assert inputs.keys() <= action["inputs"].keys()
        values = {name: entry["default"] for name, entry in action["inputs"].items()} | inputs
        context = self.context | {f"inputs.{name}": value for name, value in values.items()}
        own = {
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "PATH": f"{self.stand_ins}:{self.world.env['PATH']}",
        }
        if not self.play(action["runs"]["steps"], context, own):
            return None
        return filled({name: each["value"] for name, each in action["outputs"].items()}, context)

    def play(self, steps, context, variables=None):
        """Whether all succeeded."""
        for step in steps:
            if not evaluated(step.get("if", "True"), context):
                continue
            given, name = filled(step.get("with", {}), context), step.get("uses", "")
            if "run" in step:
                env = (variables or {}) | filled(step.get("env", {}), context)
                if (outputs := self.shell(step["run"], env)) is None:
                    return False
                context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
            elif "/snapcache@" in name and self.use(**given) is None:
                return False
            elif name.startswith("actions/cache/"):
                self._cache(given, is_saving="/save@" in name)
        return True

    def shell(self, script, env=None):
        """Returns the step's outputs, or None if it failed."""
        files = {name: self.temp / name for name in ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH")}
        for path in files.values():
            path.write_text("")
        env = (env or {}) | {name: str(path) for name, path in files.items()}
        ended = self.world.call(*self.wrapper, shutil.which("bash"), "-ec", script, env=env)
        self.said += (ended.stdout + ended.stderr).decode()
        self.world.env |= _pairs(files["GITHUB_ENV"])
        for folder in files["GITHUB_PATH"].read_text().splitlines():
            self.world.env["PATH"] = f"{folder}:{self.world.env['PATH']}"
        return None if ended.returncode else _pairs(files["GITHUB_OUTPUT"])

    def _cache(self, given, is_saving):
        path, key = Path(given["path"]), given["key"]
        assert "," not in key and len(key) <= 512
        if is_saving:
            assert key not in self.caches
            self.caches[key] = path.read_bytes()
        elif found := [each for each in self.caches if each.startswith(given["restore-keys"])]:
            path.write_bytes(self.caches[found[-1]])


def _pairs(path):
    found = re.findall(r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$", path.read_text())
    return {name: short or long for name, short, _, long in found}
