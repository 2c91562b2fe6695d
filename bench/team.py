"""The team cache: a pull against a tarball, the bytes of a small change, and 64 clients."""

import http.client
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from harness import (
    SNAPCACHE,
    Contender,
    call,
    environment,
    figure_row,
    race,
    ratio_row,
    run_module,
)

PACKAGES = {
    "@babel/preset-env": "7.26.0",
    "date-fns": "3.6.0",
    "eslint": "9.36.0",
    "jest": "29.7.0",
    "react": "18.3.1",
    "react-dom": "18.3.1",
    "typescript": "5.9.3",
    "vite": "6.3.6",
    "webpack": "5.97.1",
    "zod": "3.23.8",
}
UPGRADE = {"zod": "3.24.1"}
ROUNDS = 5
CLIENTS, TURNS, BODY_SIZE = 64, 5, 4 << 20


@contextmanager
def serving(folder):
    """Gives the server's port and process id."""
    words = ["serve", "--listen", "127.0.0.1:0", "--storage", folder, "--max-size", "1G"]
    with subprocess.Popen(
        [SNAPCACHE, *words], env=environment(folder), stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield int(re.search(r":(\d+),", server.stderr.readline())[1]), server.pid
        finally:
            server.terminate()


def install(project, packages, env):
    """From nothing, as CI does, so that every file gets a new mtime."""
    shutil.rmtree(project / "node_modules", ignore_errors=True)
    (project / "package.json").write_text(json.dumps({"dependencies": packages}))
    call("npm install --ignore-scripts --prefer-offline", project, env)
    call([SNAPCACHE, "snapshot", "save", "modules", "node_modules"], project, env)


def snapshot_rows(folder, url):
    project, laptop = folder / "project", folder / "laptop"
    project.mkdir()
    ci = environment(folder / "cache", SNAPCACHE_REMOTE=url)
    empty = environment(laptop / "cache", SNAPCACHE_REMOTE=url)

    def move(verb, cwd, env):
        words = [SNAPCACHE, verb, "--json", "--snapshot", "modules"]
        return json.loads(call(words, cwd, env))["bytes_moved"]

    def wipe():
        shutil.rmtree(laptop, ignore_errors=True)
        laptop.mkdir()

    def contender(line):
        return Contender(lambda: call(line, laptop, empty), wipe)

    install(project, PACKAGES, ci)
    files = sum(len(names) for _, _, names in os.walk(project / "node_modules"))
    whole = move("push", project, ci)
    curl = f"curl -fsS --noproxy '*' {url}/ccache/modules.tar.zst"
    call(f"tar --zstd -cf modules.tar.zst node_modules && {curl} -T modules.tar.zst", project, ci)
    pull, peer = f"{SNAPCACHE} pull --snapshot modules", "curl | tar --zstd -x"
    times = race(
        {
            "pull": contender(pull),
            "unpack": contender(f"{pull} && {SNAPCACHE} snapshot restore modules node_modules"),
            peer: contender(f"{curl} | tar --zstd -x"),
        },
        ROUNDS,
    )
    what = f"a node_modules snapshot of {files:,} files from `serve`"
    yield ratio_row(f"pull {what}", times, "pull", peer, at_most=1.5)
    yield ratio_row(f"pull and unpack {what}", times, "unpack", peer, at_most=2, aim=1)
    tarball = (project / "modules.tar.zst").stat().st_size
    yield figure_row("bytes of its first push, against its tar.zst", round(whole / tarball, 2), "x")

    wipe()
    move("pull", laptop, empty)
    # A new runner, whose cache knows nothing of the first push.
    runner = environment(folder / "runner", SNAPCACHE_REMOTE=url)
    install(project, PACKAGES | UPGRADE, runner)
    for verb, cwd, env in (("push", project, runner), ("pull", laptop, empty)):
        share = round(100 * move(verb, cwd, env) / whole, 1)
        yield figure_row(f"bytes of a {verb} after one package changes", share, "%", at_most=10)


def load_rows(port, server):
    body = os.urandom(BODY_SIZE)

    def errors_of(client):
        errors = 0
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            for turn in range(TURNS):
                path = f"/v8/artifacts/{client}-{turn}"
                own = path.encode() + body
                try:
                    connection.request("PUT", path, own)
                    stored = connection.getresponse()
                    stored.read()
                    connection.request("GET", path)
                    errors += connection.getresponse().read() != own or stored.status != 202
                except (OSError, http.client.HTTPException):
                    connection.close()
                    errors += 1
        return errors

    with ThreadPoolExecutor(CLIENTS) as clients:
        errors = sum(clients.map(errors_of, range(CLIENTS)))
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server}/status").read_text())[1]
    what = f"`serve` while {CLIENTS} clients each store and fetch {TURNS} objects of 4 MiB"
    yield figure_row(f"errors of {what}", errors, "errors", at_most=0)
    yield figure_row(f"peak memory of {what}", int(peak) >> 10, "MiB", at_most=200)


def measure(folder):
    with serving(folder / "served") as (port, _):
        yield from snapshot_rows(folder, f"http://127.0.0.1:{port}")
    with serving(folder / "loaded") as (port, server):
        yield from load_rows(port, server)


if __name__ == "__main__":
    run_module(measure)
