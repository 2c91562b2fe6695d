"""Brings a fork's settings to the host's repository, key by key."""

from __future__ import annotations

import os

from snapcache.forks.git.copies import set_work_tree, work_tree_of
from snapcache.forks.git.decisions import Sides, three_way
from snapcache.forks.git.sides import ForkedRepository
from snapcache.paths import is_within


def bring_config(repository: ForkedRepository, sides: Sides) -> list[bytes]:
    """Returns the keys that both sides changed: there the host's value stays."""
    taken, contested = three_way(sides.base.config, sides.fork.config, sides.host.config)
    for file, key in taken:
        words = ("config", "--file", repository.common + b"/" + file)
        values = sides.fork.config.get((file, key), ())
        if values:
            repository.git(*words, "--replace-all", "--", key, values[0])
        else:
            repository.git(*words, "--unset-all", "--", key)
        for value in values[1:]:
            repository.git(*words, "--add", "--", key, value)
    return [key for _, key in contested]


def point_git_folders(repository: ForkedRepository) -> None:
    """Where the fork has added or moved a worktree or a submodule, its git folder must know."""
    workspace = repository.view.task.workspace
    for name, top in repository.new_tops.items():
        with open(repository.own_folder(name) + b"/gitdir", "wb") as file:
            file.write(top + b"/.git\n")
    for path, source in repository.written.items():
        own = os.path.dirname(repository.common + b"/" + path)
        if source and os.path.basename(path) == b"config" and os.path.exists(own + b"/HEAD"):
            place = repository.view.copies.in_fork(own) if repository.view.copies else own
            top = repository.on_host(
                work_tree_of(repository.git, os.path.dirname(source), place)[1]
            )
            if is_within(top, workspace) and (
                own != repository.common or top != repository.tops.get(b".")
            ):
                set_work_tree(repository.git, own, top)
