"""Runs benchmark modules, merges their rows into the results, and remakes the page."""

import argparse
import ast
import datetime
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import page
from installing import ROOT

BENCH = ROOT / "bench"


def modules():
    """{name: the first line of its docstring}, for each that defines `measure`."""
    found = {}
    for path in sorted(BENCH.glob("*.py")):
        tree = ast.parse(path.read_text())
        if any(getattr(node, "name", None) == "measure" for node in tree.body):
            found[path.stem] = ast.get_docstring(tree).partition("\n")[0]
    return found


def run(module, workloads):
    """Gives its rows, and whether it reached its end."""
    rows = []
    argv = [sys.executable, BENCH / f"{module}.py", *workloads]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith("{"):
                rows.append(json.loads(line))
    return rows, process.returncode == 0


def merged(old_rows, new_rows):
    """A row that was measured again keeps its place."""
    return list({(row["what"], row.get("peer")): row for row in old_rows + new_rows}.values())


def _first_line(*argv):
    output = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    return output.partition("\n")[0]


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    temporary = os.environ.get("TMPDIR", "/tmp")
    return {
        "processor": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory": f"{memory / 2**30:.0f} GiB",
        "system": f"Linux {platform.release()}, {platform.machine()}",
        "file system": _first_line("findmnt", "-no", "FSTYPE", "--target", temporary),
    }


def versions():
    # This import installs the wheel, once for all the modules.
    import peers

    return {
        "snapcache": _first_line(peers.SNAPCACHE, "--version").split()[-1],
        "python": platform.python_version(),
        "node": peers.NODE_VERSION,
        "cc": _first_line("cc", "--version"),
        **peers.VERSIONS,
    }


def measure_into(results, selection, about):
    """`selection` is {module: its workloads, or none for all}. Returns the modules that failed."""
    setting, failed = {"machine": machine(), "versions": versions()}, []
    for module, workloads in selection.items():
        section = {
            "about": about[module],
            "date": datetime.date.today().isoformat(),
            "commit": _first_line("git", "rev-parse", "--short", "HEAD"),
            "load_before": round(os.getloadavg()[0], 1),
            **setting,
        }
        rows, is_complete = run(module, workloads)
        if not is_complete:
            failed.append(module)
        if rows:
            # Another command may have written other modules meanwhile.
            results["modules"] = page.load_results()["modules"]
            old = results["modules"].get(module, {})
            kept = old.get("rows", []) if workloads or not is_complete else []
            section |= {"complete": is_complete, "rows": merged(kept, rows)}
            results["modules"][module] = section
            page.RESULTS.write_text(json.dumps(results, indent=1) + "\n")
            page.write(results)
    return failed


def main():
    about = modules()
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="MODULE[:WORKLOAD,...]", help=f"of {', '.join(about)}"
    )
    parser.add_argument("--page", action="store_true", help="measure nothing; remake the page")
    arguments = parser.parse_args()
    if arguments.page:
        return page.write(page.load_results())
    selection = {}
    for name in arguments.names or about:
        module, _, workloads = name.partition(":")
        if module not in about:
            parser.error(f"no module is called {module}; choose from {', '.join(about)}")
        selection.setdefault(module, []).extend(filter(None, workloads.split(",")))
    failed = measure_into(page.load_results(), selection, about)
    return f"These did not finish: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
