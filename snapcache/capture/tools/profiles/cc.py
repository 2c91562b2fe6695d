"""gcc and clang, with their assemblers and linkers."""

from __future__ import annotations

from snapcache.capture.tools.profile import ALWAYS, Profile
from snapcache.tracing.trace import HIDES_HOME, HIDES_WORKSPACE, KNOWS_SOURCE_PATHS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from snapcache.records.roots import Roots

DRIVERS = "cc c++ gcc g++ clang clang++"
STAGES = "cc1 cc1plus collect2 as ld ld.bfd ld.gold ld.lld ld.mold"
# These may have a target before their names, as in x86_64-linux-gnu-gcc.
CROSS_TOOLS = f"{DRIVERS} {STAGES} gfortran ar ranlib"

_DEBUG_MAPS = (b"-ffile-prefix-map=", b"-fdebug-prefix-map=")
_MACRO_MAPS = (b"-ffile-prefix-map=", b"-fmacro-prefix-map=")
_NO_DEBUGGING = (b"-g0", b"-gno-", b"-gcc", b"-gz")
_BITCODE = (b"-flto", b"-emit-llvm")

# Options that say what to write; those of the second row take a value.
_WRITING = (b"-c", b"-MD", b"-MMD", b"-MP")
_WRITING_TO = (b"-o", b"-MF", b"-MT", b"-MQ")
# Options that write nothing, and leave the preprocessor's output whole.
_HARMLESS_WITH_VALUE = (b"-D", b"-U", b"-I", b"-isystem", b"-iquote", b"-idirafter", b"-include")
_HARMLESS = (
    rb"(?s)-([DUI]|isystem|iquote|idirafter).+|-(O|std=|m(?!llvm)|pedantic|W)[\w=+.-]*"
    rb"|-(g\d?|pthread|pipe|ansi|w)|-f(no-)?(pic|pie|PIC|PIE|plt|common|exceptions|rtti|wrapv"
    rb"|strict-[\w-]+|visibility[\w=-]+|stack-(clash-)?protect[\w-]+|cf-protection[\w=]*"
    rb"|(function|data)-sections|omit-frame-pointer|(asynchronous-)?unwind-tables|unroll-loops"
    rb"|builtin|(un)?signed-char|fast-math|math-errno|semantic-interposition|openmp|permissive"
    rb"|diagnostics-[\w-]*color[\w=]*|color-diagnostics|debug-prefix-map=.*)"
)
_SOURCES = (b".c", b".cc", b".cpp", b".cxx", b".C")


def _hidden_roots(argv: Sequence[bytes], roots: Roots) -> int:
    """A path may end up compressed, in bitcode, or cut into the immediates of instructions."""

    def is_mapped(options: tuple[bytes, ...]) -> bool:
        maps = (word.split(b"=")[1] for word in argv if word.startswith(options))
        return any(old.rstrip(b"/") == roots.workspace for old in maps)

    roles = 0
    for index, word in enumerate(argv[1:]):
        if argv[index] == b"-D" or word.startswith((b"-D", b"-Wp,-D", b"-Wa,")):
            roles |= HIDES_WORKSPACE if roots.workspace in word else 0
            roles |= HIDES_HOME if roots.home and roots.home in word else 0
        is_debugging = word.startswith(b"-g") and not word.startswith(_NO_DEBUGGING)
        # A file of more options may ask for anything.
        if word[:1] == b"@" or (is_debugging and not is_mapped(_DEBUG_MAPS)):
            roles |= HIDES_WORKSPACE
    if any(roots.workspace in word for word in argv[1:]) and not is_mapped(_MACRO_MAPS):
        is_bitcode = any(word.startswith(_BITCODE) for word in argv)
        roles |= HIDES_WORKSPACE if is_bitcode else KNOWS_SOURCE_PATHS
    return roles


def _preprocessing(argv: Sequence[bytes]) -> list[bytes]:
    import re

    kept, words = [argv[0], b"-E"], iter(argv[1:])
    for word in words:
        if word in _WRITING_TO:
            next(words, None)
        elif word in _HARMLESS_WITH_VALUE:
            kept += [word, next(words, b"")]
        elif re.fullmatch(_HARMLESS, word) or (word[:1] not in b"-@" and word.endswith(_SOURCES)):
            kept.append(word)
        elif word not in _WRITING:
            return []
    return kept if b"-c" in argv else []


def _only_asks(words: Sequence[str]) -> bool:
    """As cmake does in each of its trials. The answer comes sooner than its replay would."""
    return list(words) in (["--help"], ["--version"])


def _has_no_extension(words: Sequence[str]) -> bool:
    """A plugin or a specs file can read any variable."""
    return not any(
        word.startswith(("@", "-B", "--prefix", "--config", "-X"))
        or (word[:1] == "-" and any(part in word for part in ("plugin", "specs", "-load", "@")))
        for word in words
    )


PROFILES = (
    Profile(
        DRIVERS,
        ignores_login=_has_no_extension,
        overwrites=ALWAYS,
        is_known=ALWAYS,
        compiles_c=ALWAYS,
        hidden_roots=_hidden_roots,
        preprocessing=_preprocessing,
        depfiles=(b".d", b".Po", b".Plo", b".Tpo"),
        # clang checks the times of the sources of its precompiled headers and modules.
        time_holders=(b".pch", b".gch", b".pcm"),
    ),
    Profile(
        "cc1 cc1plus",
        overwrites=ALWAYS,
        is_known=ALWAYS,
        compiles_c=ALWAYS,
        resolves_to_open=r"(.* )?-quiet( .*)?",
        ignores_login=_has_no_extension,
    ),
    Profile(
        "ld ld.bfd ld.gold ld.lld ld.mold collect2 as",
        overwrites=ALWAYS,
        is_known=lambda words: not _only_asks(words),
        is_no_subtask=_only_asks,
        ignores_login=_has_no_extension,
    ),
    Profile("gfortran", is_known=ALWAYS, hidden_roots=_hidden_roots),
)
