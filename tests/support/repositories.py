"""Workspaces that git keeps, in each of its layouts."""

import re

from support.tools import need

FIRST = "seq 20 >a; echo b >b; git add .; git commit -qm first"
# Each is run in the world's root, and leaves `work` on the branch main.
LAYOUTS = {
    "plain": f"cd work; git init -q -b main; {FIRST}",
    "linked": f"git init -q -b trunk top; cd top; {FIRST}; git worktree add -q -b main ../work",
    "submodule": f"""git init -q -b main origin; (cd origin; {FIRST})
        git init -q; rmdir work; git submodule add -q "$PWD/origin" work; git commit -qm outer""",
    "bare": f"""git init -q -b main origin; (cd origin; {FIRST})
        git clone -q --bare origin bare.git; git -C bare.git worktree add -q ../work main""",
}
# Equal commands then make equal commits.
ENVIRONMENT = {
    **{f"GIT_{who}_NAME": "t" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "t@example.org" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "@1700000000 +0000" for who in ("AUTHOR", "COMMITTER")},
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_COUNT": "3",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
    "GIT_CONFIG_KEY_1": "gc.reflogExpire",
    "GIT_CONFIG_VALUE_1": "never",
    "GIT_CONFIG_KEY_2": "gc.reflogExpireUnreachable",
    "GIT_CONFIG_VALUE_2": "never",
    "GIT_EDITOR": "true",
}
STATE = """git for-each-ref; git status --porcelain=v2 --branch --untracked-files=all
    git ls-files --stage -v; git stash list --format='%H %gs'"""


def prepare(world, layout, backend):
    """Gives the world `inside(script)` for the fork `n`, `once(script)` and `apply()`."""
    need("git")
    world.env |= ENVIRONMENT
    world.sh("set -e; " + LAYOUTS[layout], cwd="..")

    def fork(script, *flags, **options):
        words = ("-q", "--backend", backend, *flags, "--", "sh", "-ec", script)
        return world.snapcache("fork", *words, **options)

    world.fork, world.backend = fork, backend
    world.inside = lambda script, name="n": fork(script, "--name", name, check=True).stdout.decode()
    world.once = lambda script, **options: fork(script, "--write-back", **options)
    world.apply = lambda name="n", **options: world.snapcache("forks", "apply", name, **options)
    return world


def advised_merges(result):
    return re.findall(r"run `(git [^`]*)`", result.stderr.decode())


def assert_sound(world):
    checked = world.call("git", "fsck", "--strict", "--no-dangling", "--no-progress")
    said = (checked.stdout + checked.stderr).splitlines()
    assert (checked.returncode, [line for line in said if b"notice:" not in line]) == (0, [])
    litter = "-name '*.lock' -o -name '*snapcache-conflict*' -o -name '*.snapcache'"
    assert world.sh(f'find "$(git rev-parse --git-common-dir)" {litter}') == ""
