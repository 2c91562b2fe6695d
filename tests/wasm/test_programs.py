import os
import threading
import time

import pytest

from snapcache.errors import UsageError
from snapcache.wasm.errors import OutputLimitExceededError
from snapcache.wasm.folder_source import FolderSource
from snapcache.wasm.grants import Change, Grant
from snapcache.wasm.limits import Limits
from snapcache.wasm.programs import run_program
from support.wasm import contents, wat

ENOENT, ELOOP, ENOTCAPABLE = 44, 32, 76
YEAR_2000 = 946_684_800


@pytest.fixture
def granted(tmp_path):
    (tmp_path / "secret").write_text("secret")
    folder = tmp_path / "in"
    (folder / "sub").mkdir(parents=True)
    (folder / "a").write_text("first")
    (folder / "sub/inside").symlink_to("../a")
    (folder / "relative").symlink_to("../secret")
    (folder / "absolute").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to("..")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "fifo")
    with FolderSource(bytes(folder)) as source:
        yield source


@pytest.mark.parametrize(
    ("path", "errno"),
    [
        (b"a", 0),
        (b"sub/inside", 0),
        (b"../secret", ENOENT),
        (b"sub/../../secret", ENOENT),
        (b"../../secret", ENOTCAPABLE),
        (b"/etc/passwd", ENOTCAPABLE),
        (b"relative", ENOENT),
        (b"up/secret", ENOENT),
        (b"absolute", ENOTCAPABLE),
        (b"loop", ELOOP),
        (b"fifo", ENOENT),
    ],
)
def test_no_path_leads_outside(granted, path, errno):
    result = run_program(wat("open"), [b"open"], stdin=path, grants=[Grant(b"/in", granted)])
    assert result.exit_code == errno


def test_a_link_swapped_in_during_the_run_is_not_followed(granted, tmp_path):
    assert granted.look(b"sub").kind == "d"
    (tmp_path / "in/sub").rename(tmp_path / "moved")
    (tmp_path / "in/sub").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="can't be read"):
        granted.read(b"sub/secret", 0, 10)


def test_inputs_are_read_only(steps, granted, tmp_path):
    attempts = ["write in/a x", "append in/a x", "write in/b x", "truncate in/a 0", "unlink in/a"]
    attempts += ["mkdir in/d", "rename in/a in/b", "symlink in/l a", "write elsewhere x"]
    attempts += ["link in/a in/b", "settime in/a 5", "settime in 5"]
    printed, result = steps(*attempts, grants=[Grant(b"/in", granted)])
    assert printed == ["EROFS"] * len(attempts)
    assert result.changes == {}
    assert (tmp_path / "in/a").read_text() == "first"


def test_a_guest_can_leave_no_link_that_leads_outside(steps):
    printed, result = steps(
        *["symlink out/l ../x", "symlink out/l /etc", "mkdir out/d", "symlink out/d/top .."],
        *["symlink out/l d/top/..", "rename out/d/top out/top"],
        *["mkdir out/d/e", "symlink out/d/e/top ../..", "rename out/d/e out/e"],
        grants=[Grant(b"/out", writable=True)],
    )
    assert printed == ["EPERM", "EPERM", "", "", "EPERM", "EPERM", "", "", "EPERM"]
    links = [change for change in result.changes[b"/out"] if change.kind == "l"]
    assert links == [Change(b"d/e/top", "l", b"../.."), Change(b"d/top", "l", b"..")]


def test_a_hard_link_stays_within_one_grant(steps, granted):
    printed, result = steps(
        *["link in/a out/a", "mkdir out/d", "symlink out/d/top ..", "link out/d/top out/top"],
        grants=[Grant(b"/in", granted), Grant(b"/out", writable=True)],
    )
    assert printed == ["EXDEV", "", "", "EPERM"]
    assert [change.path for change in result.changes[b"/out"]] == [b"d", b"d/top"]


def test_each_name_of_a_file_counts_against_the_output_limit(steps):
    options = {"grants": [Grant(b"/", writable=True)], "limits": Limits(output=10)}
    at_the_limit = ["write a 12345", "link a b", "unlink a", "link b c"]
    assert steps(*at_the_limit, **options)[0] == [""] * 4
    for more in ("link b d", "append b 6"):
        with pytest.raises(OutputLimitExceededError):
            steps(*at_the_limit, more, **options)


def test_a_path_may_climb_from_one_grant_to_another(steps, granted):
    grants = [Grant(b"/in", granted), Grant(b"/out", writable=True)]
    assert steps("read out/../in/a", grants=grants)[0] == ["first"]


def test_an_inner_grant_hides_what_the_outer_has_there(steps, granted):
    printed, result = steps(
        *["list sub", "write sub/b x", "read a", "rename sub/b b", "rmdir sub"],
        grants=[Grant(b"/", granted), Grant(b"/sub", writable=True)],
    )
    assert printed == [". .. ", "", "first", "EROFS", "EBUSY"]
    assert result.changes == {b"/sub": [Change(b"b", "f", b"x")]}


def test_listings_inodes_and_times_do_not_depend_on_the_disk(steps, tmp_path):
    seen = []
    for order in ("cab", "bca"):
        (tmp_path / order).mkdir()
        for name in order:
            (tmp_path / order / name).write_text(name)
            os.utime(tmp_path / order / name, (0, order.index(name)))
        with FolderSource(bytes(tmp_path / order)) as source:
            seen.append(steps("rawlist .", "stat b", grants=[Grant(b"/", source)]))
    assert contents(tmp_path / "cab") == contents(tmp_path / "bca")
    assert seen[0] == seen[1]
    assert seen[0][0] == [". #1 .. #1 a #2 b #3 c #4 ", f"#3 {YEAR_2000}"]


def test_a_listing_longer_than_one_buffer_is_whole(steps):
    printed, _ = steps("many . 900", "list .", grants=[Grant(b"/", writable=True)])
    assert printed[1].split() == [".", "..", *sorted(map(str, range(900)))]


def test_the_clock_is_fixed_and_a_sleep_moves_it(steps):
    printed, _ = steps("time", "sleep 25", "time")
    assert printed == [f"{YEAR_2000}.000", "", f"{YEAR_2000}.025"]


def test_randomness_follows_the_seed(steps):
    first, again, other = (steps("random", "random", seed=seed)[0] for seed in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 4


def test_the_environment_is_only_what_is_given(steps):
    assert steps("env", environment={b"B": b"2", b"A": b"=1"})[0] == ["A==1 B=2 "]


@pytest.mark.parametrize(("code", "seen"), [(0, 0), (3, 3), (200, 200), (-1, 255), (256, 1)])
def test_exit_codes(steps, code, seen):
    assert steps(f"exit {code}")[1].exit_code == seen


def test_how_a_pipe_is_fed_changes_nothing():
    reader, writer = os.pipe()

    def drip():
        for _ in range(5):
            os.write(writer, b"x" * 1000)
            time.sleep(0.02)
        os.close(writer)

    threading.Thread(target=drip).start()
    dripped, whole = [], []
    from_pipe = run_program(wat("cat"), [b"cat"], stdin=reader, stdout=dripped.append)
    os.close(reader)
    assert from_pipe == run_program(wat("cat"), [b"cat"], stdin=b"x" * 5000, stdout=whole.append)
    assert dripped == whole == [b"x" * 4096, b"x" * 904]
