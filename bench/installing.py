"""Installs snapcache as users have it: a wheel, with bytecode, in a fresh virtual environment."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "f1e2d19"
OVERRIDE = "BENCH_SNAPCACHE"


def installed_snapcache():
    """The path of the script. Processes started from here on share the one install."""
    if not os.environ.get(OVERRIDE):
        folder = Path(tempfile.mkdtemp(prefix="snapcache-bench-install-")).resolve()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        folder.chmod(0o755)
        os.environ[OVERRIDE] = str(_install(ROOT, folder))
    script = shutil.which(os.environ[OVERRIDE])
    if script is None:
        sys.exit(f"{OVERRIDE} must name a snapcache script, in a virtual environment")
    return os.path.abspath(script)


def installed_release(folder):
    """The script of release 0.1.0, built from this repository's history in a new folder."""
    source = folder / "source"
    source.mkdir(parents=True)
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    return str(_install(source, folder))


def _install(source, folder):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, source], check=True)
    venv.create(folder / "venv", symlinks=True)
    scripts = folder / "venv/bin"
    wheel = f"{next(folder.glob('*.whl'))}[team]"
    # Linking to uv's cache would change the ctime of files that other processes have read.
    flags = ["--compile-bytecode", "--link-mode", "copy", "--python", scripts / "python"]
    subprocess.run([*uv, "pip", "install", *flags, wheel], check=True)
    return scripts / "snapcache"
