"""A profile: all that we know of one tool. Each file in `profiles/` lists its own in PROFILES."""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from snapcache.records.roots import Roots

    When = str | Callable[[Sequence[str]], bool]

ALWAYS = ".*"
ANYWHERE = ("**",)
TEMPORARY = ("$TMPDIR", "/tmp")
NODE, PYTHON = "node", "python"
# The programs within which a tool of each runtime may run: as a worker, or through its library.
RUNTIMES = {NODE: "node nodejs bun", PYTHON: "python pypy"}


def user_cache(name: str) -> tuple[str, str]:
    return f"$XDG_CACHE_HOME/{name}", f"~/.cache/{name}"


def first_of(folders: Iterable[str], environment: Mapping[bytes, bytes]) -> bytes:
    """The first whose variable is set to an absolute path; empty if there is none."""
    for folder in folders:
        head, slash, rest = os.fsencode(folder).partition(b"/")
        if head:
            head = environment.get(b"HOME" if head == b"~" else head[1:], b"")
            if head[:1] != b"/":
                continue
        return head + slash + rest
    return b""


def has_setting(files: Iterable[bytes], names: tuple[bytes, ...]) -> bool:
    """Whether a line in one of the files begins with one of the names."""
    for path in files:
        try:
            with open(path, "rb") as file:
                if any(line.lstrip().startswith(names) for line in file):
                    return True
        except OSError:
            continue
    return False


class Cache(NamedTuple):
    """A tool's own caches and logs: neither input nor change while only their owners use them."""

    # The first whose variable is set counts.
    folders: Sequence[str]
    # Within that folder. The last name may be a glob.
    paths: Sequence[str] = (".",)
    # By default the profile's programs, or those of its runtime. ALWAYS is anyone.
    owners: str = ""


class TimedCache(NamedTuple):
    """Entries that the tool trusts by the time and size of their sources, and that may be stale."""

    # A part of each entry's path. A NUL stands for its end.
    marker: bytes
    # The endings of sources.
    sources: tuple[bytes, ...] = ()
    # How finely it compares times.
    tick_ns: int = 1
    # Whether an entry's first bytes fit a source of this mtime and size. Without it, an entry is
    # taken to have served each source that the run did not open.
    fits: Callable[[bytes, int, int], bool] | None = None
    # Whether the entry at a path stands for work whose inputs the tool does not check at all.
    is_unchecked: Callable[[bytes], bool] | None = None
    # For such an entry.
    remedy: str = ""


class Installer(NamedTuple):
    """What forks know of a package manager. Its profile's file names it INSTALLER."""

    program: str
    runtime: str
    lockfiles: tuple[bytes, ...]
    # Given the beginning of a lockfile, the line that installs exactly what it pins.
    line_for: Callable[[bytes], str]
    # What it fills, at any depth. A setup never sees those of the workspace.
    outputs: tuple[bytes, ...]
    # Those that check themselves by content: no input of a setup, and writable in a fork.
    caches: Sequence[Cache]
    # Globs for the texts that it writes a root into, and in which another may take its place.
    rewritable: tuple[bytes, ...] = ()
    # Globs for the texts in which it may name something after the workspace's folder.
    named_after_folder: tuple[bytes, ...] = ()
    # For `verify`: patterns for the times that it writes, and globs for binary files with some.
    times: tuple[str, ...] = ()
    timed_files: tuple[str, ...] = ()
    # It warns if it may write to none of these. So those that exist are private in a fork.
    probed_folders: tuple[str, ...] = ()
    # Given the workspace and the variables, those that it needs besides in a mount.
    variables_for: Callable[[bytes, Mapping[bytes, bytes]], dict[bytes, bytes]] | None = None


