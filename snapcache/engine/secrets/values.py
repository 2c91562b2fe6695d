"""Decides which parts of a variable or a command line are secret. A small miss loads this."""

from __future__ import annotations

import os

from snapcache.engine.secrets.words import are_words, is_harmless, is_reference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# Anything shorter turns up in any large output by chance.
SHORTEST = 8
_SHORTEST_TOKEN = 16
_SHORTEST_LINE = 24
_LONGEST_FIELD = 4096

_PLAINLY_SECRET = (
    *(b"TOKEN", b"SECRET", b"PASSWORD", b"PASSWD", b"PASSPHRASE", b"CREDENTIAL", b"PRIVATEKEY"),
    b"PRIVATE_KEY",
)
_OFTEN_SECRET = {b"KEY", b"APIKEY", b"PASS", b"AUTH", b"PAT", b"JWT", b"DSN", b"COOKIE", b"WEBHOOK"}
# Bundlers put NEXT_PUBLIC_API_KEY into the output on purpose.
_PUBLIC = {b"PUBLIC", b"PUBLISHABLE"}
# A name that ends in one of these says something about a secret, as TOKEN_FILE does.
_ABOUT_A_SECRET = {
    *(b"FILE", b"PATH", b"DIR", b"SOCK", b"NAME", b"HOST", b"DOMAIN", b"ENDPOINT", b"TYPE"),
    *(b"TTL", b"EXPIRY", b"EXPIRES", b"EXPIRATION", b"LIFETIME", b"ISSUER", b"AUDIENCE"),
    *(b"PROVIDER", b"HELPER", b"USER", b"USERNAME", b"EMAIL"),
    *(b"METHOD", b"MODE", b"BACKEND", b"ALGORITHM", b"ALIAS", b"PREFIX", b"SCOPE", b"SCOPES"),
}
# Our own settings, which name secrets and hold none.
_LISTS = (b"SNAPCACHE_ALLOW_SECRETS", b"SNAPCACHE_PASS_ENV")
# Such a key is mostly a label, and then is made of words.
_LABELS = (b"CACHE_KEY", b"PROJECT_KEY")
# The endings of a field's name in a connection string, a query or a list of options.
_SECRET_FIELDS = (
    *(b"password", b"passwd", b"pwd", b"token", b"secret", b"apikey", b"api_key", b"api-key"),
    *(b"accountkey", b"accesskey", b"access_key", b"secret_key", b"signature"),
)
# How the tokens of well-known services begin. They are secret under any name.
_TOKENS = (
    *(b"ghp_", b"gho_", b"ghs_", b"ghu_", b"github_pat_", b"glpat-", b"npm_", b"pypi-AgE"),
    *(b"sk-", b"sk_live_", b"rk_live_", b"xoxb-", b"xoxp-", b"hf_"),
)
_FIELD_ENDS = bytes.maketrans(b"\t\r\n;&?", b"      ")
_URL_ENDS = bytes.maketrans(b'\t\r\n/"', b"     ")


def is_secret_name(name: bytes) -> bool:
    if name in _LISTS or name.endswith((b"File", b"Path")):
        return False
    name = name.upper().replace(b"TOKENIZER", b"")
    words = name.split(b"_")
    if _OFTEN_SECRET.isdisjoint(words) and not name.endswith(b"_PWD"):
        is_often_secret = False
    else:
        # Git's names a setting.
        is_often_secret = _PUBLIC.isdisjoint(words) and not name.startswith(b"GIT_CONFIG_KEY_")
    if not is_often_secret and max(map(name.find, _PLAINLY_SECRET)) < 0:
        return False
    if words[-1] in (b"URL", b"URI"):
        return b"WEBHOOK" in words or b"SECRET" in words
    return words[-1] not in _ABOUT_A_SECRET


def secrets_of(name: bytes, value: bytes) -> list[bytes]:
    """The texts that would give a variable away."""
    if len(value := value.strip()) < SHORTEST:
        return []
    texts = secrets_within(value)
    # Of a URL that has a password, that alone is secret.
    is_url = b"://" in value[:32] and b":" in next(_logins(value), b"")
    # An error tracker's address has a key for its user, and is meant for the browser.
    if not is_url and b"PUBLIC_" in name and name.endswith(b"_DSN") and b"://" in value[:32]:
        return []
    is_named = is_secret_name(name) and not _is_label(name, value)
    if (is_named or _is_token(value)) and not is_url and not _is_path(value):
        texts += worth_seeking([value, *telling_lines(value)])
    return list(dict.fromkeys(texts))


