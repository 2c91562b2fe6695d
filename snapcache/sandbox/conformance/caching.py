"""Setups and cached commands. Whether or not a backend can cache, the result is the same."""

from __future__ import annotations

from snapcache.errors import SnapcacheError
from snapcache.sandbox.conformance.trial import Trial, native, raises, same
from snapcache.sandbox.errors import NativeCommandError
from snapcache.sandbox.handle import list_sandboxes


@native
def check_setup(trial: Trial) -> None:
    lines = ["mkdir node_modules && cp top.txt node_modules/dep", "echo more >> node_modules/dep"]
    for text in ("top\n", "top\n", "new\n"):
        (trial.folder / "top.txt").write_text(text)
        with trial.open(setup=lines, frozen=True) as box:
            same((box.fs.read_text("node_modules/dep"), box.changes()), (text + "more\n", []))


def check_a_failed_setup_leaves_no_sandbox(trial: Trial) -> None:
    with raises(SnapcacheError) as caught:
        trial.open(setup="echo the' 'cause >&2; exit 3", name="unfinished")
    same("the cause" in str(caught[0]), not isinstance(caught[0], NativeCommandError))
    same("unfinished" in list_sandboxes(snapcache_dir=trial.snapcache_dir), False)


@native
def check_a_cached_command(trial: Trial) -> None:
    outcomes = []
    for text in ("one", "one", "two"):
        trial.fs.write("in", text)
        result = trial.box.exec("tr a-z A-Z < in > out; cat in", cache=True)
        same((result.exit_code, result.stdout), (0, text.encode()))
        same((trial.fs.read_text("out"), bool(result.reason)), (text.upper(), True))
        trial.fs.rm("out")
        outcomes.append(result.outcome)
    same(outcomes in (["miss", "hit", "miss"], ["uncached"] * 3), True)
