"""The small programs of every system."""

from collections.abc import Sequence

from snapcache.capture.tools.profile import ALWAYS, Profile

# They are cheap, or tell the time or what changes by itself, or put the times of files into their
# outputs, or only start other programs.
_NO_SUBTASKS = (
    "cat arch awk basename chgrp chmod chown cmp comm cut date dd df diff dirname du echo egrep "
    "expand expr false fgrep file fold getconf grep head hostname id install join kill ldd ln "
    "logname mawk mkfifo mktemp nl nproc paste pgrep pkill printf ps pwd readlink realpath rmdir "
    "sed seq shuf sleep sort split stat stty sync tac tail tee touch tput tr true truncate tty "
    "uname uniq unlink uuidgen which whoami yes ar ranlib pkg-config pkgconf "
    "tar cpio gzip pigz zip jar flock nice nohup setsid stdbuf time timeout xargs snapcache"
)
_MEASURERS = (
    "wc cksum sum md5sum sha1sum sha256sum sha512sum b2sum base32 base64 od xxd hexdump rev"
)


def _options(words: Sequence[str]) -> list[str]:
    return [word for word in words if word[:1] in "-"]


def _makes_parents(words: Sequence[str]) -> bool:
    """-p, and no other option"""
    return _options(words) in (["-p"], ["--parents"])


def _copies_plainly(words: Sequence[str]) -> bool:
    """no option but -f"""
    return _options(words) in ([], ["-f"])


def _updates(words: Sequence[str]) -> bool:
    """-u or --update"""
    return any(w.startswith("--update") or (w[:2] != "--" and "u" in w) for w in _options(words))


def _removes_all(words: Sequence[str]) -> bool:
    """-rf, and no other option"""
    return "".join(_options(words)).replace("-", "").replace("R", "r") in ("rf", "fr")


PROFILES = (
    Profile(_NO_SUBTASKS, is_no_subtask=ALWAYS),
    Profile("install ln mv rsync mkdir cp tar unzip", places_files=ALWAYS),
    Profile("stat du ls cmp diff find", measures_files=ALWAYS),
    Profile(_MEASURERS, measures=ALWAYS, is_no_subtask=ALWAYS),
    Profile("mkdir", overwrites=_makes_parents, is_no_subtask=ALWAYS),
    Profile(
        "cp",
        overwrites=_copies_plainly,
        compares_times=_updates,
        is_no_subtask=ALWAYS,
    ),
    Profile("mv rsync", compares_times=_updates, is_no_subtask=ALWAYS),
    Profile("rm", removes=_removes_all, is_no_subtask=ALWAYS),
    Profile(
        "find",
        compares_times=r"(.* )?-([ac]?newer\w*|f?printf)\b.*",
        tests_ages=r"(.* )?-([acm]time|[acm]min|used|newer[acm]t)\b.*",
        is_no_subtask=ALWAYS,
    ),
    Profile("test [", compares_times=r".* -[no]t .*", is_no_subtask=ALWAYS),
    Profile(
        "ls",
        compares_times=r"(.* )?(-[a-zA-Z0-9]*t[a-zA-Z0-9]*|--sort=time)( .*)?",
        is_no_subtask=ALWAYS,
    ),
    Profile(
        "env",
        lists_variables=r"((-u \S+|-\S*|\S+=\S*)( |$))*",
        launches=ALWAYS,
        is_no_subtask=ALWAYS,
    ),
    Profile("printenv", lists_variables=r"(-\S+ ?)*", is_no_subtask=ALWAYS),
)