def secrets_within(text: bytes) -> list[bytes]:
    """Those of its URLs, connection strings and headers."""
    if b"@" not in text and b"=" not in text and b": " not in text:
        return []
    found = [*_in_logins(text), *_in_fields(text), *_in_headers(text)]
    found = [each for each in found if not is_reference(each) and not _is_path(each)]
    if any(b"%" in each for each in found):
        from urllib.parse import unquote_to_bytes

        found += list(map(unquote_to_bytes, found))
    return list(dict.fromkeys(worth_seeking(found)))


def worth_seeking(texts: Iterable[bytes]) -> list[bytes]:
    return [text for text in texts if len(text) >= SHORTEST and not is_harmless(text)]


def telling_lines(value: bytes) -> list[bytes]:
    """A value of many lines may have been written out with other line ends."""
    is_key = b"PRIVATE KEY" in value
    lines = map(bytes.strip, (value.replace(b"\\n", b"\n") if is_key else value).splitlines())
    long = [line for line in lines if len(line) >= _SHORTEST_LINE and b"://" not in line]
    # A key's first lines are the same in every key of its kind.
    encoded = [line for line in long if b" " not in line and b'"' not in line] if is_key else ()
    return [max(reversed(encoded), key=len)] if encoded else long


def _is_token(value: bytes) -> bool:
    if not value.startswith(_TOKENS) or len(value) < _SHORTEST_TOKEN + 4:
        return False
    return value.translate(None, b"-_").isalnum() and not are_words(value)


def _is_label(name: bytes, value: bytes) -> bool:
    """Whether it only names something, as a log-in server's bare address does."""
    name = name.upper()
    if value.startswith((b"http://", b"https://")) and b"AUTH" in name.split(b"_"):
        return value.partition(b"://")[2].rstrip(b"/").translate(None, b".-:").isalnum()
    return name.endswith(_LABELS) and are_words(value)


def _is_path(value: bytes) -> bool:
    if value.startswith((b"./", b"../", b"~/")):
        return True
    return value[:1] == b"/" and b"\0" not in value and os.access(value, os.F_OK)


def _logins(text: bytes) -> Iterator[bytes]:
    """What stands before the @ of each URL, or of a DSN of Go's MySQL driver."""
    for rest in text.split(b"://")[1:]:
        if login := rest.translate(_URL_ENDS).partition(b" ")[0].rpartition(b"@")[0]:
            yield login
    for before in text.split(b"@tcp(")[:-1]:
        yield before.rpartition(b" ")[2]


def _in_logins(text: bytes) -> Iterator[bytes]:
    for login in _logins(text):
        user, _, password = login.partition(b":")
        if password != user:
            yield password
        is_alone = not worth_seeking([password])
        # Azure DevOps repeats its user in the path, and SSH takes no token for one.
        is_name = b"/%s/" % user in text or b"ssh://%s@" % user in text
        is_name = is_name or len(user) < _SHORTEST_TOKEN or are_words(user.replace(b"%40", b"."))
        if is_alone and not is_name:
            yield user


def _in_fields(text: bytes) -> Iterator[bytes]:
    parted, end = text.translate(_FIELD_ENDS), -1
    while (end := text.find(b"=", end + 1)) >= 0:
        name = parted[max(end - 32, 0) : end].rstrip().rpartition(b" ")[2].lower()
        if not name.endswith(_SECRET_FIELDS) and name != b"sig":
            continue
        # `Password = x` has spaces on both sides; after `TOKEN= make` comes no value.
        start = end + (2 if text[end - 1 : end + 2] == b" = " else 1)
        if (quote := text[start : start + 1]) in (b"'", b'"'):
            yield text[start + 1 : start + _LONGEST_FIELD].partition(quote)[0]
            continue
        value = parted[start : start + _LONGEST_FIELD].partition(b" ")[0].rstrip(b"'\"")
        # As in `-DLAST_TOKEN=0x000000ff` and `token=lexer.next()`.
        is_number = value.startswith(b"0x") and len(value) < _SHORTEST_TOKEN
        if not is_number and not (value.endswith(b")") and b"(" in value):
            yield value


def _in_headers(text: bytes) -> Iterator[bytes]:
    if (at := text.lower().find(b"authorization: ")) >= 0:
        for word in text[at:].split(maxsplit=3)[1:3][-1:]:
            yield word.rstrip(b"'\"")
