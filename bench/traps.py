"""Everyday events that a task cache can get wrong. Each trap plays them on a `Scene`."""

import json
from collections.abc import Callable
from dataclasses import dataclass

DECLARED_VARIABLE = "API_URL"


@dataclass(frozen=True)
class Trap:
    """`script` is the build. What `play` returns is compared with the plain command's."""

    what: str
    script: str
    play: Callable


def _between_runs(change, *, before=lambda scene: None):
    def play(scene):
        before(scene)
        scene.run()
        change(scene)
        return scene.run()

    return play


def _edited(path):
    """The file says one thing for the first run, and another for the second."""
    return _between_runs(
        lambda scene: scene.write({path: "echo two\n"}),
        before=lambda scene: scene.write({path: "echo one\n"}),
    )


def _variable(name):
    def play(scene):
        scene.run(variables={name: "one"})
        return scene.run(variables={name: "two"})

    return play


def _install_tool(version):
    def install(scene):
        scene.write({"../bin/generate": f"#!/bin/sh\necho version {version}\n"})
        (scene.base / "bin/generate").chmod(0o755)

    return install


def _install_dependency(version):
    def install(scene):
        manifest, lock = (
            json.loads((scene.root / name).read_text())
            for name in ("package.json", "package-lock.json")
        )
        manifest["dependencies"] = lock["packages"][""]["dependencies"] = {"banner": version}
        lock["packages"]["node_modules/banner"] = {"version": version}
        package = {"name": "banner", "version": version}
        scene.write(
            {
                "package.json": json.dumps(manifest),
                "package-lock.json": json.dumps(lock),
                "node_modules/banner/package.json": json.dumps(package),
            }
        )

    return install


def _save_after_read(scene):
    scene.run(meanwhile={"src/a": "saved\n"})
    return scene.run()


def _save_before_read_then_undo(scene):
    original = (scene.root / "src/a").read_text()
    scene.run(meanwhile={"src/a": "saved\n"})
    scene.write({"src/a": original})
    return scene.run()


def _piped(scene):
    scene.run(stdin=b"one\n")
    return scene.run(stdin=b"two\n")


# No trap: it shows that each tool caches in this set-up, since never hitting is always right.
CONTROL = Trap(
    "nothing changes, and the outputs are deleted",
    "cat src/a > dist/out",
    _between_runs(lambda scene: scene.remove_outputs()),
)
TRAPS = {
    "edit": Trap("a source is edited", "cat src/a > dist/out", _edited("src/a")),
    "new-file": Trap(
        "a source is added",
        "cat src/* > dist/out",
        _between_runs(lambda scene: scene.write({"src/b": "new\n"})),
    ),
    "mode": Trap(
        "a source is made executable",
        "rm -f dist/out; cp src/a dist/out",
        _between_runs(lambda scene: (scene.root / "src/a").chmod(0o755)),
    ),
    "declared": Trap(
        "a declared variable changes",
        f'echo "${DECLARED_VARIABLE}" > dist/out',
        _variable(DECLARED_VARIABLE),
    ),
    "undeclared": Trap(
        "a variable that nobody declared changes", 'echo "$THEME" > dist/out', _variable("THEME")
    ),
    "ignored": Trap(
        "a git-ignored input is edited",
        "cat src/settings.local > dist/out",
        _edited("src/settings.local"),
    ),
    "home": Trap(
        "a settings file in the home folder is edited",
        'cat "$HOME/.buildrc" > dist/out',
        _edited("../home/.buildrc"),
    ),
    "tool": Trap(
        "a tool on PATH is upgraded",
        "generate > dist/out",
        _between_runs(_install_tool(2), before=_install_tool(1)),
    ),
    "dependency": Trap(
        "a dependency is upgraded, with the lockfile",
        "cat node_modules/banner/package.json > dist/out",
        _between_runs(_install_dependency("2.0.0"), before=_install_dependency("1.0.0")),
    ),
    "patched": Trap(
        "a file in node_modules is patched",
        "sh node_modules/banner/print.sh > dist/out",
        _edited("node_modules/banner/print.sh"),
    ),
    "commit": Trap(
        "the build embeds git's count of commits, and one is added",
        "git rev-list --count HEAD > dist/out",
        _between_runs(lambda scene: scene.commit()),
    ),
    "late-save": Trap(
        "a source is saved during the run, after it was read",
        'text=$(cat src/a); : > dist/started; sleep 1; echo "$text" > dist/out',
        _save_after_read,
    ),
    "early-save": Trap(
        "a source is saved during the run, before it is read; then the edit is undone",
        ": > dist/started; sleep 1; cat src/a > dist/out",
        _save_before_read_then_undo,
    ),
    # wireit gives a script a stdin that never ends.
    "stdin": Trap("other data is piped to stdin", "timeout 2 cat > dist/out || true", _piped),
    "side-output": Trap(
        "an output that nobody declared is deleted",
        "cat src/a > dist/out; echo report > report.local",
        _between_runs(lambda scene: (scene.root / "report.local").unlink()),
    ),
    "seeded": Trap(
        "the user edits a file that the build creates only if it is missing",
        "[ -e dist/settings ] || cp src/a dist/settings",
        _between_runs(lambda scene: scene.write({"dist/settings": "the user's own\n"})),
    ),
}
