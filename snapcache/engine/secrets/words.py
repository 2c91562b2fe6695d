"""Tells a word or a placeholder from a secret. Either turns up in any large output by chance."""

from __future__ import annotations

# In place of a dictionary: each letter, and those that often follow it in English words. Of the
# words of 8 to 13 letters in Debian's `wamerican`, 98% pass; of 8 random letters, 7%.
_FOLLOWERS = {
    row[0]: row[2:]
    for row in b"""
    a:bcdefghiklmnpqrstuvwxyz b:abdeijlmnorstuy c:acehikloqrstuy d:abcdefghijlmnoprstuvwy
    e:abcdefghijklmnopqrstuvwxyz f:aefilorstuy g:aeghilmnorstuy h:abdefhilmnorstuwy
    i:abcdefghklmnopqrstuvxz j:aeiou k:abefhilmnoprstwy l:abcdefghiklmnoprstuvwy m:abefilmnopsuy
    n:abcdefghijklmnopqrstuvwy o:abcdefghiklmnopqrstuvwxyz p:abehilmnoprstuy q:u
    r:abcdefghijklmnoprstuvwy s:abcdefghiklmnopqrstuwy t:abcefghilmnoprstuwyz
    u:abcdefgilmnoprstvxz v:aeiou w:abdehilnors x:acehioptu y:abcdefghilmnoprstw z:aeiloz
    """.split()
}
_LONGEST_WORD = 13
# Defaults of well-known images, and what stands beside a token in a URL.
_WELL_KNOWN = (
    *(b"postgresql", b"rabbitmq", b"mysecretpassword", b"my-secret-pw", b"12345678"),
    *(b"x-oauth-basic", b"x-access-token", b"gitlab-ci-token"),
)
_TELLTALES = {
    *(b"your", b"here", b"example", b"sample", b"dummy", b"fake", b"placeholder", b"insecure"),
    *(b"change", b"changeme", b"replace", b"test", b"testing", b"dev", b"development", b"local"),
}
# These can be told within words that are run together.
_LONG_TELLTALES = [word for word in _TELLTALES if len(word) > 5]
_PARTED = bytes.maketrans(b"-_.", b"   ")


def is_word(text: bytes) -> bool:
    is_one_case = text.islower() or text.isupper() or text.istitle()
    if not (text.isalpha() and is_one_case and len(text) <= _LONGEST_WORD):
        return False
    text = text.lower()
    return all(text[at + 1] in _FOLLOWERS[text[at]] for at in range(len(text) - 1))


def are_words(text: bytes) -> bool:
    """As in a user's name, `jane.doe`. A part may also be an abbreviation or a small number."""
    return all(len(part) <= 3 or is_word(part) for part in text.translate(_PARTED).split())


def is_harmless(text: bytes) -> bool:
    """One word, or a phrase such as `your-api-key`. Other phrases may be passphrases."""
    if is_word(text) or text.lower() in _WELL_KNOWN:
        return True
    if text.isalpha() and text.islower() and any(word in text for word in _LONG_TELLTALES):
        return True
    parts = text.lower().translate(_PARTED).split()
    is_filler = bool(parts) and len(set(parts[-1])) == 1 and len(parts[-1]) >= 8
    return is_filler or (not _TELLTALES.isdisjoint(parts) and are_words(text))


def is_reference(text: bytes) -> bool:
    """Whether a text in a file or a command line only stands for a value, as `${TOKEN}` does."""
    if text.startswith((b"${", b"$(", b"{{", b"%(", b"`", b"op://", b"encrypted:", b"ENC[")):
        return True
    if text[:1] + text[-1:] in (b"<>", b"{}", b"%%", b"[]"):
        return True
    return text[:1] == b"$" and (text.isupper() or text.replace(b"_", b"")[1:].isalpha())
