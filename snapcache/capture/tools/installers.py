"""What forks know of installers. Programs and caches are written as in `lists`."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from snapcache.records.task import Task

    Environment = Mapping[bytes, bytes]

# Folders that installers fill, at any depth. A setup never sees those of the workspace.
OUTPUT_NAMES = (b"node_modules", b".venv")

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

PNPM_HOMES = ("$PNPM_HOME", "$XDG_DATA_HOME/pnpm", "~/.local/share/pnpm")

# Stores and caches that check themselves: no input of a setup, and writable in a fork.
# (the program that needs it, folders of which the first with its variable set counts, paths)
INSTALLER_CACHES = (
    (
        "npm",
        ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm"),
        ("_cacache", "_logs", "_prebuilds", "_libvips", "_update-notifier-last-checked"),
    ),
    ("pnpm", PNPM_HOMES, ("store",)),
    ("pnpm", ("$npm_config_store_dir", "$pnpm_config_store_dir"), (".",)),
    ("pnpm", ("$npm_config_cache_dir", "$XDG_CACHE_HOME/pnpm", "~/.cache/pnpm"), (".",)),
    ("pnpm", ("$XDG_STATE_HOME/pnpm", "~/.local/state/pnpm"), (".",)),
    ("yarn", ("$YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn", "~/.cache/yarn"), (".",)),
    ("python3", ("$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", "~/.cache/pip"), (".",)),
    ("uv", ("$UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", "~/.cache/uv"), (".",)),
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
TEMPORARY_LITTER = ("uv-*.lock", "node-compile-cache", "v8-compile-cache-*")

# These list a folder only to find packages in it, unless they go on to use one of its files...
PACKAGE_FINDERS = r"(\S*/)?(node(js)? (-\S+ )*(\S*/)?)?(npm(-cli)?|pnpm|yarn|uv)(\.c?js)?( .*)?"
# ...and these list the working directory only because `python -m` puts it on the import path.
PYTHON_INSTALLERS = r"(\S*/)?python[\d.]* (-[A-Za-z] )*-m (venv|pip|ensurepip|virtualenv)( .*)?"

# The files that make a folder a package, or change how it is installed.
MANIFESTS = (b"package.json", b"package.yaml", b"package.json5", b"binding.gyp", b"pyproject.toml")
# Installers ask for these by name, so their use says nothing of a listing.
NAMED_FILES = (
    r"package(-lock)?\.(json5?|yaml)|npm-shrinkwrap\.json|pnpm-\w+\.yaml|yarn\.lock|\..*"
    r"|pyproject\.toml|uv\.(lock|toml)|.*(requirements|constraints).*\.(txt|in)|README.*"
)


def writable_caches(environment: Environment) -> Iterator[tuple[str, bytes]]:
    """The folders that a fork may write to, each with the program that needs it."""
    caches = [(program, folders) for program, folders, _ in INSTALLER_CACHES]
    for program, folders in (*caches, *BUILD_CACHES):
        if folder := first_of(folders, environment):
            yield program, folder + b"/store" if folders is PNPM_HOMES else folder


def variables_for_mount(
    task: Task, lines: Iterable[bytes], environment: Environment
) -> dict[bytes, bytes]:
    """Nothing can be linked into a mount. Then pnpm would move its store into it, and uv warn."""
    added = {}
    words = b" ".join((*lines, *task.argv)).replace(b"/", b" ").split()

    def uses(program: bytes, lockfile: bytes) -> bool:
        folders = {task.workspace, task.folder}
        return program in words or any(os.path.exists(f + b"/" + lockfile) for f in folders)

    if b"UV_LINK_MODE" not in environment and uses(b"uv", b"uv.lock"):
        added[b"UV_LINK_MODE"] = b"copy"
    home = first_of(PNPM_HOMES, environment)
    if (
        home
        and uses(b"pnpm", b"pnpm-lock.yaml")
        and not _names_a_pnpm_store(task.workspace, environment)
    ):
        # The first is for pnpm 10 and earlier.
        for name in (b"npm_config_store_dir", b"pnpm_config_store_dir"):
            added[name] = home + b"/store"
    return added


def first_of(folders: Iterable[str], environment: Environment) -> bytes:
    """The first whose variable is set to an absolute path; empty if there is none."""
    for folder in folders:
        head, slash, rest = os.fsencode(folder).partition(b"/")
        if head:
            head = environment.get(b"HOME" if head == b"~" else head[1:], b"")
            if head[:1] != b"/":
                continue
        return head + slash + rest
    return b""


def _names_a_pnpm_store(workspace: bytes, environment: Environment) -> bool:
    if any(name.lower().endswith(b"npm_config_store_dir") for name in environment):
        return True
    user = first_of(("$XDG_CONFIG_HOME/pnpm", "~/.config/pnpm"), environment)
    for path in (
        workspace + b"/.npmrc",
        workspace + b"/pnpm-workspace.yaml",
        first_of(("$npm_config_userconfig", "~/.npmrc"), environment),
        user + b"/rc",
        user + b"/config.yaml",
    ):
        try:
            with open(path, "rb") as file:
                if any(line.lstrip().startswith((b"store-dir", b"storeDir")) for line in file):
                    return True
        except OSError:
            continue
    return False
