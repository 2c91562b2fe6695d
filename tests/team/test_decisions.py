"""The team cache's pure decisions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcache.errors import UsageError
from snapcache.service.access import Tokens
from snapcache.service.folder_storage import least_used
from snapcache.service.server import check_exposure
from snapcache.team import formats, layout
from snapcache.team.address import parse_address
from snapcache.team.batch_choice import Label, worth_fetching
from snapcache.team.download import joined
from snapcache.team.errors import DownError, NotWorthWaitingError
from snapcache.team.wait_budget import WaitBudget
from snapcache_store.errors import DamagedError

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
places = st.builds(
    lambda pack, start, length: formats.Place(bytes([pack]) * 32, start, start + length),
    st.integers(0, 2),
    st.integers(0, 200_000),
    st.integers(1, 50_000),
)
indexes = st.dictionaries(st.binary(min_size=8, max_size=8), places, max_size=20)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" S3://builds/cache/ \n", "s3://builds/cache"),
        ("HTTPS://Cache.Example:8443/", "https://cache.example:8443"),
        ("/mnt/team cache/", "file:///mnt/team cache"),
        ("file://localhost/mnt/team%20cache", "file:///mnt/team cache"),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert str(parse_address(typed)) == meant


@pytest.mark.parametrize(
    "typed",
    [
        *("builds", "ftp://a", "s3://", "s3:a", "file://relative/path", "http://a:port"),
        *("http://[", "http://a/../b", "s3://a?endpoint=b", "http://a/%00", "s3://a\nb"),
    ],
)
def test_bad_addresses(typed):
    with pytest.raises(ValueError, match=r"URL|path|line"):
        parse_address(typed)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_tokens_are_required_off_loopback(host):
    check_exposure(host, Tokens([], [b"writes"]))
    with pytest.raises(UsageError, match="tokens are required"):
        check_exposure(host, Tokens([], []))


def test_patience_outlasts_a_steady_line_but_not_the_command():
    wait_budget = WaitBudget(3)
    wait_budget.limit_download(command_seconds=60)
    for _ in range(66):
        wait_budget.note(1, 200_000, 0)
    with pytest.raises(NotWorthWaitingError):
        wait_budget.note(1, 200_000, 0)


def test_a_fast_start_buys_no_long_silence():
    wait_budget = WaitBudget(3)
    wait_budget.note(0.1, 1 << 30, 100)
    with pytest.raises(DownError):
        wait_budget.note(3.1, 0, 0)


def test_a_new_entry_sorts_first_even_after_one_from_the_future():
    ahead = layout.EntryName("records", "800000000000", "")
    assert layout.new_stamp(ahead) < ahead.stamp < layout.new_stamp(None)


@seeded
@given(indexes, st.integers(0), st.integers(1, 255))
def test_an_index_comes_back_whole_and_damage_is_no_crash(index, at, flipped):
    dated = formats.DatedIndex(index, {pack: 1000 + pack[0] for pack, _, _ in index.values()})
    data = bytearray(formats.encode_index(dated))
    assert formats.decode_index(bytes(data)) == dated
    data[at % len(data)] ^= flipped
    try:
        damaged = formats.decode_index(bytes(data))
    except DamagedError:
        return
    assert all(0 <= p.start < p.end <= formats.MAX_PACK_SIZE for p in damaged.places.values())


@seeded
@given(st.lists(places, max_size=20))
def test_joined_ranges_cover_each_place_once(wanted):
    ranges = joined(wanted)
    for place in wanted:
        covers = [
            r.pack == place.pack and r.start <= place.start < place.end <= r.end for r in ranges
        ]
        assert sum(covers) == 1


@seeded
@given(st.dictionaries(st.integers(0, 99), st.integers(1, 9)), st.integers(-5, 60))
def test_eviction_takes_the_oldest_and_no_more(sizes, excess):
    expected, freed = set(), 0
    for used in sorted(sizes):
        if freed < excess:
            expected.add(str(used))
            freed += sizes[used]
    assert set(least_used(((u, size, str(u)) for u, size in sizes.items()), excess)) == expected


@pytest.mark.parametrize(
    ("sizes", "chosen"),
    [
        ([900] * 5, [0, 1, 2]),
        ([100, 850, 900, 900], [0, 1, 2]),
        ([100, 100, 400, 100, 900, 900], [0, 1, 2, 3, 4]),
        ([100] * 40 + [900], [*range(15), 40]),
        ([200, 1700, 200, 200, 2000, 200], range(5)),
        ([2000, 2010, 2000, 2020, 2050], range(3)),
    ],
)
def test_batches_are_fetched_back_to_the_last_full_one(sizes, chosen):
    names = [layout.EntryName("f", str(n), "d", "line", "make") for n in range(len(sizes))]
    listed = dict(zip(names, sizes, strict=True))
    assert worth_fetching(listed, Label("line", "make")) == [names[n] for n in chosen]
    assert worth_fetching(listed, Label("another line", "make")) == names[:1]
    assert worth_fetching(listed, Label("another line", "ninja")) == []