class Profile(NamedTuple):
    """A `When` is a regular expression for the arguments, joined by spaces, or a test of them.

    Within one argument, a space is written as an underscore. The programs of the smallest commands
    have tests, since importing `re` is a tenth of a small miss.
    """

    # Names without a version or a compiler's target. The first names the profile.
    programs: str
    # The interpreter whose installed script or module it is, if any.
    runtime: str = ""
    caches: Sequence[Cache] = ()
    timed_caches: Sequence[TimedCache] = ()

    # When it probes its outputs, but writes the same whatever it finds there.
    overwrites: When = ""
    # When it leaves what it removes absent, whatever it finds there.
    removes: When = ""
    # When it does both, unless its settings turn that off. A run must then show it removing.
    cleans: When = ""
    # When it makes files only under the names that it is given.
    places_files: When = ""
    # When it replaces reports that it had only asked the kind of, while it looked for sources.
    reports: When = ""
    # When it lists caches only on its way to sources, as a glob for `**/*.py` does.
    passes_caches: When = ""
    # When it makes its runtime's cache as an output.
    writes_caches: When = ""

    # When it compares timestamps to decide what to build; and when it does so for other ends.
    builds: When = ""
    compares_times: When = ""
    # When its result depends on the times themselves, which no record holds.
    tests_ages: When = ""
    # When it runs scripts, which are searched for -nt and -ot.
    is_shell: When = ""
    # When its rewrite of .git/index only refreshes the stat data.
    refreshes_index: When = ""
    # Endings of outputs that hold the times of files. A replay gives those files other times.
    time_holders: tuple[bytes, ...] = ()
    # Given the text of a file that the builder read, finds the files that it might rebuild.
    find_targets: Callable[[bytes, Sequence[bytes]], set[bytes]] | None = None

    # When it lists the folders above the workspace only to look for `names_sought`.
    lists_parents: When = ""
    # When it lists folders only to find other folders, and `names_sought`.
    finds_packages: When = ""
    names_sought: Sequence[str] = ()
    # Given its argv, the folders that it lists only to find files which it then opens and checks.
    searched_folders: Callable[[Sequence[bytes]], list[bytes]] | None = None
    # Given its argv and a path that it wrote, whether it would have replaced any file there unread.
    # For a tool that runs the project's code, and so is no overwriter of whatever it writes.
    is_output: Callable[[Sequence[bytes], bytes], bool] | None = None
    # When it asks whether a path is a link only before it opens it.
    resolves_to_open: When = ""
    # When it shows all its variables.
    lists_variables: When = ""
    # When the system's build of it reads none of the variables in OF_A_LOGIN, but to colour a log.
    ignores_login: When = ""
    # Parts of the paths of files that name a CI job's variables only to tell which service it is,
    # whether it builds a pull request, to publish, or to link to it in a summary.
    ci_detectors: tuple[bytes, ...] = ()
    # When it counts, hashes or encodes its input, so that a root in there leaves no trace.
    measures: When = ""
    # When it does that only to the files that it opens or examines itself.
    measures_files: When = ""

    # When it compiles C, whose macros can ask for dates and paths.
    compiles_c: When = ""
    # Given its argv, the roles that say which roots it may hide from a search of its outputs.
    hidden_roots: Callable[[Sequence[bytes], Roots], int] | None = None
    # Given its argv, one that only prints the same source after preprocessing; empty in any doubt.
    preprocessing: Callable[[Sequence[bytes]], list[bytes]] | None = None
    # Endings of its lists of dependencies, in which other roots may take the place of these.
    depfiles: tuple[bytes, ...] = ()

    # When it is replayed as a subtask however quick it is. What it starts is then never one.
    is_known: When = ""
    # When it is never a subtask, though what it starts may be.
    is_no_subtask: When = ""
    # Parts of the random names that it gives to its probes. A command with one never comes again.
    probe_names: tuple[bytes, ...] = ()
    # When it only becomes the program that it is given.
    launches: When = ""
    # Goes on from the address that it reached.
    network_hint: str = ""

    @property
    def name(self) -> str:
        return self.programs.partition(" ")[0]

    def owners_of(self, cache: Cache) -> str:
        return cache.owners or RUNTIMES.get(self.runtime, self.programs)
