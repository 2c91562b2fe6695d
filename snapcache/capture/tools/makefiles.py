"""Tells a makefile's targets from its sources, without running make. In doubt, a target."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

_BUILT_IN_RULES = b"%.c: %.y %.l %.w\n%.s: %.S\n%.f: %.F %.r\n%: %.sh\n"
_ASSIGNMENT = re.compile(rb"(?m)^\s*(?:(?:export|override) +)*([\w.-]+)[ \t]*[:+?!]*=(.*)")
# As on a command line.
_ARGUMENT = re.compile(rb"""\s([\w.-]+)=("[^"]*"|\S+)""")
# What these give can't be told from the text.
_UNKNOWN = re.compile(rb"\$[({](shell|basename|foreach|call|join|value|file) |\$[({]?\d[)}]?(\s|$)")
# Not a recipe, nor an assignment, and with a prerequisite.
_RULE = re.compile(rb"(?m)^(?!\t)((?:\$[({][^)}\n]*[)}]|[^:=#\n])+?)&?::?(?!=) *([^\s;#].*)")
_SUFFIX_RULE = re.compile(rb"(?m)^(\.\w+)(\.\w+) *:\s*$")
# $(LIST:.c=.o) and $(patsubst %.c,%.o,$(LIST)) give names of the second form.
_SUBSTITUTION = re.compile(
    rb"\$[({][\w.-]+:[^=)}]*=([^)}]*)[)}]|\$[({](?:pat)?subst [^,]*,([^,]*),.*"
)
_ANY_NAME = b"/"
_REFERENCE = re.compile(rb"\$[({]([\w.-]+)[)}]")


def possible_targets(text: bytes, paths: Sequence[bytes]) -> set[bytes]:
    """Those of the paths that a rule in the text may make. Folders are not told apart."""
    text = text.replace(b"\\\r\n", b" ").replace(b"\\\n", b" ") + b"\n" + _BUILT_IN_RULES
    text = _SUFFIX_RULE.sub(rb"%\2: %\1", text)
    variables: dict[bytes, bytes] = {}
    for name, value in (*_ASSIGNMENT.findall(text), *_ARGUMENT.findall(text)):
        variables[name] = variables.get(name, b"") + b" " + value.replace(b'"', b" ")
    names = set(map(os.path.basename, paths))
    targets: set[bytes] = set()
    for left, right in set(_RULE.findall(text)):
        for word in _words(left, variables):
            if word == _ANY_NAME:
                return set(paths)
            if b"%" not in word:
                targets.add(word)
                continue
            # A pattern applies only where its prerequisite is there too.
            needs = [need for need in _words(right, variables) if b"%" in need] * (b"%" in left)
            for name in names:
                stem = _stem(word, name)
                sources = {need.replace(b"%", stem) for need in needs} - {name}
                if stem and (not needs or sources & names):
                    targets.add(name)
    return {path for path in paths if os.path.basename(path) in targets}


def _words(text: bytes, variables: Mapping[bytes, bytes]) -> set[bytes]:
    """Names and patterns, with those in each variable that they refer to."""
    words: set[bytes] = set()
    expanded: set[bytes] = set()
    while text:
        text = _SUBSTITUTION.sub(lambda found: b" *" + _ending(found[1] or found[2] or b""), text)
        if _UNKNOWN.search(text):
            return {_ANY_NAME}
        referred = set(_REFERENCE.findall(text)) - expanded
        expanded |= referred
        # What a variable adds to a name is unknown, as in $(NAME).c.
        words.update(map(os.path.basename, re.split(rb"[\s,()]+", _REFERENCE.sub(b"*", text))))
        text = b"\n".join(variables.get(name, b"") for name in referred).strip()
    # A word of nothing but variables has been looked up. One such as $(NAME).$(KIND) has not.
    words = {word for word in words if word.strip(b"*")}
    return {
        word.replace(b"*", b"%")
        if word == b"%" or (word[:1] + word[-1:]).strip(b"*%")
        else _ANY_NAME
        for word in words
    }


def _ending(replacement: bytes) -> bytes:
    return os.path.basename(replacement).lstrip(b"%") or b".*"


def _stem(pattern: bytes, name: bytes) -> bytes:
    head, tail = pattern.partition(b"%")[0], pattern.rpartition(b"%")[2]
    fits = name.startswith(head) and name.endswith(tail)
    return name[len(head) : len(name) - len(tail)] if fits else b""
