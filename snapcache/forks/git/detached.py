"""Repositories for a copy of a snapshot, whose `.git` files would lead to the host's."""

from __future__ import annotations

import marshal
import os
from typing import TYPE_CHECKING

from snapcache.backends.copy.files import copy_out
from snapcache.backends.stack import Stack
from snapcache.forks.git import layout
from snapcache.forks.git.copies import replace_file, set_work_tree
from snapcache.forks.git.repositories import (
    common_folder_of,
    git_folder_of,
    link_text,
    read_text,
    tops_below,
)
from snapcache.forks.git.sharing import share_store
from snapcache.paths import is_within
from snapcache_store.files import remove_tree, write_atomically

if TYPE_CHECKING:
    from snapcache.backends.copy.backend import Copy

    # A `.git` file in the copy -> its text in the snapshot, and its git folder beside the copy.
    Links = dict[bytes, tuple[bytes, bytes]]

_BESIDE = b".git"
_RECORD = b"/record"


def detach(copy: Copy) -> None:
    """Makes each such file lead to a copy of its repository, which never comes back."""
    view, folder = copy.view, copy.view + _BESIDE
    pointed_for, links = _load(view)
    if pointed_for == view:
        return
    if not pointed_for:
        os.makedirs(folder, 0o700, exist_ok=True)
        links = _copy_repositories(view, folder)
        # Before any link is changed, since that loses its text.
        write_atomically(folder + _RECORD, marshal.dumps((b"/", links)), sync=bool(links))
    for path, (_, name) in links.items():
        _point(view + b"/" + path, folder + b"/" + name)
    if links:
        copy.settle(lambda path: path in links)
    write_atomically(folder + _RECORD, marshal.dumps((view, links)), sync=bool(links))


def clone_detached(view: bytes, new_view: bytes) -> None:
    if os.path.isdir(view + _BESIDE):
        copy_out(Stack(view + _BESIDE), b"", new_view + _BESIDE)


def restore_links(view: bytes, folder: bytes) -> None:
    """In a copy of the copy, makes each `.git` file lead where the snapshot's did."""
    for path, (text, _) in _load(view)[1].items():
        if os.path.isfile(folder + b"/" + path):
            replace_file(folder + b"/" + path, text + b"\n")


def _load(view: bytes) -> tuple[bytes, Links]:
    """The copy that the links were last made for: a clone is at another path."""
    try:
        with open(view + _BESIDE + _RECORD, "rb") as file:
            pointed_for, links = marshal.load(file)
    except (FileNotFoundError, EOFError, ValueError, TypeError):
        return b"", {}
    return pointed_for, links


def _copy_repositories(view: bytes, folder: bytes) -> Links:
    links: Links = {}
    for top in tops_below(view, ()):
        text, own = read_text(top + b"/.git"), git_folder_of(top)
        if not text or not own or is_within(own, os.path.realpath(os.path.dirname(view))):
            continue
        common, name = common_folder_of(own), b"%d" % len(links)
        target = folder + b"/" + name
        remove_tree(target)
        _copy_git_folder(common, target)
        if own != common:
            name += b"/worktrees/" + os.path.basename(own)
            os.mkdir(target + b"/worktrees")
            _copy_git_folder(own, folder + b"/" + name)
            replace_file(folder + b"/" + name + b"/commondir", b"../..\n")
        links[(top + b"/.git")[len(view) + 1 :]] = text, name
    return links


def _copy_git_folder(source: bytes, target: bytes) -> None:
    """Without other checkouts and their git folders, which name the host's paths."""
    left_out = {b"worktrees", b"modules", *layout.STORES}
    for name in os.listdir(source):
        if layout.is_transient(name) or os.path.lexists(source + b"/" + name + b"/.git"):
            left_out.add(name)
    copy_out(Stack(source, (), left_out), b"", target)
    for store in layout.STORES:
        share_store(source + b"/" + store, target + b"/" + store)


def _point(link: bytes, own: bytes) -> None:
    if not os.path.isfile(link):
        return
    replace_file(link, link_text(own))
    if os.path.exists(own + b"/commondir"):
        replace_file(own + b"/gitdir", link + b"\n")
    if any(b"worktree" in read_text(own + b"/" + name).lower() for name in layout.CONFIGS):
        from snapcache.forks.git.program import Git

        set_work_tree(Git(), own, os.path.dirname(link))
