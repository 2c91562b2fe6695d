"""Where Python keeps the bytecode of the modules that it imports."""

FOLDER = b"__pycache__"
SOURCE, ENDING = b".py", b".pyc"
# As a user would write it in a list of paths to ignore.
PATTERN = "**/__pycache__"


def is_in_cache(path: bytes) -> bool:
    """The folder itself counts."""
    return b"/%s/" % FOLDER in b"/%s/" % path


def moved_bytecode(data: bytes, old: bytes, new: bytes) -> bytes:
    """With `new` in each string that begins with `old`. marshal has no offsets to mend."""
    pieces, done = list[bytes](), 0
    at = data.find(old)
    while at >= 0:
        # A short string has its length in one byte, and any other in four.
        width = 1 if chr(data[at - 2] & 0x7F) in "zZ" and data[at - 1] >= len(old) else 4
        kind, size = data[at - width - 1], int.from_bytes(data[at - width : at], "little")
        is_string = width == 1 or (chr(kind & 0x7F) in "aAut" and len(old) <= size <= len(data))
        if is_string and at > done + width and data[at + len(old) : at + size][:1] in (b"", b"/"):
            text = new + data[at + len(old) : at + size]
            form = ord("t" if chr(kind & 0x7F) in "ZAt" else "u") | kind & 0x80
            is_short = text.isascii() and len(text) < 256 and width == 1
            head = (
                bytes((kind, len(text)))
                if is_short
                else bytes((form,)) + len(text).to_bytes(4, "little")
            )
            pieces += data[done : at - width - 1], head, text
            done = at + size
        at = data.find(old, max(at + 1, done))
    return b"".join((*pieces, data[done:]))
