"""Gathers what the profiles say of installers, and adds what holds for them all."""

from __future__ import annotations

import os

from snapcache.capture.tools.profile import first_of
from snapcache.capture.tools.profiles import bun, npm, pip, pnpm, poetry, uv, yarn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from snapcache.capture.tools.profile import Installer
    from snapcache.records.task import Task

    Environment = Mapping[bytes, bytes]

# Of two for one runtime whose lockfiles are both there, pip's counts last. They are named here
# because a warm fork has no time to load every profile.
INSTALLERS = tuple(tool.INSTALLER for tool in (npm, pnpm, yarn, bun, uv, poetry, pip))
OUTPUT_NAMES = tuple(dict.fromkeys(name for each in INSTALLERS for name in each.outputs))
LOCKFILES = tuple(name for each in INSTALLERS for name in each.lockfiles)

# The variables in a setup's key. A final * matches any ending.
INSTALLER_VARIABLES = (
    *("PATH", "HOME", "CI", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "SOURCE_DATE_EPOCH"),
    *("NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "npm_config_*", "NPM_CONFIG_*"),
    *("pnpm_config_*", "PNPM_*", "YARN_*", "COREPACK_*", "BUN_*"),
    *("ESBUILD_BINARY_PATH", "SHARP_*", "PLAYWRIGHT_*", "PUPPETEER_*", "CYPRESS_INSTALL_BINARY"),
    *("PIP_*", "UV_*", "POETRY_*", "PDM_*", "PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONOPTIMIZE", "PYTHONPYCACHEPREFIX"),
    *("CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_*"),
    *("CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PKG_CONFIG_PATH"),
    *("CARGO_HOME", "RUSTFLAGS", "RUSTUP_TOOLCHAIN", "GOFLAGS", "GOOS", "GOARCH", "CGO_*"),
    *("JAVA_HOME", "BUNDLE_*", "GEM_HOME", "COMPOSER_*"),
)

# Writable in a fork too. A setup's trace treats them as `run` does.
BUILD_CACHES = (
    ("go", ("$GOCACHE", "$XDG_CACHE_HOME/go-build", "~/.cache/go-build")),
    ("go", ("$GOMODCACHE", "$GOPATH/pkg/mod", "~/go/pkg/mod")),
    ("cargo", ("$CARGO_HOME/registry", "~/.cargo/registry")),
    ("cargo", ("$CARGO_HOME/git", "~/.cargo/git")),
    ("ccache", ("$CCACHE_DIR", "$XDG_CACHE_HOME/ccache", "~/.cache/ccache")),
)

# What installers leave in the temporary folder.
TEMPORARY_LITTER = ("uv-*.lock", "node-compile-cache", "v8-compile-cache-*", "yarn--*")
# A setup takes the network's answers to be the same, so how it reaches the network is no input.
NETWORK_FILES = (
    *("/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/host.conf", "/etc/gai.conf"),
    *("/etc/ssl/certs", "/etc/machine-id"),
)

# These list a folder only to find packages in it, unless they go on to use one of its files...
PACKAGE_FINDERS = (
    r"(\S*/)?((node(js)?|python[\d.]*) (-\S+ )*(\S*/)?)?"
    r"(npm(-cli)?|pnpm|yarn(-[\d.]+)?|uv|poetry)(\.[cm]?js)?( .*)?"
    # Given anything else, bun is the runtime of the user's own script.
    r"|(\S*/)?bun(\.exe)? (install|i|ci|add)( .*)?"
)
# ...and these list the working directory only because `python -m` puts it on the import path.
PYTHON_INSTALLERS = r"(\S*/)?python[\d.]* (-[A-Za-z] )*-m (venv|pip|ensurepip|virtualenv)( .*)?"
# These read HEAD only to see that they are in a repository.
GIT_OPTION_SETTERS = r"(\S*/)?git config (--local )?\w+\.\S+ \S+"

# The files that make a folder a package, or change how it is installed.
MANIFESTS = (b"package.json", b"package.yaml", b"package.json5", b"binding.gyp", b"pyproject.toml")
# Installers ask for these by name, so their use says nothing of a listing.
NAMED_FILES = (
    r"package(-lock)?\.(json5?|yaml)|npm-shrinkwrap\.json|pnpm-\w+\.yaml|(yarn|poetry|bun)\.lockb?"
    r"|(bunfig|poetry)\.toml|\..*"
    r"|pyproject\.toml|uv\.(lock|toml)|.*(requirements|constraints).*\.(txt|in)|README.*"
)


def writable_caches(environment: Environment) -> Iterator[tuple[str, bytes]]:
    """The folders that a fork may write to, each with the program that needs it."""
    caches = [(each.program, cache.folders) for each in INSTALLERS for cache in each.caches]
    for program, folders in (*caches, *BUILD_CACHES):
        if folder := first_of(folders, environment):
            yield program, folder


def variables_for_mount(
    task: Task, lines: Iterable[bytes], environment: Environment
) -> dict[bytes, bytes]:
    """Those of each installer that the command or its setup names, or whose lockfile is there."""
    added: dict[bytes, bytes] = {}
    words = b" ".join((*lines, *task.argv)).replace(b"/", b" ").split()
    for installer in INSTALLERS:
        if installer.variables_for and (
            installer.program.encode() in words or _has_lockfile(task, installer)
        ):
            added |= installer.variables_for(task.workspace, environment)
    return added


def probed_folders(task: Task, environment: Environment) -> Iterator[bytes]:
    for installer in INSTALLERS:
        if installer.probed_folders and _has_lockfile(task, installer):
            folders = (first_of([folder], environment) for folder in installer.probed_folders)
            yield from (folder for folder in folders if os.access(folder, os.W_OK))


def _has_lockfile(task: Task, installer: Installer) -> bool:
    folders = {task.workspace, task.folder}
    return any(os.path.exists(f + b"/" + name) for f in folders for name in installer.lockfiles)
