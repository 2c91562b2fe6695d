"""The stored names are the format, whatever the attributes are called."""

import pickle

import pytest

from snapcache.forks.setup.steps import Installed
from snapcache.records import record as kinds
from snapcache.records.record import Group, Observation, Record
from snapcache_store.errors import DamagedError
from snapcache_store.packing import pack, unpack

DIGEST = bytes(range(32))
RECORD = {
    "argv": (b"make",),
    "folder": b"src",
    "workspace": b"/project",
    "parts": {"$CC": bytes(16)},
    "created": 2.5,
    "seconds": 1.5,
    "observations": (b"in", bytes(4) + DIGEST + b"\1", ((1, 0o644, None, True),)),
    "orders": (((True, (b"in",)), (False, (b"out",))),),
    "climbed": (b"/above",),
    "changes": (b"out", bytes(4) + DIGEST + b"\7" + bytes(7), ((2, 0o755, None, True),)),
    "outputs": (b"dist",),
    "log": DIGEST,
    "log_size": 9,
    "offsets": ((0, 3),),
    "snapshot": DIGEST[::-1],
    "details": {"fuel_used": 4},
}


def test_a_record_keeps_its_stored_form():
    record = Record.decode(pack(RECORD))
    assert unpack(record.encode()) == RECORD
    assert record.observations == (Observation(b"in", kinds.FILE, 0o644, DIGEST, is_own=True),)
    assert record.orders == ((Group(True, (b"in",)), Group(False, (b"out",))),)
    assert (record.folder, record.workspace, record.log) == (b"src", b"/project", DIGEST)


@pytest.mark.parametrize(
    "damage",
    [{"novel": 1}, {"orders": 1}, {"orders": (b"",)}, {"orders": ((1,),)}, {"orders": (((1,),),)}],
)
def test_a_malformed_record_is_damage(damage):
    with pytest.raises(DamagedError, match="malformed"):
        Record.decode(pack({**RECORD, **damage}))


def test_what_a_setup_installed_keeps_its_stored_form():
    names = ("outputs", "made", "removed", "holders", "unlayered", "changed", "compiled")
    stored = {name: (name.encode(),) for name in names}
    assert Installed.checked(stored).stored() == stored
    assert Installed(made=[b"made"]).stored() == {**dict.fromkeys(names, ()), "made": (b"made",)}
    assert Installed.checked({}).holders == ()


def test_a_row_takes_its_fields_as_a_named_tuple_does():
    row = Observation(b"a", kinds.LINK, value=b"b")
    assert row == (b"a", kinds.LINK, None, b"b", False)
    assert row._replace(path=b"c") == (b"c", kinds.LINK, None, b"b", False)
    assert pickle.loads(pickle.dumps(row)).value == b"b"
    for values, named in (
        ((b"a",), {}),
        ((*row, 0), {}),
        (row, {"kind": 0}),
        ((b"a", 0), {"x": 0}),
    ):
        with pytest.raises(TypeError, match="takes path, kind"):
            Observation(*values, **named)
