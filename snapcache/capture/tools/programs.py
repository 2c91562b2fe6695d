"""Gives each program the roles that its profiles call for."""

from __future__ import annotations

from collections.abc import Sequence

from snapcache.capture.tools.catalog import BUILT_IN, user_profiles
from snapcache.capture.tools.names import (
    BUILT_IN_INDEX,
    OWN_SCRIPT,
    Index,
    fits,
    identities_of,
    plain_name,
)
from snapcache.capture.tools.profile import ALWAYS, Cache
from snapcache.records.roots import Roots
from snapcache.records.task import Options
from snapcache.tracing import trace

ANY_PROGRAM = 0
_TIME_TESTS = (b"-nt", b"-ot")
# Each field of a profile that gives a role.
_ROLES = {
    "overwrites": trace.OVERWRITER,
    "removes": trace.REMOVER,
    "cleans": trace.OVERWRITER | trace.REMOVER | trace.MAY_CLEAN,
    "places_files": trace.PLACES_FILES,
    "measures_files": trace.MEASURES_FILES,
    "reports": trace.HEEDS_SIZES,
    "passes_caches": trace.HANDLES_CACHES,
    "builds": trace.BUILDER,
    "compares_times": trace.COMPARER,
    "tests_ages": trace.TESTS_AGES,
    "is_shell": trace.SHELL,
    "refreshes_index": trace.CHANGES_INDEX,
    "lists_parents": trace.READS_LISTINGS,
    "finds_packages": trace.READS_FILE_NAMES,
    "resolves_to_open": trace.RESOLVES_TO_OPEN,
    "lists_variables": trace.LISTS_VARIABLES,
    "measures": trace.MEASURES_BYTES,
    "compiles_c": trace.COMPILES_C,
}
# A program has these roles unless its profile says otherwise.
_INVERSE_ROLES = (
    trace.CHANGES_INDEX
    | trace.READS_LISTINGS
    | trace.READS_FILE_NAMES
    | trace.HEEDS_SIZES
    | trace.HANDLES_CACHES
)


class Programs:
    def __init__(self, options: Options, roots: Roots) -> None:
        self._roots = roots
        users = user_profiles(options)
        self._users = Index(users, are_users=True)
        # Each cache, with the role of every program that does not own it.
        self.caches: list[tuple[Cache, int]] = []
        # By a program's name, the roles that it is spared as an owner; and as a user's tool.
        self._owned: dict[str, int] = {}
        self._owned_by_scripts: dict[str, int] = {}
        strangers = {ALWAYS: ANY_PROGRAM}
        for profile in (*BUILT_IN, *users):
            for cache in profile.caches:
                owners = profile.owners_of(cache)
                role = strangers.setdefault(owners, trace.FIRST_FREE_ROLE << len(strangers))
                self.caches.append((cache, role))
                is_users = profile in users
                owned = self._owned_by_scripts if is_users else self._owned
                for name in map(plain_name, owners.split()) if is_users else owners.split():
                    owned[name] = owned.get(name, 0) | role
        self._all_strangers = sum(strangers.values())

    def classify(self, argv: Sequence[bytes]) -> int:
        identities, listed = identities_of(argv), 0
        for name, _, runtime in identities:
            listed |= self._owned_by_scripts.get(name, 0)
            listed |= self._owned.get(name, 0) if runtime != OWN_SCRIPT else 0
        for profile, arguments in (
            *BUILT_IN_INDEX.find(identities),
            *self._users.find(identities),
        ):
            for field, role in _ROLES.items():
                listed |= role if fits(getattr(profile, field), arguments) else 0
            if profile.hidden_roots:
                listed |= profile.hidden_roots(argv, self._roots)
            if fits(profile.writes_caches, arguments):
                listed &= ~self._all_strangers
        if listed & trace.SHELL and compares_times(b" ".join(argv)):
            listed |= trace.COMPARER
        return listed ^ (_INVERSE_ROLES | self._all_strangers)


def compares_times(script: bytes) -> bool:
    return any(test in script and test in script.split() for test in _TIME_TESTS)
