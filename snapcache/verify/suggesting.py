"""Draws rules from noise. A rule for text is offered only if it does make the texts equal."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from glob import escape as escape_glob

from snapcache.capture.tools import bytecode
from snapcache.verify import check as kinds
from snapcache.verify.check import Difference, Rule
from snapcache.verify.excerpts import shared_length
from snapcache.verify.rules import literal_pattern, normalized

# The more telling a pattern, the earlier it stands.
_USUAL_NOISE = (
    Rule(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?", "<time>"),
    Rule(r"\w{3} \w{3} +\d+ \d\d:\d\d:\d\d(?: \w+)* \d{4}", "<time>"),
    Rule(r"\d\d?:\d\d:\d\d(?:[.,]\d+)?", "<time>"),
    Rule(r"\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|seconds?)\b", "<duration>"),
    Rule(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uuid>"),
    Rule(r"\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b", "<time>"),
    Rule(r"\b0x[0-9a-f]{8,}", "<address>"),
)
_MOST_RULES_FOR_A_TEXT = 4
_CONTEXT = 24


def suggest_rules(noise: Sequence[Difference]) -> list[Rule]:
    rules: dict[Rule, None] = {}
    lone = [each.path for each in noise if each.kind in kinds.PRESENCE]
    for each in noise:
        if each.texts and (found := rules_for_texts(*each.texts)):
            rules.update(dict.fromkeys(found))
        elif each.path not in (b"", b".") and each.kind != kinds.DEPENDENCY:
            rules[Rule(_path_pattern(each.path, lone))] = None
    return list(rules)


def rules_for_texts(*texts: str) -> list[Rule]:
    """Empty if a few narrow rules are not enough."""
    if texts[0].count("\n") != texts[1].count("\n"):
        return []
    rules = []
    for rule in _USUAL_NOISE:
        after = tuple(normalized(text, [rule])[0] for text in texts)
        if _distance(*after) < _distance(*texts):
            rules.append(rule)
            texts = after
    while texts[0] != texts[1]:
        pairs = zip(texts[0].split("\n"), texts[1].split("\n"), strict=False)
        drawn = _rule_for_lines(*next(pair for pair in pairs if pair[0] != pair[1]))
        if drawn is None or len(rules) >= _MOST_RULES_FOR_A_TEXT:
            return []
        rules.append(drawn)
        texts = tuple(normalized(text, [drawn])[0] for text in texts)
    return rules


def _distance(one: str, other: str) -> int:
    """How many words one has and the other lacks."""
    return len(set(one.split()) ^ set(other.split()))


def _rule_for_lines(one: str, other: str) -> Rule | None:
    """For the first word that differs, known by what stands before it."""
    common = one[: shared_length(one, other)]
    before = re.sub(r"\w{1,200}$", "", common[-200:])
    start = len(common) - len(common[-200:]) + len(before)
    words = [re.match(r"\w*", line[start:])[0] for line in (one, other)]  # type: ignore[index]
    are_numbers = all(word.isdecimal() for word in words)
    context = before[-_CONTEXT:]
    if not all(words) or not context.isprintable() or not (are_numbers or context.strip()):
        return None
    anchor = "^" if start == len(context) else ""
    literal = literal_pattern(context)
    if are_numbers:
        return Rule(rf"{anchor}{literal}\d+", f"{context}<number>")
    return Rule(rf"{anchor}{literal}\w+", f"{context}<word>")


def _path_pattern(path: bytes, lone: Sequence[bytes]) -> str:
    """`lone` are the paths that only one side has. Those in one folder may share a shape."""
    if bytecode.is_in_cache(path):
        return bytecode.PATTERN
    folder, name = os.path.split(os.fsdecode(path))
    siblings = [os.path.split(os.fsdecode(other)) for other in lone] if path in lone else []
    names = [other for parent, other in siblings if parent == folder]
    if len(names) > 1:
        head = re.sub(r"[^\W_]+$", "", name[: shared_length(*names)])
        ending = shared_length(*(other[::-1] for other in names))
        tail = re.sub(r"^[^\W_]+", "", name[len(name) - ending :])
        if folder or head or tail:
            return os.path.join(escape_glob(folder), f"{escape_glob(head)}*{escape_glob(tail)}")
    return os.path.join(escape_glob(folder), escape_glob(name))
