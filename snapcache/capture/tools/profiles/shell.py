"""The POSIX shells."""

from snapcache.capture.tools.profile import ALWAYS, Profile

PROFILES = (
    Profile(
        "sh ash bash dash ksh mksh zsh",
        is_shell=ALWAYS,
        lists_variables=r".*(?<![a-z])((set|export)_*[|>)]|(export|declare)_-[px]|compgen_-[ev]).*",
        # A line that make or a package manager gives to the shell.
        is_no_subtask=r"(-[a-z]+ )*-[a-z]*c[a-z]* .*",
    ),
)
