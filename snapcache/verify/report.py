"""Checks as text for a person, as JSON, and as JUnit XML."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from snapcache.paths import some_of
from snapcache.records.storage import record_id
from snapcache.verify import check as kinds
from snapcache.verify.check import Check, Difference, Rule
from snapcache.wording import printable

_DIFFERENCES_SHOWN = 20
_PLACES_LISTED = 100
_SIDES = {
    kinds.REPLAY: ("the replay", "a real run", "the record"),
    kinds.WRITE_BACK: ("the write-back", "the plain command", "the backend"),
    kinds.FORK_WARM: ("the fork", "a cold install", "the snapshot"),
}
_SUBJECTS = {kinds.EXIT_CODE: "the exit code", kinds.OUTPUT: "stdout and stderr"}


def title(check: Check) -> str:
    words = [f"--setup {shlex.quote(line)}" for line in check.setup]
    words += ["--"] if check.setup and check.argv else []
    words += [shlex.quote(os.fsdecode(word)) for word in check.argv]
    return " ".join(words) + ("" if check.folder == b"." else f" (in {os.fsdecode(check.folder)})")


def describe(check: Check) -> Iterator[str]:
    """Lines that may hold control characters: escape them for a terminal."""
    label = "different" if check.verdict == kinds.WRONG else check.verdict.replace("-", " ")
    yield f"{label}: {title(check)}"
    yield f"  {conclusion(check)}"
    yield from details(check)


def details(check: Check) -> Iterator[str]:
    yield from (f"    | {line}" for line in check.output)
    for difference in check.differences[:_DIFFERENCES_SHOWN]:
        is_marked = difference.is_noise and check.verdict != kinds.NONDETERMINISTIC
        yield f"  {sentence(difference)}{' (so do two real runs)' if is_marked else ''}"
        if difference.lines:
            yield f"    --- the real run, +++ {_SIDES[check.equivalence][0]}"
        yield from (f"    {line}" for line in difference.lines)
    if (more := len(check.differences) - _DIFFERENCES_SHOWN) > 0:
        yield f"  and {more:,} more; --json lists them all"
    for rule, places in check.fired.items():
        yield f"  {_describe_rule(rule)}: {some_of(list(map(os.fsdecode, places)))}"
    yield from (f"  note: {note}" for note in check.notes)
    if check.suggestions:
        yield "  If that is noise, add this under [verify] in snapcache.toml:"
        yield from (f"    {line}" for line in settings_lines(check.suggestions))


def conclusion(check: Check) -> str:
    cached, real, culprit = _SIDES[check.equivalence]
    if check.verdict == kinds.NOT_COMPARED:
        return check.reason
    if check.verdict == kinds.EQUAL:
        made = f"; {culprit} was made first" if check.recorded else ""
        return f"{cached} equals {real} in {_what_was_compared(check)}{made}"
    gone = f"; {culprit} has been removed" if check.removed else ""
    if check.verdict == kinds.NONDETERMINISTIC:
        return f"the command is nondeterministic: two real runs differ from each other too{gone}"
    wrong = "the backend" if check.equivalence == kinds.WRITE_BACK else "the cache"
    return f"{wrong} is wrong: {cached} differs where two real runs agree{gone}"


def sentence(difference: Difference) -> str:
    kind, name = difference.kind, os.fsdecode(difference.path)
    subject = f"the package {name}" if kind == kinds.DEPENDENCY else name
    label = f"{kind.replace('-', ' ')}, " if kind in kinds.PRESENCE else ""
    return f"{subject or _SUBJECTS.get(kind, kind)}: {label}{difference.summary}"


def settings_lines(rules: Sequence[Rule]) -> list[str]:
    texts = [
        f"  {{ pattern = {_toml(rule.pattern)}, placeholder = {_toml(rule.placeholder)} }},"
        for rule in rules
        if rule.placeholder is not None
    ]
    paths = ", ".join(_toml(rule.pattern) for rule in rules if rule.placeholder is None)
    return (["normalize = [", *texts, "]"] if texts else []) + [f"ignore = [{paths}]"] * bool(paths)


def check_fields(check: Check) -> dict[str, object]:
    return {
        "equivalence": check.equivalence,
        "command": list(map(os.fsdecode, check.argv)),
        "folder": os.fsdecode(check.folder),
        "setup": list(check.setup),
        "backend": check.backend,
        "verdict": check.verdict,
        "reason": conclusion(check),
        "record": record_id(check.record) or None,
        "recorded": check.recorded,
        "removed": check.removed,
        "paths_compared": check.paths_compared,
        "dependencies": check.dependencies,
        "differences": [
            {
                "kind": difference.kind,
                "path": os.fsdecode(difference.path) or None,
                "summary": difference.summary,
                "offset": difference.offset,
                "diff": list(difference.lines),
                "nondeterministic": difference.is_noise,
            }
            for difference in check.differences
        ],
        "rules_fired": [
            {
                **_rule_fields(rule),
                "built_in": rule.reason or None,
                "places": list(map(os.fsdecode, places[:_PLACES_LISTED])),
            }
            for rule, places in check.fired.items()
        ],
        "suggested_rules": list(map(_rule_fields, check.suggestions)),
        "notes": check.notes,
        "seconds": round(check.seconds, 3),
    }


def junit_xml(checks: Sequence[Check]) -> bytes:
    verdicts = [check.verdict for check in checks]
    errors = verdicts.count(kinds.NOT_COMPARED)
    totals = {
        "name": "snapcache verify",
        "tests": str(len(checks)),
        "failures": str(len(checks) - errors - verdicts.count(kinds.EQUAL)),
        "errors": str(errors),
        "time": f"{sum(check.seconds for check in checks):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for check in checks:
        names = {"classname": check.equivalence, "name": printable(title(check))}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{check.seconds:.3f}")
        if check.verdict == kinds.EQUAL:
            body = ElementTree.SubElement(case, "system-out")
        else:
            tag = "error" if check.verdict == kinds.NOT_COMPARED else "failure"
            message = printable(conclusion(check))
            body = ElementTree.SubElement(case, tag, type=check.verdict, message=message)
        body.text = "\n".join(map(printable, describe(check)))
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return data + b"\n"


def _what_was_compared(check: Check) -> str:
    parts = ["the exit code", "the output"] if check.argv else []
    parts.append(f"{check.paths_compared:,} path{'s' * (check.paths_compared != 1)}")
    if count := len(check.dependencies):
        parts.append(f"{count:,} package{'s' * (count != 1)}")
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _describe_rule(rule: Rule) -> str:
    why = f" (built in: {rule.reason})" if rule.reason else ""
    if rule.placeholder is None:
        return f"ignored {rule.pattern}{why}"
    return f"normalized '{rule.pattern}' to '{rule.placeholder}'{why}"


def _rule_fields(rule: Rule) -> dict[str, object]:
    if rule.placeholder is None:
        return {"ignore": rule.pattern}
    return {"pattern": rule.pattern, "placeholder": rule.placeholder}


def _toml(text: str) -> str:
    if "'" not in text and text.isprintable():
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False)  # TOML refuses JSON's escapes for an emoji
