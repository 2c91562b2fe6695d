"""What each kind of call answers, beside wasmtime's own WASI where that has an answer."""

import struct

import pytest

from snapcache.wasm.wasi import rights
from snapcache.wasm.wasi.abi import START_OF_TIME_NS
from support.raw_wasi import RESULT, VECTOR, ours, wasmtimes

# The grant, and then what each script opens first.
TOP, FILE, FOLDER, NEXT, CLOSED = 3, 4, 5, 6, 99
FOLLOW = 1
CREATE, ONLY_FOLDER, TRUNCATE = 1, 2, 8
ACCESSED, ACCESSED_NOW, MODIFIED, MODIFIED_NOW = 1, 2, 4, 8
BOTH_WAYS = rights.READ | rights.WRITE


def opening(path, *, at=TOP, how=0, asked=rights.READ, lookup=FOLLOW):
    return "path_open", at, lookup, path, how, asked, 0, 0, RESULT


def status(path):
    return "path_filestat_get", TOP, 0, path, RESULT


OPENINGS = [opening("file", asked=BOTH_WAYS), opening("dir", how=ONLY_FOLDER)]


@pytest.fixture
def folder(tmp_path):
    top = tmp_path / "top"
    (top / "dir/sub").mkdir(parents=True)
    (top / "file").write_text("text")
    for name, text in {"dir/up": "../file", "to_dir": "dir", "to_file": "file"}.items():
        (top / name).symlink_to(text)
    return top


def errors(calls, folder, run=ours):
    return [errno for errno, _ in run([*OPENINGS, *calls], folder)[len(OPENINGS) :]]


def fields(layout, calls, folder, run=ours):
    """Of the last call's result."""
    answers = run([*OPENINGS, *calls], folder)
    assert not any(errno for errno, _ in answers)
    return struct.unpack_from(layout, answers[-1][1])


