"""Every setting: its name, its type, its default and its meaning."""

from __future__ import annotations

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

from snapcache.backends.choice import NAMES as BACKENDS
from snapcache.records.task import UserProfile
from snapcache.settings.quantities import parse_duration, parse_share, parse_size

# Takes a value from TOML, a variable or a flag. Raises ValueError with what it expected.
Parser = Callable[[object], Any]

_TRUE, _FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
# Each may take one of the bits that tell who touched a path.
MOST_PROFILES = 20


def parse_switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if (word := str(value).strip().lower()) in _TRUE + _FALSE:
        return word in _TRUE
    raise ValueError("true or false")


def parse_text(value: object) -> str:
    if isinstance(value, str) and value.strip() and "\0" not in value:
        return value
    raise ValueError("text in quotes")


def parse_texts(value: object) -> tuple[str, ...]:
    """One text stands for a list of one."""
    try:
        return tuple(map(parse_text, value if isinstance(value, list | tuple) else [value]))
    except ValueError:
        raise ValueError('a list of texts, such as ["a", "b"]') from None


def parse_names(value: object) -> tuple[str, ...]:
    names = tuple(name for text in parse_texts(value) for name in text.replace(",", " ").split())
    if any("=" in name or "*" in name[:-1] or name[0] == "$" for name in names):
        raise ValueError("names of variables, such as CI or VITE_*, without $ or a value")
    return names


def parse_secret_sources(value: object) -> tuple[str, ...]:
    """Spaces part names of variables, as in `pass-env`, but may also stand in a path."""
    entries = [entry.strip() for text in parse_texts(value) for entry in text.split(",")]
    words = [word for entry in entries for word in (entry.split() if entry.isupper() else [entry])]
    sources = tuple(word.removeprefix("$").removeprefix("./").rstrip("/") for word in words if word)
    if any(not source or "*" in source[:-1] for source in sources):
        raise ValueError("variables or paths, such as DATABASE_URL, TEST_* or certs/dev.key")
    return sources


def parse_ignored(value: object) -> tuple[str, ...]:
    patterns = tuple(text.removesuffix("/**").rstrip("/") or "/" for text in parse_texts(value))
    for pattern in patterns:
        folders = pattern.rpartition("/")[0]
        if pattern in ("/", ".", "**") or ("*" in folders and folders != "**"):
            raise ValueError("paths such as ~/.tool/cache, logs/*.log or **/.eslintcache")
    return patterns


def parse_backend(value: object) -> str:
    if (name := str(value).strip().lower()) in BACKENDS:
        return name
    raise ValueError(f"one of {', '.join(BACKENDS)}")


def parse_rules(value: object) -> tuple[tuple[str, str], ...]:
    rules: list[Any] = value if isinstance(value, list) else [value]
    for rule in rules:
        has_keys = isinstance(rule, dict) and rule.keys() == {"pattern", "placeholder"}
        if not has_keys or not all(isinstance(text, str) for text in rule.values()):
            raise ValueError("a list such as [{pattern = '\\d+ms', placeholder = '<time>'}]")
    return tuple((rule["pattern"], rule["placeholder"]) for rule in rules)


def parse_profiles(value: object) -> tuple[tuple[object, ...], ...]:
    """Each is the values of a UserProfile."""
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise ValueError('tables, such as [profiles.mytool] with caches = ["~/.cache/mytool"]')
    if len(value) > MOST_PROFILES:
        raise ValueError(f"at most {MOST_PROFILES} tables")
    return tuple(tuple(_parse_profile(name, table)) for name, table in value.items())


def _parse_profile(name: str, table: dict[str, object]) -> UserProfile:
    fields = {}
    for key, item in {"programs": name, **table}.items():
        if (field := key.replace("_", "-")) not in _PROFILE_KEYS:
            hint = suggestion(field[:80], list(_PROFILE_KEYS))
            raise ValueError(f"tables without the key `{key[:80]}` ({hint})")
        try:
            fields[identifier_for(field)] = _PROFILE_KEYS[field](item)
        except ValueError as error:
            raise ValueError(f"tables in which `{key}` is {error}") from None
    return UserProfile(**fields)


