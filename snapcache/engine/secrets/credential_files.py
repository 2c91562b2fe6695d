"""Knows the files that usually hold credentials, and finds those in them.

A name alone says too little: most `.npmrc` files name only a registry, or `${NPM_TOKEN}`.
"""

from __future__ import annotations

from snapcache.engine.secrets.values import (
    secrets_of,
    secrets_within,
    telling_lines,
    worth_seeking,
)
from snapcache.engine.secrets.words import is_reference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

LARGEST = 256 << 10

_KEY_FILES = (b".pem", b".key", b"/id_rsa", b"/id_dsa", b"/id_ecdsa", b"/id_ed25519")
_ENDINGS = (
    *_KEY_FILES,
    *(b".env", b"/.envrc", b"/.dev.vars", b".tfvars", b"/.terraformrc", b"/credentials.tfrc.json"),
    *(b"/.npmrc", b"/.yarnrc", b"/.yarnrc.yml", b"bunfig.toml", b"/.pypirc", b"/pip.conf"),
    *(b"/pypoetry/auth.toml", b"/.cargo/credentials", b"/.cargo/credentials.toml"),
    *(b"/.gem/credentials", b"/.bundle/config", b"/auth.json", b"/gradle.properties"),
    *(b"/.git/config", b"/config.worktree", b"/.gitconfig", b"/.gitmodules", b"/gh/hosts.yml"),
    *(b"/.git-credentials", b"/.netrc", b"/.pgpass", b"/.my.cnf", b"/.vault-token", b"/.s3cfg"),
    *(b"/.aws/credentials", b"/.docker/config.json", b"/.dockercfg", b"/.kube/config"),
    *(b"kubeconfig", b"credentials.json", b"service-account.json", b"service_account.json"),
    b"/.m2/settings.xml",
)
_TEMPLATES = (b"example", b"sample", b"template", b"dist", b"defaults", b"schema")
# What lies below a package was published, and its keys and passwords are samples.
_PACKAGE_FOLDERS = (b"/node_modules/", b"/site-packages/", b"/dist-packages/", b"/vendor/")
_TEST_FOLDERS = {b"test", b"tests", b"__tests__", b"testdata", b"fixtures", b"__fixtures__"}
# There, `auth.json` has the words of a log-in page.
_LANGUAGE_FOLDERS = {b"locale", b"locales", b"i18n", b"l10n", b"lang", b"translations", b"messages"}
_PLAIN_KEYS = tuple(
    b"-----BEGIN %sPRIVATE KEY-----" % kind for kind in (b"", b"RSA ", b"EC ", b"DSA ", b"OPENSSH ")
)
_NAME_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."
_AS_VARIABLE = bytes.maketrans(b"-.", b"__")
_AS_LINES = bytes.maketrans(b",{}", b"\n\n\n")


def is_credential_file(path: bytes) -> bool:
    path = b"/" + path
    if not path.endswith(_ENDINGS):
        folder, _, name = path.rpartition(b"/")
        is_variant = name.startswith(b".env.") and not name.endswith(_TEMPLATES)
        if not is_variant and not (name == b"config" and b"/.git/modules/" in folder):
            return False
    if path.endswith(_KEY_FILES) and not _TEST_FOLDERS.isdisjoint(path.split(b"/")):
        return False
    return not is_in_package(path) and not _is_translation(path)


def is_in_package(path: bytes) -> bool:
    """`node_modules/.npmrc` is in none. A folder's path ends in a slash."""
    return any(b"/" in (b"/" + path).partition(folder)[2] for folder in _PACKAGE_FOLDERS)


def credentials_in(path: bytes, data: bytes) -> list[tuple[bytes, bytes]]:
    """Each with the name that the file gives it, if any."""
    path = b"/" + path
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(b"\xef\xbb\xbf")
    found = [(b"", line) for line in _private_keys(data)]
    if path.endswith(b"/.netrc"):
        words = data.split()
        after = [word for name, word in zip(words, words[1:], strict=False) if name == b"password"]  # noqa: RUF007
        found += [(b"", word) for word in worth_seeking(after)]
    elif path.endswith((b"/.pgpass", b"/.vault-token", b"/master.key")):
        lines = (line for line in data.splitlines() if not line.startswith(b"#"))
        found += [(b"", text) for text in worth_seeking(line.split(b":", 4)[-1] for line in lines)]
    elif path.endswith(b".xml"):
        texts = worth_seeking(rest.partition(b"<")[0] for rest in data.split(b"<password>")[1:])
        found += [(b"", text) for text in texts if not is_reference(text)]
    elif not path.endswith(_KEY_FILES):
        is_json = data.lstrip().startswith(b"{")
        for line in (data.translate(_AS_LINES) if is_json else data).splitlines():
            found += _in_line(line.strip())
    return list(dict.fromkeys(found))


def _is_translation(path: bytes) -> bool:
    *folders, name = path.split(b"/")
    if name not in (b"auth.json", b"credentials.json"):
        return False
    # As `en` and `pt-BR`. Other names of two letters, such as `ci` and `db`, are no language's.
    language, _, region = folders[-1].replace(b"_", b"-").partition(b"-")
    is_language = language == b"en" or (len(language) == len(region) == 2 and region.isupper())
    return is_language or not _LANGUAGE_FOLDERS.isdisjoint(folders)


def _private_keys(data: bytes) -> Iterator[bytes]:
    for start in _PLAIN_KEYS:
        for rest in data.split(start)[1:]:
            if b"ENCRYPTED" not in (body := rest.partition(b"-----END")[0]):
                yield from (line for line in telling_lines(start + body) if b" " not in line)


def _in_line(line: bytes) -> Iterator[tuple[bytes, bytes]]:
    """One that is commented out counts: its secret is there all the same."""
    name, value = _assignment(line)
    texts = [] if is_reference(value) else secrets_of(name.translate(_AS_VARIABLE), value)
    yield from ((name, text) for text in texts)
    yield from ((b"", text) for text in secrets_within(line) if not any(t in text for t in texts))


def _assignment(line: bytes) -> tuple[bytes, bytes]:
    """As in `export A="b"`, `//host/:_authToken=b`, `a: b` and `"a":"b"`."""
    cuts = [at for mark in (b"=", b": ", b'":', b'" "') if (at := line.find(mark)) > 0]
    if not cuts:
        return b"", b""
    left = line[: min(cuts)].rstrip(b" \t\"'")
    name = left[len(left.rstrip(_NAME_LETTERS)) :]
    value = line[min(cuts) + 1 :].removeprefix(b":").strip()
    if (quote := value[:1]) in (b"'", b'"'):
        return name, value[1:].partition(quote)[0]
    value = value.partition(b" #")[0].strip()
    # Without quotes, several words are a comment's prose, or a command.
    return name, b"" if b" " in value and line[:1] in b"#;" else value
