"""Which variables a command sees, and which of them are in its key."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from snapcache.records.task import Options

# Variables that differ between two shells and change no build. A final * matches any ending.
NOISE = (
    "_",
    "OLDPWD",
    "SHLVL",
    "SNAPCACHE_*",
    "SSH_*",
    "ALACRITTY_*",
    "GNOME_TERMINAL_*",
    "GPG_TTY",
    "ITERM_SESSION_ID",
    "KITTY_*",
    "KONSOLE_DBUS_*",
    "STY",
    "TERM_SESSION_ID",
    "TMUX",
    "TMUX_PANE",
    "VSCODE_GIT_IPC_HANDLE",
    "VSCODE_IPC_HOOK_CLI",
    "WEZTERM_PANE",
    "WEZTERM_UNIX_SOCKET",
    "WINDOWID",
    "WSL_INTEROP",
    "WT_SESSION",
    "XDG_SESSION_ID",
    "ZELLIJ_*",
)

# What a command sees under --clean-env. These are in the key.
BASELINE = ("HOME", "LANG", "LC_*", "PATH", "PWD", "TMPDIR", "TZ")

OF_A_JOB = (
    # GitHub Actions
    *("GITHUB_*", "RUNNER_*", "ACTIONS_*", "ImageVersion", "ENABLE_RUNNER_TRACING"),
    # GitLab, Woodpecker and Codeberg
    *("CI_*", "GITLAB_USER_*", "FF_*", "HOSTNAME"),
    # Jenkins, Azure and TeamCity
    *("BUILD_ID", "BUILD_NUMBER", "BUILD_TAG", "BUILD_URL", "BUILD_DISPLAY_NAME", "BUILD_BUILD*"),
    *("BUILD_SOURCE*", "BUILD_VCS_*", "EXECUTOR_NUMBER", "NODE_NAME", "NODE_LABELS", "JOB_NAME"),
    *("JOB_BASE_NAME", "JOB_URL", "JOB_DISPLAY_URL", "JENKINS_NODE_COOKIE", "BRANCH_NAME"),
    *("RUN_DISPLAY_URL", "RUN_CHANGES_DISPLAY_URL", "RUN_TESTS_DISPLAY_URL", "STAGE_NAME"),
    *("RUN_ARTIFACTS_DISPLAY_URL", "GIT_COMMIT", "GIT_BRANCH", "GIT_PREVIOUS_*", "AGENT_*"),
    *("SYSTEM_JOB*", "SYSTEM_PLANID", "SYSTEM_TIMELINEID", "SYSTEM_PULLREQUEST_*"),
    # Other CI services
    *("BUILDKITE_*", "CIRCLE_*", "TRAVIS_*", "BITBUCKET_*", "CODEBUILD_*", "DRONE_*"),
)
# These name a job, a terminal or a launch. One counts only if the run could have known it.
VOLATILE = (
    *OF_A_JOB,
    # Terminals and prompts
    *("TERM_PROGRAM", "TERM_PROGRAM_VERSION", "VTE_VERSION", "GHOSTTY_*", "WARP_*", "VSCODE_*"),
    *("ITERM_PROFILE", "LC_TERMINAL", "LC_TERMINAL_VERSION", "TERMINATOR_*", "TILIX_ID"),
    *("WT_PROFILE_ID", "KONSOLE_VERSION", "SHELL_SESSION_ID", "STARSHIP_*", "ATUIN_*", "POSH_*"),
    *("DIRENV_DIFF", "DIRENV_WATCHES"),
    # Launches
    *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "MEMORY_PRESSURE_*"),
    *("DESKTOP_STARTUP_ID", "XDG_ACTIVATION_TOKEN", "GIO_LAUNCHED_*", "SESSION_MANAGER"),
    "INIT_CWD",
)
_NAMES_THE_SERVICE = b"GITHUB_ACTIONS"
# These tell a laptop from a CI runner with the same tools. They are in every key but that of a
# silent subtask whose programs are known not to read them.
OF_A_LOGIN = (
    *("CI", "GITHUB_ACTIONS", "GITLAB_CI", "USER", "LOGNAME", "MAIL", "SHELL"),
    *("TERM", "COLORTERM", "LS_COLORS", "EDITOR", "VISUAL", "PAGER", "DISPLAY", "WAYLAND_DISPLAY"),
    *("XDG_RUNTIME_DIR", "XDG_SESSION_CLASS", "XDG_SESSION_TYPE", "DBUS_SESSION_BUS_ADDRESS"),
)


def name_matcher(patterns: Iterable[str]) -> Callable[[bytes], bool]:
    """A pattern is a name, or a name's beginning and then `*`."""
    names = set(os.fsencode("=".join(patterns)).split(b"="))
    beginnings = tuple([name[:-1] for name in names if name[-1:] == b"*"])
    return lambda name: name in names or name.startswith(beginnings)


def visible_variables(
    environment: Mapping[bytes, bytes], options: Options
) -> Mapping[bytes, bytes]:
    if not options.clean_env:
        return environment
    is_visible = name_matcher((*BASELINE, *options.env, *options.pass_env))
    return {name: value for name, value in environment.items() if is_visible(name)}


def sorted_variables(
    environment: Mapping[bytes, bytes], options: Options
) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """Those in the key, and the volatile ones."""
    is_unkeyed = name_matcher((*NOISE, *options.ignore_env, *options.pass_env))
    is_named, is_volatile = name_matcher(options.env), name_matcher(VOLATILE)
    keyed: dict[bytes, bytes] = {}
    volatile: dict[bytes, bytes] = {}
    for name, value in visible_variables(environment, options).items():
        if is_named(name):
            keyed[name] = value
        elif not is_unkeyed(name):
            (volatile if is_volatile(name) and name != _NAMES_THE_SERVICE else keyed)[name] = value
    return keyed, volatile
