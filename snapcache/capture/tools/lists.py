"""The built-in lists. `snapcache config` shows them, and snapcache.toml adds to them."""

# Variables that differ between two shells and change no build. A final * matches any ending.
ENVIRONMENT_NOISE = (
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
ENVIRONMENT_BASELINE = ("HOME", "LANG", "LC_*", "PATH", "PWD", "TMPDIR", "TZ")

# Below, programs are given by name, without a version or a compiler's target; node and Python go by
# their script's or module's name too. Arguments are a regular expression for the other words,
# joined by spaces. Empty means any.

COMPILERS = "cc c++ gcc g++ clang clang++ collect as ld ld.bfd ld.gold ld.lld ld.mold"
_PYTHON = "python pypy"
_GO = "go asm cgo compile link vet buildid cover pack"
_OPERAND = r"[^- ]\S*"

# Programs that probe their outputs, but write the same whatever they find. (programs, arguments)
OVERWRITERS = (
    ("mkdir", rf"({_OPERAND} )*(-p|--parents)( {_OPERAND})*"),
    ("cp", rf"(-f )?{_OPERAND}( {_OPERAND})+"),
    (COMPILERS, ""),
    ("tsc", r"(?!(.* )?(-b|--build)\b).*"),
    ("vite", "build.*"),
    # With a glob it may find its own outputs.
    ("esbuild", r"[^*]*"),
)

# Programs that leave their arguments absent, whatever they find.
REMOVERS = (("rm", rf"(-[rR]f|-f[rR]|-r -f|-f -r)( --)?( {_OPERAND})+"),)

# Programs that compare timestamps to decide what to build.
BUILDERS = (("make gmake ninja samu cargo", ""),)

# Files in which a builder keeps the times of its outputs. A replay gives those other times, after
# which the builder would do all its work again.
TIME_KEEPERS = (".ninja_log", ".ninja_deps")

# Other programs whose result depends on the order of timestamps.
COMPARERS = (
    ("find", r"(.* )?-([ac]?newer\w*|f?printf)\b.*"),
    ("test [", r".* -[no]t .*"),
    ("ls", r"(.* )?(-[a-zA-Z0-9]*t[a-zA-Z0-9]*|--sort=time)( .*)?"),
    ("cp mv rsync", r"(.* )?(-[a-zA-Z]*u[a-zA-Z]*|--update\S*)( .*)?"),
)

# Programs whose result depends on how old a file is now. No record can hold that.
AGE_TESTERS = (("find", r"(.* )?-([acm]time|[acm]min|used|newer[acm]t)\b.*"),)

# gcc's inner compilers, which resolve each place of a header only to open it. cc1 goes by cc.
PATH_RESOLVERS = (("cc cc1plus", r"(.* )?-quiet( .*)?"),)

# Their scripts are searched for -nt and -ot.
SHELLS = (("sh ash bash dash ksh mksh zsh", ""),)

# Programs whose rewrite of .git/index only refreshes its stat data.
INDEX_REFRESHERS = (
    (
        "git",
        r"((-[cC] \S+|--\S+) )*(status|diff|describe|update-index( -q)? --refresh(?= *$))\b.*",
    ),
)

# Subtasks that are replayed however quick they are. What they start is never a subtask of its own.
KNOWN_SUBTASKS = (
    (COMPILERS, ""),
    ("gfortran rustc javac kotlinc", ""),
    ("tsc", r"(?!(.* )?(-w|--watch|--init)\b).*"),
)

# Never subtasks, though what they start may be. They are cheap, or tell the time or what changes
# by itself, or put the times of files into their outputs, or only start other programs.
_CHEAP = (
    "[ arch awk base basename cat chgrp chmod chown cksum cmp comm cp cut date dd df diff dirname "
    "du echo egrep expand expr false fgrep file find fold getconf git grep head hostname id "
    "install join kill ldd ln logname ls md5sum mawk mkdir mkfifo mktemp mv nl nproc od paste "
    "pgrep pkill printenv printf ps pwd readlink realpath rev rm rmdir rsync sed seq sha1sum "
    "sha256sum shuf sleep sort split stat stty sync tac tail tee test touch tput tr true truncate "
    "tty uname uniq unlink uuidgen wc which whoami yes ar ranlib pkg-config pkgconf"
)
_ARCHIVERS = "tar cpio gzip pigz zip jar"
_STARTERS = "env flock nice nohup setsid stdbuf time timeout xargs snapcache"
NEVER_SUBTASKS = (
    (f"{_CHEAP} {_ARCHIVERS} {_STARTERS}", ""),
    *BUILDERS,
    # A line that make or a package manager gives to the shell, and cmake's own small commands.
    (SHELLS[0][0], r"(-[a-z]+ )*-[a-z]*c[a-z]* .*"),
    ("cmake", r"(-E|--build) .*"),
)
LAUNCHERS = ("env",)
# clang's precompiled headers and modules hold the times of their sources, and it checks those.
TIME_HOLDING_ENDINGS = (".pch", ".gch", ".pcm")

# Variables that hold make's job slots, and those that name its terminal.
JOB_VARIABLES = ("MAKEFLAGS", "MFLAGS", "GNUMAKEFLAGS", "CARGO_MAKEFLAGS")
TERMINAL_VARIABLES = ("MAKE_TERMOUT", "MAKE_TERMERR")

# esbuild lists every folder above the workspace, only to look for these.
PARENT_LISTERS = (("esbuild", ""),)
NAMES_SOUGHT_ABOVE = (
    ".pnp.cjs",
    ".pnp.data.json",
    ".pnp.js",
    "jsconfig.json",
    "node_modules",
    "package.json",
    "tsconfig.json",
)

# A tool's own self-checking caches and logs: neither input nor change while that tool alone uses
# them. (programs, folders, paths within them). Of the folders, the first whose variable is set
# counts; "**" is any folder.
TOOL_CACHES = (
    (
        "node",
        ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm"),
        ("_cacache", "_logs", "_update-notifier-last-checked"),
    ),
    ("node", ("$TMPDIR", "/tmp"), ("node-compile-cache", "v8-compile-cache-*")),
    ("node pnpm", ("$XDG_STATE_HOME", "~/.local/state"), ("pnpm/pnpm-state.json",)),
    (_GO, ("$GOCACHE", "$XDG_CACHE_HOME/go-build", "~/.cache/go-build"), (".",)),
    (_GO, ("$XDG_CONFIG_HOME", "~/.config"), ("go/telemetry",)),
    (
        "cargo cargo-clippy rustup",
        ("$CARGO_HOME", "~/.cargo"),
        (".global-cache", ".global-cache-journal", ".package-cache", ".package-cache-mutate"),
    ),
    (f"ccache {COMPILERS}", ("$CCACHE_DIR", "$XDG_CACHE_HOME/ccache", "~/.cache/ccache"), (".",)),
    (_PYTHON, ("$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", "~/.cache/pip"), (".",)),
    ("uv uvx", ("$UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", "~/.cache/uv"), (".",)),
    (_PYTHON, ("**",), ("__pycache__", ".mypy_cache")),
    ("", ("/tmp",), ("hsperfdata_*",)),
    ("", ("$TMPDIR", "/tmp"), ("pytest-of-*",)),
)

# For these the tool's cache is the output.
CACHE_WRITERS = ("compileall", "py_compile")