# Each row is a call and its errno; a third item is wasmtime's, where WASI allows both.
KINDS = {
    "folders": [
        (("fd_seek", FOLDER, 0, 0, RESULT), "BADF"),
        (("fd_tell", FOLDER, RESULT), "BADF"),
        (("fd_read", FOLDER, VECTOR, 1, RESULT), "ISDIR", "BADF"),
        (("fd_pread", FOLDER, VECTOR, 1, 0, RESULT), "ISDIR", "BADF"),
        (("fd_write", FOLDER, VECTOR, 1, RESULT), "BADF"),
        (("fd_pwrite", FOLDER, VECTOR, 1, 0, RESULT), "BADF"),
        (("fd_filestat_set_size", FOLDER, 0), "BADF"),
        (("fd_allocate", FOLDER, 0, 1), "BADF"),
        (("fd_advise", FOLDER, 0, 1, 0), "BADF"),
        (("fd_sync", FOLDER), "", "BADF"),
        (opening("dir", asked=BOTH_WAYS), "ISDIR"),
        (opening("dir", how=ONLY_FOLDER, asked=BOTH_WAYS), "ISDIR"),
        (opening("dir", how=CREATE), "ISDIR"),
        (opening("dir", how=TRUNCATE, asked=BOTH_WAYS), "ISDIR"),
        (opening("to_dir", how=ONLY_FOLDER, lookup=0), "LOOP"),
    ],
    "climbing": [
        (opening("sub/..", at=FOLDER), ""),
        (opening("..", at=FOLDER), "NOTCAPABLE", "PERM"),
        (opening("sub/../../dir", at=FOLDER), "NOTCAPABLE", "PERM"),
        (opening("up", at=FOLDER), "NOTCAPABLE", "PERM"),
        (opening("dir/up"), ""),
        (("path_filestat_get", FOLDER, 0, "../file", RESULT), "NOTCAPABLE", "PERM"),
        (("path_create_directory", FOLDER, "../new"), "NOTCAPABLE", "PERM"),
        (("path_unlink_file", FOLDER, "../file"), "NOTCAPABLE", "PERM"),
        (("path_rename", TOP, "file", FOLDER, "../new"), "NOTCAPABLE", "PERM"),
        (("path_link", FOLDER, 0, "../file", TOP, "new"), "NOTCAPABLE", "PERM"),
    ],
    "time flags": [
        (("fd_filestat_set_times", FILE, 1, 2, ACCESSED | ACCESSED_NOW), "INVAL"),
        (("fd_filestat_set_times", FILE, 1, 2, MODIFIED | MODIFIED_NOW), "INVAL"),
        (("fd_filestat_set_times", FILE, 1, 2, ACCESSED_NOW | MODIFIED), ""),
        (("fd_filestat_set_times", FOLDER, 1, 2, MODIFIED), ""),
        (("fd_filestat_set_times", 0, 1, 2, MODIFIED), "BADF"),
        (("path_filestat_set_times", TOP, 0, "file", 1, 2, ACCESSED | ACCESSED_NOW), "INVAL"),
        (("path_filestat_set_times", TOP, 0, "file", 1, 2, MODIFIED | MODIFIED_NOW), "INVAL"),
        (("path_filestat_set_times", TOP, 0, "absent", 1, 2, MODIFIED), "NOENT"),
    ],
    "slashes": [
        (opening("file/"), "NOTDIR"),
        (opening("to_file/"), "NOTDIR"),
        (opening("to_dir/", lookup=0), ""),
        (opening("new/", how=CREATE, asked=BOTH_WAYS), "ISDIR"),
        (("path_symlink", "file", TOP, "new/"), "NOENT"),
        (("path_symlink", "file", TOP, "file/"), "NOTDIR"),
        (("path_symlink", "file", TOP, "dir/"), "EXIST"),
        (("path_link", TOP, 0, "file", TOP, "new/"), "NOENT"),
        (("path_unlink_file", TOP, "file/"), "NOTDIR"),
        (("path_create_directory", TOP, "file/"), "EXIST"),
        (("path_create_directory", TOP, "made//"), ""),
        (("path_rename", TOP, "made/", TOP, "moved/"), ""),
        (("path_remove_directory", TOP, "moved/"), ""),
    ],
    "hard links": [
        (("path_link", TOP, 0, "file", FOLDER, "twin"), ""),
        (("path_link", TOP, 0, "file", FOLDER, "twin"), "EXIST"),
        (("path_link", TOP, 0, "absent", TOP, "new"), "NOENT"),
        (("path_link", TOP, 0, "dir", TOP, "new"), "PERM"),
        (("path_link", TOP, 0, "to_dir", TOP, "new"), ""),
        (("path_link", TOP, FOLLOW, "to_file", TOP, "followed"), "", "INVAL"),
    ],
    "sockets": [
        (call, errno)
        for number, errno in ((1, "NOTSOCK"), (FILE, "NOTSOCK"), (TOP, "NOTSOCK"), (CLOSED, "BADF"))
        for call in (
            ("sock_accept", number, 0, RESULT),
            ("sock_recv", number, VECTOR, 1, 0, RESULT, RESULT),
            ("sock_send", number, VECTOR, 1, 0, RESULT),
            ("sock_shutdown", number, 1),
        )
    ],
}


@pytest.mark.parametrize("kind", KINDS)
def test_errors(folder, kind):
    rows = KINDS[kind]
    calls = [row[0] for row in rows]
    assert errors(calls, folder) == [row[1] for row in rows]
    assert errors(calls, folder, wasmtimes) == [row[-1] for row in rows]


@pytest.mark.parametrize("run", [ours, wasmtimes])
def test_two_names_share_their_bytes_and_times(folder, run):
    calls = [
        ("path_link", TOP, 0, "file", TOP, "twin"),
        ("fd_filestat_set_size", FILE, 9),
        ("fd_filestat_set_times", FILE, 11, 22, ACCESSED | MODIFIED),
        ("path_filestat_set_times", TOP, FOLLOW, "to_file", 33, 44, MODIFIED),
        ("path_filestat_set_times", TOP, 0, "to_file", 55, 66, ACCESSED | MODIFIED),
        status("twin"),
    ]
    assert fields("<24xQQQQ", calls, folder, run) == (2, 9, 11, 44)


