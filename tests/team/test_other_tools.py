"""The real turbo and ccache, storing through `serve`."""

import json

from support.tools import need, npm_packages

TOKENS = {"SNAPCACHE_READ_TOKEN": "reads", "SNAPCACHE_WRITE_TOKEN": "writes"}
MONOREPO = {
    "package.json": json.dumps(
        {"name": "top", "packageManager": "npm@10.8.2", "workspaces": ["packages/*"]}
    ),
    "package-lock.json": '{"lockfileVersion": 3, "packages": {}}',
    "turbo.json": json.dumps(
        {"tasks": {"build": {"outputs": ["dist/**"]}}, "remoteCache": {"signature": True}}
    ),
    ".gitignore": "dist\n.turbo\n",
    "packages/app/package.json": json.dumps(
        {"name": "app", "scripts": {"build": "mkdir -p dist && date +%N > dist/stamp"}}
    ),
}


def test_turbo(machine, serve):
    turbo = npm_packages("turbo@2.5.8") / ".bin/turbo"
    server = serve(**TOKENS)
    world = machine(
        files=MONOREPO,
        TURBO_API=server.url,
        TURBO_TEAM="web",
        TURBO_REMOTE_CACHE_SIGNATURE_KEY="a key that is long enough for turbo",
        TURBO_TELEMETRY_DISABLED="1",
        TURBO_NO_UPDATE_NOTIFIER="1",
        DO_NOT_TRACK="1",
    )
    world.sh("git init -q")

    def build(token):
        world.sh("rm -rf .turbo node_modules packages/app/dist packages/app/.turbo")
        output = world.sh(f"{turbo} run build --no-daemon", env={"TURBO_TOKEN": token})
        return "cache hit" in output, world.read("packages/app/dist/stamp")

    assert not build("reads")[0]
    was_hit, stamp = build("writes")
    assert not was_hit
    assert build("reads") == (True, stamp)


def test_ccache(machine, serve):
    need("ccache", "cc")
    server = serve(**TOKENS)
    world = machine(files={"main.c": "int main(void) { return 0; }\n"})
    world.env["CCACHE_DIR"] = str(world.root / "ccache")
    patient = "connect-timeout=30000|operation-timeout=30000"

    def remote_hits(storage):
        world.sh('rm -rf "$CCACHE_DIR" main.o')
        world.sh("ccache cc -c main.c", env={"CCACHE_REMOTE_STORAGE": f"{storage}|{patient}"})
        figures = dict(line.split() for line in world.sh("ccache --print-stats").splitlines())
        assert figures["remote_storage_error"] == "0"
        return int(figures["direct_cache_hit"]) + int(figures["preprocessed_cache_hit"])

    world.sh("cc -c main.c -o plain.o")
    with_password = server.url.replace("//", "//ccache:reads@")
    for path, layout in [("/ccache", "subdirs"), ("", "bazel")]:
        assert remote_hits(f"{server.url}{path}|layout={layout}|bearer-token=writes") == 0
        assert remote_hits(f"{with_password}{path}|layout={layout}|read-only") == 1
        world.sh("cmp main.o plain.o")
