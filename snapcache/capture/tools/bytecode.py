"""Where Python keeps the bytecode of the modules that it imports."""

FOLDER = b"__pycache__"
SOURCE, ENDING = b".py", b".pyc"
# As a user would write it in a list of paths to ignore.
PATTERN = "**/__pycache__"


def is_in_cache(path: bytes) -> bool:
    """The folder itself counts."""
    return b"/%s/" % FOLDER in b"/%s/" % path
