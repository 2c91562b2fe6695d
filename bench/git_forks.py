"""A warm fork of a git repository, against release 0.1.0, which gave git's files no thought."""

import time
from itertools import count

from harness import (
    SETTLING_SECONDS,
    SNAPCACHE,
    Contender,
    call,
    environment,
    figure_row,
    race,
    ratio_row,
    run_module,
)
from installing import installed_release

SETUP = "mkdir node_modules && echo installed > node_modules/dep"
GIT = "git -c user.name=bench -c user.email=bench@example.test -c gc.auto=0"
RELEASE = "release 0.1.0"
# With 30, the median moves by 0.03 between runs, which is more than the margin.
ROUNDS = 150


def measure(folder):
    programs = {"ours": SNAPCACHE, RELEASE: installed_release(folder / "release")}
    envs = {name: environment(folder / f"cache-{n}") for n, name in enumerate(programs)}
    env, names = envs["ours"], count()

    def warm_fork(top, who="ours", options=""):
        def act():
            flags = options.replace("NEW", f"n{next(names)}").split()
            return call(
                [programs[who], "fork", "--setup", SETUP, *flags, "--", "true"], top, envs[who]
            )

        act()
        return Contender(act, expect="snapcache: hit")

    small = repository(folder / "small", env, files=100)
    packed = repository(folder / "packed", env, files=100, refs=10_000)
    loose = repository(folder / "loose", env, files=100, refs=10_000, is_packed=False)
    large = repository(folder / "large", env, files=20_000)
    call(f"{GIT} worktree add -q ../linked", packed, env)
    time.sleep(SETTLING_SECONDS)

    for what, top, options in (
        ("warm fork, 100 files", small, ""),
        ("warm fork, 10,000 packed refs", packed, ""),
        ("warm fork, 10,000 loose refs", loose, ""),
        ("warm fork, 20,000 files", large, ""),
        ("warm fork, linked worktree, 10,000 packed refs", folder / "linked", ""),
        ("new named fork, 10,000 packed refs", packed, "--name NEW"),
        ("warm fork with --write-back, 10,000 packed refs", packed, "--write-back"),
    ):
        times = race({who: warm_fork(top, who, options) for who in programs}, ROUNDS)
        yield ratio_row(what, times, "ours", RELEASE, at_most=1.2)

    tops = {"100 files, one ref": small, "10,000 packed refs": packed, "20,000 files": large}
    times = race({name: warm_fork(top) for name, top in tops.items()}, ROUNDS)
    for name in list(tops)[1:]:
        yield ratio_row(f"warm fork, {name}", times, name, "100 files, one ref", at_most=1.2)
    for name, top in tops.items():
        before = own_kilobytes(folder / "cache-0/data")
        warm_fork(top, options="--name NEW")
        added = own_kilobytes(folder / "cache-0/data") - before
        yield figure_row(f"disk space of a named fork, {name}", added, "kB", at_most=200)


def repository(top, env, *, files, refs=0, is_packed=True):
    for number in range(files):
        path = top / f"src/{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n")
    call(f"{GIT} init -q && {GIT} add . && {GIT} commit -qm first && {GIT} gc -q", top, env)
    call(f"seq -f 'create refs/tags/v%g HEAD' {refs} | {GIT} update-ref --stdin", top, env)
    if is_packed:
        call(f"{GIT} pack-refs --all", top, env)
    return top


def own_kilobytes(folder):
    """A file that is linked to one of the repository's takes no more room."""
    statuses = ((path.is_dir(), path.lstat()) for path in folder.rglob("*"))
    return (
        sum(status.st_blocks for is_dir, status in statuses if is_dir or status.st_nlink == 1) // 2
    )


if __name__ == "__main__":
    run_module(measure)
