"""Plays the program of one seed, and shrinks it if a run differs from the plain command."""

import os
import time

from campaign.warm_world import WarmWorld
from support.golden import play
from support.programs import TOOLS, generate
from support.twin import Twin

# By seed, in turn. An overlay costs more, and root is refused nothing.
_SETUPS = [("native", "nobody")] * 4 + [("native", None)] * 2 + [("overlay", None)]
_SHRINKING_SECONDS = 300


def trial(seed):
    """What the journal keeps of it: its counts, or else a golden case."""
    backend, user = _SETUPS[seed % len(_SETUPS)]
    user = user if os.geteuid() == 0 else None
    program = generate(seed, backend, user)

    def attempt(program):
        world = WarmWorld(user=user)
        try:
            return play(Twin(world, ("--backend", backend)), program.steps())
        except Exception as error:
            return error
        finally:
            world.close()

    result = attempt(program)
    if not isinstance(result, Exception):
        return {"seed": seed, "counts": result}
    errors = [result]

    def still_fails(candidate):
        if is_alike := type(found := attempt(candidate)) is type(result):
            errors.append(found)
        return is_alike

    program = shrunk(program, still_fails)
    notes = [f"As {user or 'ourselves'}: {errors[-1]!r}"]
    # Leaving parts out can bring a race, and so a difference of another kind.
    notes += [f"Before shrinking: {result!r}"] * (len(errors) > 1)
    notes += ["It did not happen again, so this is not shrunk."] * (len(errors) == 1)
    return {"seed": seed, "counts": {}, "case": golden_case(seed, backend, program, notes)}


def shrunk(program, still_fails):
    """Simplifies it until no single step keeps the failure, or the time is up."""
    deadline, place, is_simpler = time.monotonic() + _SHRINKING_SECONDS, 0, False
    while time.monotonic() < deadline:
        candidates = list(program.smaller())
        if place >= len(candidates):
            if not is_simpler:
                break
            place, is_simpler = 0, False
        elif still_fails(candidates[place]):
            program, is_simpler = candidates[place], True
        else:
            place += 1
    return program


def golden_case(seed, backend, program, notes):
    steps = program.steps()
    needs = [tool for tool in TOOLS if f"{tool} -" in steps]
    lines = [f"# {note}" for note in notes]
    lines += [
        f"seed-{seed}.backends = {[backend]}",
        *[f"seed-{seed}.needs = {needs}"] * bool(needs),
    ]
    return "\n".join([*lines, f"seed-{seed}.steps = '''", steps, "'''", ""])
