"""A command to cache, with all that is known about it before it runs."""

from __future__ import annotations

import os

from snapcache.named_tuple import NamedTuple
from snapcache.paths import record_path
from snapcache.records.key import command_prefix
from snapcache.records.roots import Roots, roots_of
from snapcache.records.storable import Storable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from snapcache.places import Places

# A network that is made for the command, and one that its sandbox has already.
OWN_NETWORK, SANDBOX_NETWORK = "own", "sandbox"


class UserProfile(NamedTuple):
    """A `[profiles.NAME]` of the settings."""

    programs: Sequence[str]
    caches: Sequence[str] = ()
    overwrites: bool = False
    compares_times: bool = False
    # "always", "never" or empty.
    subtask: str = ""


class Options(Storable):
    """How a task is to be run and cached. Plans and the journal store it."""

    STORED_NAMES = (
        ("backend", "backend"),
        ("ephemeral", "ephemeral"),
        ("fork_backend", "fork_backend"),
        ("refresh", "refresh"),
        ("no_cache", "no_cache"),
        ("timeout", "timeout"),
        ("strict", "strict"),
        ("allow_network", "allow_network"),
        ("clean_env", "clean_env"),
        ("env", "env"),
        ("pass_env", "pass_env"),
        ("inputs", "inputs"),
        ("outputs", "outputs"),
        ("ignore", "ignore"),
        ("ignore_env", "ignore_env"),
        ("overwriters", "overwriters"),
        ("comparers", "comparers"),
        ("profiles", "profiles"),
        ("no_subtasks", "no_subtasks"),
        ("always_subtasks", "always_subtasks"),
        ("never_subtasks", "never_subtasks"),
        ("subtask_verify_rate", "subtask_verify_rate"),
        ("keeps_spans", "keeps_spans"),
        ("allow_secrets", "allow_secrets"),
        ("network", "network"),
    )

    def __init__(self) -> None:
        self.backend = "native"
        self.ephemeral = False
        # That of the fork in which the command runs; empty outside a fork.
        self.fork_backend = ""
        self.refresh = False
        self.no_cache = False
        self.timeout: float | None = None
        self.strict = False
        self.allow_network = False
        self.clean_env = False
        self.env: Sequence[str] = ()
        self.pass_env: Sequence[str] = ()
        # Paths are absolute, or relative to the workspace.
        self.inputs: Sequence[str] = ()
        self.outputs: Sequence[str] = ()
        # Additions to the built-in lists.
        self.ignore: Sequence[str] = ()
        self.ignore_env: Sequence[str] = ()
        self.overwriters: Sequence[str] = ()
        self.comparers: Sequence[str] = ()
        # Each holds the values of a UserProfile.
        self.profiles: Sequence[Sequence[object]] = ()
        self.no_subtasks = False
        self.always_subtasks: Sequence[str] = ()
        self.never_subtasks: Sequence[str] = ()
        # The share of subtasks that run although they would hit, to be compared with their records.
        self.subtask_verify_rate = 0.0
        # Whether the outcome is to hold the process tree.
        self.keeps_spans = False
        # Variables and files that the verdict on a record is to pass over.
        self.allow_secrets: Sequence[str] = ()
        # OWN_NETWORK or SANDBOX_NETWORK; empty for the host's.
        self.network = ""


class Task:
    """`workspace` and `folder` are real, absolute paths. `environment` is the caller's."""

    def __init__(
        self,
        argv: Sequence[bytes],
        options: Options,
        *,
        workspace: bytes,
        folder: bytes,
        environment: Mapping[bytes, bytes],
        places: Places,
    ) -> None:
        self.argv = tuple(argv)
        self.options = options
        self.workspace = workspace
        self.folder = folder
        self.environment = environment
        self.places = places

    def with_options(self, options: Options) -> Task:
        return Task(
            self.argv,
            options,
            workspace=self.workspace,
            folder=self.folder,
            environment=self.environment,
            places=self.places,
        )

    @property
    def relative_folder(self) -> bytes:
        return record_path(self.folder, self.workspace)

    @property
    def roots(self) -> Roots:
        return roots_of(self.workspace, self.environment)

    @property
    def key_argv(self) -> Sequence[bytes]:
        """The command as it is in every checkout."""
        return tuple(map(self.roots.hidden, self.argv))

    @property
    def command_prefix(self) -> bytes:
        return command_prefix(self.key_argv, self.relative_folder)

    @property
    def scratch_parents(self) -> tuple[bytes, ...]:
        temporary = os.path.realpath(self.environment.get(b"TMPDIR") or b"/tmp")
        return self.places.scratch_parents(temporary)