def test_a_change_is_stamped_by_the_guests_clock(folder):
    tick, then = ("clock_time_get", 0, 0, RESULT), START_OF_TIME_NS + 1000
    setting = ("fd_filestat_set_times", FILE, 1, 2, ACCESSED | MODIFIED)
    for change, times in {
        ("fd_write", FILE, VECTOR, 1, RESULT): (1, then, then),
        ("fd_filestat_set_times", FILE, 0, 0, ACCESSED_NOW): (then, 2, then),
        ("path_link", TOP, 0, "file", TOP, "twin"): (1, 2, then),
    }.items():
        assert fields("<40xQQQ", [setting, tick, change, status("file")], folder) == times


def test_an_input_takes_no_time_through_its_descriptor(folder):
    calls = [opening("file"), ("fd_filestat_set_times", FILE, 1, 2, MODIFIED)]
    assert ours(calls, folder, writable=False)[-1][0] == "ROFS"


def test_a_descriptor_has_only_the_rights_of_its_kind(folder):
    (of_file,), (of_folder,) = (
        fields("<8xQ", [("fd_fdstat_get", number, RESULT)], folder) for number in (FILE, FOLDER)
    )
    for_files = BOTH_WAYS | rights.SEEK | rights.TELL | rights.SET_SIZE | rights.ALLOCATE
    for_folders = rights.OPEN | rights.LIST | rights.UNLINK
    both = for_files | for_folders
    assert (of_file & both, of_folder & both) == (for_files, for_folders)


def test_a_right_that_is_given_up_is_enforced_and_never_comes_back(folder):
    of_file = {
        rights.READ: ("fd_read", FILE, VECTOR, 1, RESULT),
        rights.WRITE: ("fd_write", FILE, VECTOR, 1, RESULT),
        rights.SEEK: ("fd_seek", FILE, 1, 0, RESULT),
        rights.TELL: ("fd_tell", FILE, RESULT),
        rights.SET_SIZE: ("fd_filestat_set_size", FILE, 1),
        rights.SET_TIMES: ("fd_filestat_set_times", FILE, 1, 2, MODIFIED),
        rights.STATUS: ("fd_filestat_get", FILE, RESULT),
    }
    of_folder = {
        rights.CREATE_FILE: opening("new", at=FOLDER, how=CREATE),
        rights.PATH_SET_SIZE: opening("new", at=FOLDER, how=TRUNCATE),
        rights.OPEN: opening("new", at=FOLDER),
        rights.LINK_TO: ("path_link", TOP, 0, "file", FOLDER, "twin"),
        rights.UNLINK: ("path_unlink_file", FOLDER, "new"),
        rights.LIST: ("fd_readdir", FOLDER, RESULT, 0, 0, RESULT),
    }
    calls = []
    for number, held, uses in (
        (FILE, rights.OF_FILE, of_file),
        (FOLDER, rights.OF_FOLDER, of_folder),
    ):
        for right, use in uses.items():
            setting = ("fd_fdstat_set_rights", number)
            calls += [use, (*setting, held & ~right, rights.ALL), use, (*setting, held, rights.ALL)]
            held &= ~right
    assert errors(calls, folder) == ["", "", "NOTCAPABLE", "NOTCAPABLE"] * (len(calls) // 4)


def test_a_right_that_a_folder_withholds_is_missing_all_the_way_down(folder):
    passed_on = rights.ALL & ~rights.WRITE & ~rights.CREATE_FOLDER
    calls = [
        ("fd_fdstat_set_rights", TOP, rights.OF_FOLDER, passed_on),
        opening("dir"),
        opening("new", at=NEXT, how=CREATE, asked=BOTH_WAYS),
        ("path_create_directory", NEXT, "new"),
        ("path_create_directory", TOP, "new"),
    ]
    assert errors(calls, folder) == ["", "", "NOTCAPABLE", "NOTCAPABLE", ""]


def test_without_grants_only_a_module_that_uses_folders_gets_the_root():
    probe = ("fd_fdstat_get", TOP, RESULT)
    assert ours([probe])[0][0] == "BADF"
    assert [errno for errno, _ in ours([probe, status("."), status("x")])] == ["", "", "NOENT"]