def _parse_standing(value: object) -> str:
    if (word := str(value).strip().lower()) in ("always", "never"):
        return word
    raise ValueError('"always" or "never"')


_PROFILE_KEYS: dict[str, Parser] = {
    "programs": parse_texts,
    "caches": parse_ignored,
    "overwrites": parse_switch,
    "compares-times": parse_switch,
    "subtask": _parse_standing,
}


class Setting(NamedTuple):
    parse: Parser
    default: Any
    meaning: str
    # Whether a named task may set it too.
    per_task: bool = False

    @property
    def adds_up(self) -> bool:
        """Lists from every source are joined, where a single value has one winner."""
        return isinstance(self.default, tuple)


SETTINGS = {
    "backend": Setting(parse_backend, "native", "The backend that `run` uses.", True),
    "quiet": Setting(parse_switch, False, "Print only errors.", True),
    "timeout": Setting(parse_duration, None, "Time limit for the command; 0 means none.", True),
    "no-cache": Setting(parse_switch, False, "Bypass the cache entirely.", True),
    "strict": Setting(
        parse_switch,
        False,
        "Also count earlier outputs, volatile variables and leftover temporary files.",
        True,
    ),
    "allow-network": Setting(parse_switch, False, "Cache commands that use the network.", True),
    "clean-env": Setting(parse_switch, False, "Pass only basic variables and those named.", True),
    "env": Setting(parse_names, (), "Variables to pass and include in the cache key.", True),
    "pass-env": Setting(parse_names, (), "Variables to pass but exclude from the cache key.", True),
    "inputs": Setting(parse_texts, (), "Extra inputs, even if never read.", True),
    "outputs": Setting(
        parse_texts, (), "Outputs that a hit replaces entirely, deleting other content.", True
    ),
    "ignore": Setting(
        parse_ignored, (), "Caches and logs that are neither inputs nor outputs.", True
    ),
    "ignore-env": Setting(parse_names, (), "Variables to exclude from the cache key.", True),
    "overwriters": Setting(
        parse_texts,
        (),
        "More programs that check for their outputs but always overwrite them.",
        True,
    ),
    "comparers": Setting(parse_texts, (), "More programs that compare timestamps.", True),
    "profiles": Setting(parse_profiles, (), "Profiles of your own tools."),
    "no-subtasks": Setting(parse_switch, False, "Cache only the whole command.", True),
    "always-subtasks": Setting(
        parse_texts, (), "Programs to cache as subtasks, however quick.", True
    ),
    "never-subtasks": Setting(parse_texts, (), "Programs never to cache as subtasks.", True),
    "verify-rate": Setting(parse_share, 0.0, "Fraction of hits to check by rerunning.", True),
    "verify.normalize": Setting(parse_rules, (), "Rules for text that may differ between runs."),
    "verify.ignore": Setting(parse_texts, (), "Paths that `verify` does not compare."),
    "fork.setup": Setting(parse_texts, (), "The commands that install a workspace, in order."),
    "fork.outputs": Setting(parse_texts, (), "More folders that the setup makes."),
    "max-size": Setting(parse_size, 10 << 30, "The cache's size limit."),
    "max-age": Setting(parse_duration, 30 * 86400.0, "Evict entries unused for this long."),
    "remote": Setting(
        parse_text, None, "The team cache: s3://, gs://, az://, file:// or http(s)://."
    ),
    "remote-write": Setting(parse_switch, False, "Upload to the team cache."),
    "remote-timeout": Setting(parse_duration, 3.0, "How long to wait for a silent team cache."),
    "allow-secrets": Setting(
        parse_secret_sources, (), "Variables and files whose secrets may be uploaded or exported."
    ),
    "trusted-remotes": Setting(parse_texts, (), "Team caches that a project's settings may use."),
}


def identifier_for(name: str) -> str:
    return name.replace("-", "_").replace(".", "_")


def variable_for(name: str) -> str:
    return "SNAPCACHE_" + identifier_for(name).upper()


def suggestion(word: str, known: list[str], plural: str = "keys") -> str:
    close = get_close_matches(word, known, 1, 0.6) or [k for k in known if k.endswith("." + word)]
    return f"did you mean `{close[0]}`?" if close else f"the {plural} are {', '.join(known)}"
