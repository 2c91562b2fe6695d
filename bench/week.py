"""A working week: one fixed history of edits, branches and CI runs, on five real projects."""

from harness import chosen, figure_row, ratio_row, run_module
from working_week.c_projects import cmake, make
from working_week.history import history
from working_week.node_project import pnpm
from working_week.player import OURS, play, with_snapcache
from working_week.python_project import python
from working_week.rust_project import cargo

WORKLOADS = {project.__name__: project for project in (make, cmake, cargo, pnpm, python)}


def _weeks(folder, project, steps):
    """{contender: its totals and its steps}"""
    report = folder / "report.json"
    setups = project.plain, with_snapcache(project, report), *project.peers
    weeks, expected = {}, None
    # The plain commands may be the peer too.
    for name, setup in {setup.name: setup for setup in setups}.items():
        figures, outputs, stored = play(folder / "week", project, setup, steps, report, expected)
        expected = expected or outputs
        totals = {
            figure: round(sum(step[figure] for step in figures), 2)
            for figure in ("seconds", "cpu_seconds", "bytes_moved")
        }
        wrong_steps = sum("wrong" in step for step in figures)
        weeks[name] = {**totals, **stored, "wrong": wrong_steps, "steps": figures}
    return weeks


def rows(folder, project, steps):
    weeks = _weeks(folder, project, steps)
    times = {name: [week["seconds"]] for name, week in weeks.items()}
    goals = {peer.name: {"at_most": project.at_most, "aim": project.aim} for peer in project.peers}
    yield {"what": project.title, "contender": OURS, **weeks[OURS]}
    for name, week in weeks.items():
        if name != OURS:
            ratio = ratio_row(project.title, times, OURS, name, **goals.get(name, {}))
            yield {**ratio, "contender": name, **week}
    what = f"{project.title}: steps at which snapcache's outputs were wrong"
    yield figure_row(what, weeks[OURS]["wrong"], "steps", at_most=0)


def measure(folder, *names):
    for project in chosen(WORKLOADS, names):
        yield from rows(folder, project(), history())


if __name__ == "__main__":
    run_module(measure)
