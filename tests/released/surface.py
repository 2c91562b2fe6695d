"""Writes surface.txt from the release. In tests/: python -m released.surface CHECKOUT

A line is a subject, and after ` : ` its traits. Later code must keep every subject and trait, but
for `required`: that it may drop, and may not add to anything that was released.
"""

import hashlib
import json
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

from released.release import checkout_from_arguments, program_of
from support.servers import LOOPBACK, request
from support.world import REPOSITORY, World

HERE = Path(__file__).parent
FROZEN = HERE / "surface.txt"
REQUIRED = "required"

SETTINGS = """
[tasks.line]
command = "cat input"
folder = "."

[tasks.guest]
wasm = "add.wat"
invoke = "add"
args = ["2", "40"]
"""
INSTALL = (
    "mkdir -p node_modules/a; echo changed >lock; "
    """echo '{"name": "a", "version": "1.0.0"}' >node_modules/a/package.json"""
)
# It earns a warning each time that it really runs.
STRAY = "echo stray >../stray"
# The keys of these maps are data, not fields.
MAPS = ("miss_reasons", "uncached_reasons", "dependencies")
JSON_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def breaks(released, current):
    """A sentence for each way in which `current` would fail a user of `released`."""
    for subject, traits in released.items():
        if subject not in current:
            yield f"{subject} is gone"
        elif lost := traits - current[subject] - {REQUIRED}:
            yield f"{subject} has lost {' '.join(sorted(lost))}"
    for subject, traits in current.items():
        is_new_demand = REQUIRED in traits - released.get(subject, set())
        if is_new_demand and subject.rpartition(" ")[0] in released:
            yield f"{subject} is now required"


def parse(text):
    rows = (line.partition(" : ") for line in text.splitlines())
    return {subject: set(traits.split()) for subject, _, traits in rows}


def as_text(surface):
    lines = (f"{subject} : {' '.join(sorted(surface[subject]))}" for subject in sorted(surface))
    return "".join(line.removesuffix(" : ") + "\n" for line in lines)


def gathered(facts):
    surface = {}
    for subject, traits in facts:
        surface.setdefault(subject, set()).update(trait.replace(" ", "") for trait in traits)
    return surface


def plain_world(program):
    world = World(program)
    world.env = {
        "HOME": str(world.root),
        "PATH": "/usr/bin:/bin",
        "SNAPCACHE_DIR": str(world.cache),
    }
    return closing(world)


def python_facts(world):
    python = Path(world.program).with_name("python")
    # Without -P, this folder's modules would hide those of the same names.
    said = world.call(python, "-P", HERE / "python_surface.py", check=True).stdout
    return [(f"python {subject}", traits) for subject, traits in json.loads(said).items()]


def command_facts(reference):
    for command, page in re.findall(r"^### (.+)\n\n```text\n((?s:.*?))```", reference, re.M):
        subject = f"command {command}"
        yield subject, []
        usage = re.search(r"\[OPTIONS\](.*)", page)[1].replace("[--] ", "").replace("[-- ", "[")
        for index, word in enumerate(usage.split()):
            traits = [REQUIRED] * (word[0] != "[") + ["repeatable"] * ("..." in word)
            yield f"{subject} argument-{index + 1}", traits + _choices(word)
        options = page.partition("\nOptions:\n")[2].partition("\n\n")[0]
        for entry in re.split(r"^  (?=-)", options, flags=re.M)[1:]:
            words = re.split(r"\s{2,}|\n", entry)[0].replace(",", "").split()
            values = [word for word in words if word[0] != "-"]
            traits = [f"values={len(values)}", *_choices("".join(values))]
            traits += ["repeatable"] * ("Repeat" in entry) + [REQUIRED] * ("required]" in entry)
            traits += map("default={}".format, re.findall(r"\[default:\s+(\S+)\]", entry))
            yield from ((f"{subject} {word}", traits) for word in words if word[0] == "-")


def _choices(word):
    choices = word.strip("[]{}").split("|")
    return [f"choice={one}" for one in choices if len(choices) > 1 and one.islower()]


def setting_facts(reference):
    for key, variable, default, per_task, *_ in _table(reference, "Settings"):
        traits = [f"variable={variable}", f"default={default}", *["per-task"] * bool(per_task)]
        yield f"setting {key}", traits


def reason_facts(reference):
    return [(f"reason {code}", []) for code, *_ in _table(reference, "Reasons")]


def _table(reference, heading):
    section = reference.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*)\|$", section, re.M)
    return [[cell.strip(" `") for cell in row.split("|")] for row in rows]


def json_facts(world):
    for source, value in _outputs(world):
        for subject, traits in _fields(f"json {source} $", value):
            # Which of its fields are null depends on the host.
            yield subject, [] if source == "doctor" else traits


