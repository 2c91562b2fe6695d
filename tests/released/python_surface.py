"""Prints the Python API of the interpreter that runs it, as JSON: {subject: [trait, ...]}."""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path

import snapcache

# Only snapcache makes the other classes, so their constructors are no promise.
MADE_BY_USERS = ("Backend", "Command", "Traits")
PROTOCOL_METHODS = ("__enter__", "__exit__", "__iter__")
# Each ends in an error whose attributes only an instance has.
GUESTS = (
    ('(func (export "f") (loop br 0))', {"fuel": 100}),
    ('(func (export "f") (loop br 0))', {"fuel": None, "timeout": 0.01}),
    ('(memory 1) (func (export "f") (drop (memory.grow (i32.const 99))))', {"memory": 1 << 20}),
    ('(import "no" "such" (func)) (func (export "f"))', {}),
    ("", {}),
    (
        '(import "host" "log" (func (param i32 i32))) (memory (export "memory") 1100)'
        '(func (export "f") (call 0 (i32.const 0) (i32.const 70000000)))',
        {"on_log": lambda line: None},
    ),
)


def parameters(subject, function, skipped=0):
    listed = list(inspect.signature(function).parameters.values())[skipped:]
    for index, one in enumerate(listed):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"{subject} {'*' if one.kind == one.VAR_POSITIONAL else '**'}", []
            continue
        traits = ["required" if one.default is one.empty else f"default={one.default!r}"]
        traits += [f"position={index}"] * (one.kind != one.KEYWORD_ONLY)
        traits += ["by-name"] * (one.kind != one.POSITIONAL_ONLY)
        yield f"{subject} {one.name}", traits


def public(names):
    return {name for name in names if not name.startswith("_")}


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("snapcache")]
    names = {member for base in ours for member in (*vars(base), *inspect.get_annotations(base))}
    for member in public(names) | names.intersection(PROTOCOL_METHODS):
        subject, value = f"{name}.{member}", getattr(kind, member, None)
        if not inspect.isroutine(value):
            is_constant = member in ("kind", "exit_code") and isinstance(value, int | str)
            yield subject, ["attribute", *[f"value={value!r}"] * is_constant]
            continue
        yield subject, ["method"]
        if member not in PROTOCOL_METHODS:
            yield from parameters(subject, value, skipped=inspect.isfunction(value))
        if name == "Storage":
            # Other packages implement it, so a new method would break them.
            yield f"{name} {member}", ["required"]


def exported():
    for name in snapcache.__all__:
        value = getattr(snapcache, name)
        if not inspect.isclass(value):
            yield name, ["function" if callable(value) else "attribute"]
            yield from parameters(name, value) if callable(value) else ()
            continue
        bases = [
            f"is={base.__name__}"
            for base in value.__mro__[1:-1]
            if base.__module__ == "builtins" or base.__name__ in snapcache.__all__
        ]
        yield name, ["class", *bases, *["dataclass"] * dataclasses.is_dataclass(value)]
        yield from members(name, value)
        if name in MADE_BY_USERS:
            yield from parameters(name, value)


def instances(folder):
    with snapcache.open_sandbox(backend="memory") as box:
        yield from (box, box.fs)
    yield snapcache.Backend(folder, folder)
    for text, fences in GUESTS:
        (folder / "guest.wat").write_text(f"(module {text})")
        try:
            snapcache.call_wasm(folder / "guest.wat", "f", **fences)
        except snapcache.WasmError as error:
            yield error


def main():
    surface = dict(exported())
    with tempfile.TemporaryDirectory() as folder:
        for instance in instances(Path(folder)):
            for name in public(getattr(instance, "__dict__", ())):
                surface.setdefault(f"{type(instance).__name__}.{name}", ["attribute"])
    print(json.dumps(surface))


if __name__ == "__main__":
    main()
