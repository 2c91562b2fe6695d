"""Others use the cache between a command's steps. None of that is damage, or a reason to warn."""

import pytest

from snapcache_store.refs import USE_TABLE
from support.faults import places_of
from support.stores import noise

SCRIPT = "cat in.txt"
WORDS = ("--", "sh", "-c", SCRIPT)


def meanwhile(proxy, action, *, at=1):
    """Does something while a request for a listing waits. No store is open then."""
    listings = []

    def fault(_, path):
        if "/list/" in path:
            listings.append(path)
            if len(listings) == at:
                action()

    proxy.fault = fault


@pytest.mark.parametrize(
    "removal", [("gc", "--max-size", "0"), ("forget", *WORDS)], ids=["gc", "forget"]
)
def test_a_record_that_goes_before_its_upload_is_not_sent(machine, proxy, removal):
    ci = machine(proxy.url, write=True)
    # The first two listings look for the record and for batches of subtasks.
    meanwhile(proxy, lambda: ci.snapcache(*removal, check=True), at=3)
    result = ci.run(SCRIPT)
    assert (result.outcome, result.report["warning"]) == ("miss", None)

    ci.env["SNAPCACHE_REMOTE_WRITE"] = "0"
    assert ci.run(SCRIPT).outcome == "miss"
    meanwhile(proxy, lambda: ci.snapcache(*removal, check=True))
    pushed = ci.json("push")
    assert (pushed["records"], pushed["already_there"], pushed["refused"]) == ([], [], [])
    assert "PUT" not in dict(proxy.requests)


def test_a_record_that_another_run_fetches_first_still_hits(machine, proxy):
    machine(proxy.url, write=True).run(SCRIPT)
    laptop = machine(proxy.url)
    meanwhile(proxy, lambda: laptop.snapcache("pull", check=True))
    assert laptop.run(SCRIPT).outcome == "hit"


def test_a_record_that_was_too_large_to_keep_is_fetched_again(machine, folder):
    files, script = {"data.bin": noise(1 << 20)}, "cat data.bin >copy.bin"
    machine(folder, write=True, files=files).run(script)
    laptop = machine(folder, files=files)
    assert laptop.run(script).outcome == "hit"
    assert laptop.json("gc", "--max-size", "500K")["removed"]["records"] == 1
    assert laptop.run(script).outcome == "hit"


def test_a_record_long_in_use_stays_removed(machine, folder):
    machine(folder, write=True).run(SCRIPT)
    laptop = machine(folder)
    laptop.run(SCRIPT)
    with places_of(laptop).open_cache() as store:
        names = [name for name, _ in store.refs.last_uses(b"team/")]
        store.database.write({USE_TABLE + name: bytes(8) for name in names})  # as of 1970
    assert laptop.json("gc")["removed"]["records"] == 0
    laptop.snapcache("forget", *WORDS, check=True)
    assert laptop.run(SCRIPT).outcome == "miss"