def _fields(path, value):
    yield path, [] if value is None else [JSON_TYPES[type(value)]]
    if isinstance(value, list):
        for item in value:
            yield from _fields(f"{path}[]", item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _fields(f"{path}.{'*' if path.endswith(MAPS) else name}", item)


def _outputs(world):
    """Plays every command, in states that fill its lists and its optional fields."""

    def printed(command, *words, **options):
        return command, world.json(command, *words, **options)

    def reported(command, *words):
        return f"{command} --report", world.reported(command, *words).report

    (world.root / "remote").mkdir()
    team = {"SNAPCACHE_REMOTE": str(world.root / "remote")}
    elsewhere = team | {"SNAPCACHE_DIR": str(world.root / "other")}
    world.write({"snapcache.toml": SETTINGS, "input": "one", "lock": "one", "saved/file": "kept"})
    shutil.copy(REPOSITORY / "examples/wasm/add.wat", world.work)
    build = ("--", "sh", "-c", "cat input >output")

    yield printed("config")
    yield printed("doctor")
    yield reported("run", "--no-cache", *build)
    yield reported("run", *build)
    yield printed("show")
    yield printed("snapshot save", "base", "saved")
    yield printed("push", "--snapshot", "base", *build, env=team)
    yield printed("push", *build, env=team)
    yield printed("pull", "--snapshot", "base", *build, env=elsewhere)
    yield printed("pull", *build, env=elsewhere)
    world.write({"input": "two", "saved/other": "added"})
    yield printed("why", *build, env=team)
    yield printed("log")
    yield printed("stats")

    yield reported("wasm", "guest")
    for text, *fence in (
        ('(func (export "f") (loop br 0))', "--fuel", "100"),
        ('(func (export "f") (loop br 0))', "--fuel", "0", "--timeout", "0.01s"),
        ('(memory 99) (func (export "f"))', "--memory", "1M"),
        ('(import "no" "such" (func)) (func (export "f"))',),
    ):
        world.write({"guest.wat": f"(module {text})"})
        yield reported("wasm", "guest.wat", "--invoke", "f", *fence)

    yield reported("fork", "--name", "try", "--setup", INSTALL, "--", "touch", "added")
    yield reported("fork", "--name", "based", "--from", "base", "--", "true")
    yield reported("fork", "--setup", STRAY, "--", "true")
    yield printed("forks list")
    yield printed("forks diff", "try")
    yield printed("forks commit", "try")
    yield printed("forks apply", "try")
    yield printed("forks rm", "try", "based")

    noisy = "echo $$ >noise; echo $$ >ignored; echo pid $$; echo took $$ms >&2"
    rules = ("--normalize", r"pid \d+", "pid", "--ignore", "ignored")
    yield printed("verify", *rules, "--", "sh", "-c", f"{noisy}; head -c 99 /dev/urandom >binary")
    yield printed("verify", "--setup", INSTALL)
    yield printed("verify", "--setup", f"{STRAY}-too")

    yield printed("snapshot list")
    yield printed("snapshot diff", "base")
    yield printed("snapshot restore", "base", "../restored")
    yield printed("export", "base", "--all-records", "-o", "../archive")
    yield printed("import", "../archive", env=elsewhere)
    yield printed("forget", *build)
    yield printed("gc")

    # Bytes that don't compress get a file of their own, which can be taken away.
    world.write({"saved/large": os.urandom(300_000)})
    world.snapcache("snapshot", "save", "base", "saved", check=True)
    for blob in world.cache.glob("data/v1/blobs/*/*"):
        blob.unlink()
    yield printed("fsck")
    yield printed("snapshot rm", "base")


def route_facts(world):
    tokens = {"SNAPCACHE_WRITE_TOKEN": "writer", "SNAPCACHE_READ_TOKEN": "reader"}
    with world.start(world.program, "serve", "--listen", f"{LOOPBACK}:0", env=tokens) as server:
        try:
            port = int(re.search(rb"listening on \S+:(\d+)", server.stderr.readline())[1])
            yield from _routes(port)
        finally:
            server.kill()


def _routes(port):
    body = b"an object"
    digest = hashlib.sha256(body).hexdigest()
    for methods, route in (
        ("PUT GET HEAD", "/snapcache-v1/packs/DIGEST"),
        ("PUT GET HEAD", "/snapcache-v1/indexes/000000000000-DIGEST"),
        ("GET", "/snapcache-v1/list/10/indexes"),
        ("PUT GET HEAD", "/v8/artifacts/DIGEST"),
        ("GET", "/v8/artifacts/status"),
        ("POST", "/v8/artifacts/events"),
        ("PUT GET HEAD DELETE", "/ccache/DIGEST"),
        ("PUT GET HEAD", "/ac/DIGEST"),
        ("PUT GET HEAD", "/cas/DIGEST"),
        ("GET", "/healthz"),
        ("GET", "/metrics"),
    ):
        for method in methods.split():
            subject, path = f"route {route} {method}", route.replace("DIGEST", digest)
            for token in (None, "reader", "writer"):
                answer = request(port, method, path, body if method == "PUT" else None, token)
                yield subject, [f"{token or 'anyone'}={answer.status}"]
                if answer.data and answer.getheader("content-type") == "application/json":
                    source = subject if answer.status < 400 else "route refusal"
                    yield from _fields(f"{source} $", json.loads(answer.data))
            yield subject, ["gives-the-object"] * (answer.data == body)
    figures = request(port, "GET", "/metrics").data.decode()
    for name, labels in re.findall(r"^(snapcache_\w+)(\S*) ", figures, re.M):
        if not name.endswith("_created"):
            yield f"route metric {name}", re.findall(r'(\w+)="', labels)


# By the first word of their subjects.
DOCUMENTED = {"command": command_facts, "setting": setting_facts, "reason": reason_facts}
PROBED = {"python": python_facts, "json": json_facts, "route": route_facts}


def read_part(part, checkout, program):
    if part in DOCUMENTED:
        return gathered(DOCUMENTED[part]((checkout / "docs/reference.md").read_text()))
    with plain_world(program) as world:
        return gathered(PROBED[part](world))


def main():
    checkout = checkout_from_arguments(__doc__)
    surface = {}
    for part in DOCUMENTED | PROBED:
        surface |= read_part(part, checkout, program_of(checkout))
    for subject in surface:
        if found := re.fullmatch(r"command snapcache (.*?)(?: --json|( --report))", subject):
            assert f"json {found[1]}{found[2] or ''} $" in surface, f"{subject} was not played"
    FROZEN.write_text(as_text(surface))


if __name__ == "__main__":
    main()
