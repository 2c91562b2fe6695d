"""What may be done with a descriptor.

As in wasmtime, a new descriptor has every right that suits its kind, whichever were asked for,
except that reading and writing must be asked for. A right that the guest gives up is enforced.
"""

(
    DATASYNC,
    READ,
    SEEK,
    SET_FLAGS,
    SYNC,
    TELL,
    WRITE,
    ADVISE,
    ALLOCATE,
    CREATE_FOLDER,
    CREATE_FILE,
    LINK_FROM,
    LINK_TO,
    OPEN,
    LIST,
    READ_LINK,
    RENAME_FROM,
    RENAME_TO,
    PATH_STATUS,
    PATH_SET_SIZE,
    PATH_SET_TIMES,
    STATUS,
    SET_SIZE,
    SET_TIMES,
    SYMLINK,
    REMOVE_FOLDER,
    UNLINK,
    POLL,
) = (1 << bit for bit in range(28))

ALL = (POLL << 1) - 1  # but those of sockets
_OF_ANY = DATASYNC | SET_FLAGS | SYNC | STATUS
OF_STREAM = _OF_ANY | READ | WRITE | POLL
OF_FILE = OF_STREAM | SEEK | TELL | ADVISE | ALLOCATE | SET_SIZE | SET_TIMES
OF_FOLDER = ALL & ~OF_FILE | _OF_ANY | SET_TIMES
