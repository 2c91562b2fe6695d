"""The pure decisions about pauses, failures, listings, proxies and credentials."""

import random
from email.message import Message
from urllib.parse import urlsplit

import pytest

from snapcache.team.address import parse_address
from snapcache.team.backoff import Backoff, rest_after
from snapcache.team.certificates import Authorities
from snapcache.team.credentials.sources import Source, source_of, usable
from snapcache.team.errors import BusyError, DownError, PassingError, RemoteError
from snapcache.team.failures import refusal
from snapcache.team.http_dates import retry_delay
from snapcache.team.listing import PAGE_SIZE, FirstKeys
from snapcache.team.proxies import proxy_for
from support.cloud import self_signed

ACCOUNT = "AZURE_STORAGE_ACCOUNT_NAME=team"


def pauses(patience, error, chance=1):
    """Until it gives up; and the rest that follows."""
    backoff, taken = Backoff(patience), []
    try:
        while True:
            taken.append(backoff.pause_after(error, chance))
    except DownError as last:
        return taken, rest_after(last)


@pytest.mark.parametrize("chance", [0, 1])
def test_pauses_grow_and_fill_the_timeout(chance):
    taken, rest = pauses(3, BusyError(""), chance)
    assert taken[2] == 2 * taken[1] == 4 * taken[0]
    assert 2.9 < sum(taken) < 3 and len(taken) < 12 and rest == 30


def test_each_failure_has_its_pauses_and_its_rest():
    assert pauses(3, BusyError("", 1)) == ([1, 1], 30)
    assert pauses(3, BusyError("", 5)) == ([], 5)
    assert pauses(3, BusyError("", 10**9)) == ([], 300)
    assert pauses(3, PassingError("")) == ([0.05, 0.2], 300)
    assert pauses(3, DownError("")) == ([], 300)
    assert sum(pauses(float("inf"), BusyError(""))[0]) < 300


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *((" 2 ", 2), ("0.5", 0.5), ("Sun, 06 Nov 1994 08:49:40 GMT", 3)),
        *(
            (text, 0)
            for text in ("", "-1", "nan", "soon", "9" * 400, "Sun, 06 Nov 1990 08:49:40 GMT")
        ),
    ],
)
def test_retry_after(text, seconds):
    headers = Message()
    headers["Date"], headers["Retry-After"] = "Sun, 06 Nov 1994 08:49:37 GMT", text
    assert retry_delay(headers) == seconds


@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (400, "ExpiredToken", RemoteError, "refused the credentials (ExpiredToken)"),
        (400, "InvalidRequest", RemoteError, "400 (InvalidRequest): in \\x1b[31m two lines"),
        (400, "RequestTimeout", PassingError, "400 (RequestTimeout)"),
        (403, "RequestTimeTooSkewed", RemoteError, "(RequestTimeTooSkewed); set this machine's"),
        (404, "ContainerNotFound", RemoteError, "no bucket named builds (ContainerNotFound)"),
        (500, "InternalError", PassingError, "500 (InternalError)"),
        (503, "ServerBusy", BusyError, "503 (ServerBusy)"),
    ],
)
def test_a_buckets_own_code_is_shown(status, code, kind, words):
    body = f"<Error><Code>{code}</Code><Message>in \x1b[31m two\nlines.</Message></Error>"
    error = refusal(parse_address("s3://builds"), status, body, writing=False)
    assert type(error) is kind and words in str(error)


def test_a_listing_ends_early_only_after_a_whole_page_in_order():
    keys = [(f"{number:05}", number) for number in range(2 * PAGE_SIZE)]
    for listed in (keys, keys[::-1], keys[10:20] + keys, random.Random(0).sample(keys, len(keys))):
        first, unread = FirstKeys(5), list(listed)
        while unread and not first.is_complete:
            first.add(unread[:10])
            del unread[:10]
        assert first.sizes == dict(keys[:5])
        assert len(unread) == (PAGE_SIZE if listed is keys else 0)


