"""What the week needs to know of a project, and of a contender that builds it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    home: Path
    is_ci: bool
    team_url: str


@dataclass(frozen=True)
class Setup:
    """How one contender builds a project. Commands are split as a shell would, but get none."""

    name: str
    # Run at every step.
    commands: tuple[str, ...]
    # Run before those in a new checkout, and when the dependency's version has changed.
    install: tuple[str, ...] = ()
    # Takes whether the dependency is upgraded. Gives manifests, lockfiles and settings.
    files: Callable[[bool], dict] = lambda is_upgraded: {}
    variables: Callable[[Machine], dict] = lambda machine: {}
    # Patterns of the caches that it keeps in a checkout. All of the home folder counts too.
    caches: tuple[str, ...] = ()


@dataclass(frozen=True)
class Project:
    title: str
    # {path: bytes or text}
    files: dict
    # {"leaf", "shared" or "docs": the paths that such an edit picks from}
    edited: dict
    # What an edit adds to a source, with NUMBER for the step's number.
    code: str
    comment: str
    # Patterns of the files that are compared, and one of the printed results that are.
    outputs: tuple[str, ...]
    plain: Setup
    peers: tuple[Setup, ...]
    # The most that snapcache's time may be of each peer's, and what we hope for.
    at_most: float
    aim: float
    printed: str = ""
    # Whether `plain.install` installs packages, which is a job for `fork` and not for `run`.
    has_installer: bool = False
    # For every contender.
    variables: dict = field(default_factory=dict)

    def tree(self, sources, setup):
        """{path: bytes} of a commit."""
        files = self.files | setup.files(sources.is_upgraded)
        tree = {name: v.encode() if isinstance(v, str) else v for name, v in files.items()}
        for edit in sources.edits:
            paths = self.edited[edit.files]
            path = paths[int(edit.choice * len(paths))]
            if edit.is_comment:
                # At the top, where it moves every line.
                tree[path] = f"{self.comment} Note {edit.number}.\n".encode() + tree[path]
            else:
                added = "\nRevision NUMBER.\n" if edit.files == "docs" else self.code
                tree[path] += added.replace("NUMBER", str(edit.number)).encode()
        return tree