@pytest.mark.parametrize(
    ("host", "exceptions", "is_direct"),
    [
        ("cache.corp.example", "other, .corp.example", True),
        ("cache.corp.example", "CORP.example", True),
        ("cache.corp.example", "*", True),
        ("cache.corp.example", "orp.example,", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("10.1.2.3", "1.2.3", False),
        ("[::1]", "::1", True),
    ],
)
def test_no_proxy(host, exceptions, is_direct):
    environment = {b"https_proxy": b"gate:3128", b"NO_PROXY": exceptions.encode()}
    proxy = proxy_for(urlsplit(f"https://{host}:8443"), environment)
    assert (proxy and proxy[:2]) == (None if is_direct else ("gate", 3128))


def test_a_servers_own_certificate_is_told_from_an_authoritys(tmp_path):
    path = self_signed(tmp_path, "minio", host="DNS:*.corp.example,IP:10.0.0.1")
    names_host = Authorities("SSL_CERT_FILE", str(path)).names_host
    assert all(map(names_host, ["minio", "s3.corp.example", "10.0.0.1"]))
    assert not any(map(names_host, ["mini", "corp.example", "10.0.0.2"]))


def source(scheme, line, home):
    pairs = (word.encode().split(b"=", 1) for word in f"HOME={home} {line}".split())
    return source_of(scheme, usable(dict(pairs)))


@pytest.mark.parametrize(
    ("scheme", "line", "words"),
    [
        ("s3", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=", "needs AWS_SECRET_ACCESS_KEY"),
        ("s3", "AWS_SECRET_ACCESS_KEY=b AWS_PROFILE=dev", "needs AWS_ACCESS_KEY_ID"),
        ("s3", "AWS_WEB_IDENTITY_TOKEN_FILE=t AWS_METADATA_ENDPOINT=x", "needs AWS_ROLE_ARN"),
        ("s3", "AWS_ROLE_ARN=r AWS_SESSION_TOKEN=t AWS_METADATA_ENDPOINT=", "no credentials"),
        ("s3", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=t", "no credentials"),
        ("gs", "GOOGLE_SKIP_SIGNATURE=0 SERVICE_ACCOUNT=ci@team.invalid", "no credentials"),
        ("gs", "GOOGLE_APPLICATION_CREDENTIALS=/absent", "no such file"),
        ("gs", "GOOGLE_APPLICATION_CREDENTIALS=/dev/zero", "no JSON of at most 1 MiB"),
        ("az", "AZURE_STORAGE_KEY=k", "set AZURE_STORAGE_ACCOUNT"),
        ("az", "AZURE_STORAGE_CONNECTION_STRING=junk", "needs AccountName"),
        ("az", f"{ACCOUNT} AZURE_CLIENT_ID=c AZURE_TENANT_ID=t", "no credentials"),
        ("az", f"{ACCOUNT} AZURE_CLIENT_ID=c AZURE_FEDERATED_TOKEN_FILE=t", "AZURE_TENANT_ID"),
        ("az", f"{ACCOUNT} AZURE_USE_AZURE_CLI=false AZURE_CREDENTIAL_TYPE=auto", "no credentials"),
        ("az", f"{ACCOUNT} AZURE_FABRIC_SESSION_TOKEN=t", "no credentials"),
        (
            "az",
            f"{ACCOUNT} AZURE_STORAGE_CONNECTION_STRING=UseDevelopmentStorage=no",
            "AccountName",
        ),
    ],
)
def test_half_set_credentials_are_refused(tmp_path, scheme, line, words):
    with pytest.raises(RemoteError, match=words):
        source(scheme, line, tmp_path)


def test_what_obstore_can_do_alone_needs_no_extra(tmp_path):
    (tmp_path / "user.json").write_text('{"type": "authorized_user"}')
    for scheme, line in [
        ("s3", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_PROFILE=dev"),
        ("s3", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2"),
        ("gs", f"GOOGLE_APPLICATION_CREDENTIALS={tmp_path}/user.json"),
        ("az", f"{ACCOUNT} AZURE_USE_AZURE_CLI=True"),
        ("az", f"{ACCOUNT} IDENTITY_ENDPOINT=http://127.0.0.1"),
        ("az", "AZURE_STORAGE_USE_EMULATOR=1"),
    ]:
        assert source(scheme, line, tmp_path).for_library == ""


def test_azures_own_variables_yield_to_obstores(tmp_path):
    text = (
        "DefaultEndpointsProtocol=https;AccountName=other;AccountKey=a2V5==;EndpointSuffix=b.test"
    )
    line = f"AZURE_STORAGE_CONNECTION_STRING={text}"
    assert source("az", line, tmp_path).config == {
        "account_name": "other",
        "account_key": "a2V5==",
        "endpoint": "https://other.blob.b.test",
    }
    assert source("az", f"{line} {ACCOUNT} AZURE_STORAGE_SAS_KEY=s", tmp_path) == Source()
