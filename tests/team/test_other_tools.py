"""The recipes of docs/serve.md, each run by the real tool."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.clients import ClosedNetwork, conda_packages
from support.servers import stored
from support.tools import need, npm_packages
from support.world import REPOSITORY

TOKENS = {"SNAPCACHE_READ_TOKEN": "reads", "SNAPCACHE_WRITE_TOKEN": "writes"}
CLIENTS = (REPOSITORY / "docs/serve.md").read_text().split("\n## Clients\n")[1].split("\n## ")[0]
RECIPES = {
    section.partition("\n")[0]: blocks
    for section in CLIENTS.split("\n### ")[1:]
    if (blocks := dict(re.findall(r"```(\w+)\n(.*?)```", section, re.S)))
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "TURBO_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "TURBO_DAEMON": "false",
    "NX_DAEMON": "false",
    "NX_NO_CLOUD": "true",
    "NX_ISOLATE_PLUGINS": "false",
    "NO_COLOR": "1",
}
QUICK_JVM = "-XX:TieredStopAtLevel=1"
# Every project's output differs from build to build, so an equal one came from the cache.
STAMP = "mkdir -p dist && date +%N > dist/stamp"
MONOREPO = {
    "package.json": json.dumps(
        {"name": "top", "packageManager": "npm@10.8.2", "workspaces": ["packages/*"]}
    ),
    "package-lock.json": '{"lockfileVersion": 3, "packages": {}}',
    ".gitignore": "dist\n.turbo\n.nx\nnode_modules\n",
    "packages/app/package.json": json.dumps({"name": "app", "scripts": {"build": STAMP}}),
}
C_PROJECT = {
    "Makefile": "main.o: main.c\n\t$(CC) -frecord-gcc-switches -flto -c main.c -o main.o\n",
    "main.c": "int main(void) { return 0; }\n",
}
BAZEL_RULE = """
def _stamp(ctx):
    outputs = [ctx.actions.declare_file("stamp"), ctx.actions.declare_directory("tree")]
    script = "date +%N >$0; mkdir $1/deep; echo leaf $(cat $0) >$1/deep/leaf; : >$1/empty; echo log"
    ctx.actions.run(
        executable = "/bin/sh",
        arguments = ["-c", script] + [output.path for output in outputs],
        outputs = outputs,
        use_default_shell_env = True,
    )
    # Bazel fetches the outputs above only when this needs them, too late to make them again.
    joined = ctx.actions.declare_file("joined")
    ctx.actions.run(
        executable = "/bin/sh",
        arguments = ["-c", "cat $1/deep/leaf $1/empty >$0", joined.path, outputs[1].path],
        inputs = outputs,
        outputs = [joined],
        use_default_shell_env = True,
        execution_requirements = {"no-cache": "1"},
    )
    return DefaultInfo(files = depset([joined]))

stamp = rule(_stamp)
"""


def conda_tools():
    """Bazel is from before 7.4, where a result without its blobs fails the build."""
    return conda_packages(
        "bazel=7.3.1", "gradle=9.3.1", "openjdk=25", "sccache=0.11.0", "ccache=4.14"
    )


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A company's own authority, and its certificate for the server."""
    need("openssl")
    folder = tmp_path_factory.mktemp("keys")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    script = f"""
        {new} -subj /CN=authority -keyout ca.key -out ca.pem
        {new} -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder


class Company:
    """A server, and one machine whose local caches and outputs are emptied for each build."""

    def __init__(self, request, recipe, files, output, *words, tls=True, programs=None, **env):
        fixture = request.getfixturevalue
        self.recipe, self.files, self.output = RECIPES[recipe]["sh"], files, output
        keys, credentials = fixture("keys"), {}
        if tls:
            words += ("--tls-cert", keys / "cert.pem", "--tls-key", keys / "key.pem")
        if "--storage" not in words:
            words += ("--storage", fixture("seaweed").new_url())
            credentials = fixture("seaweed").keys()
        self.server = fixture("serve")(*words, **TOKENS, **credentials)
        self.network = fixture("cleanup")(ClosedNetwork(self.server))
        self.world = world = fixture("machine")(files={}, **QUIET)
        self.home = world.root / "home"
        theirs = ("XDG_", "CCACHE_", "SCCACHE_", "GRADLE_", "GITHUB_")
        world.env = {name: v for name, v in world.env.items() if not name.startswith(theirs)}
        world.env |= {
            "HOME": str(self.home),
            "CACHE_URL": self.network.url,
            "SSL_CERT_FILE": str(keys / "ca.pem"),
            **env,
        }
        if programs:
            world.env["PATH"] = f"{programs}:{world.env['PATH']}"

    def attempt(self, token, **env):
        world = self.world
        world.sh(f'rm -rf "$HOME" {world.cache}; mkdir "$HOME"; find . -mindepth 1 -delete')
        world.write(self.files)
        env = {"CACHE_TOKEN": token, "CACHE_WRITE": str(token == "writes").lower(), **env}
        # A tunnel that the recipe starts is given the time to listen.
        recipe = self.recipe.replace(" &\n", " &\nawait_port 7879\n")
        result = self.network.run(world, f"git init -q\n{recipe}", env=env)
        self.said = result.said
        return result

    def build(self, token, **env):
        assert self.attempt(token, **env).returncode == 0, self.said
        return (self.world.work / self.output).read_bytes()

    def shares(self):
        """A reader that came too early, a writer, and a reader who gets the writer's output."""
        early, written = self.build("reads"), self.build("writes")
        assert written != early
        assert self.build("reads") == written, self.said
        return written


@pytest.fixture
def company(request):
    need("git")
    return lambda *arguments, **options: Company(request, *arguments, **options)


def test_every_recipe_has_a_test():
    tested = re.findall(r'company\(\s*"(.*?)"', Path(__file__).read_text())
    assert set(RECIPES) == set(tested)


@pytest.mark.slow
def test_snapcache(company):
    need("make")
    company("snapcache", {"Makefile": f"all:\n\t{STAMP}\n"}, "dist/stamp").shares()


def test_turbo(company):
    settings = {"tasks": {"build": {"outputs": ["dist/**"]}}, "remoteCache": {"signature": True}}
    turbo = company(
        "Turborepo",
        MONOREPO | {"turbo.json": json.dumps(settings)},
        "packages/app/dist/stamp",
        programs=npm_packages("turbo@2.5.8") / ".bin",
        TURBO_REMOTE_CACHE_SIGNATURE_KEY="a key that is long enough for turbo",
    )
    turbo.recipe = turbo.recipe.rstrip() + " $FLAGS"
    written = turbo.build("writes", FLAGS="--preflight")
    assert turbo.server.figure('snapcache_requests_total{method="OPTIONS"') >= 2
    assert turbo.build("reads") == turbo.build("reads", FLAGS="--preflight") == written


@pytest.mark.slow
def test_nx(company, folder):
    modules = npm_packages("nx@22.6.1")
    build = {"cache": True, "outputs": ["{projectRoot}/dist"]}
    files = MONOREPO | {"nx.json": json.dumps({"targetDefaults": {"build": build}})}
    words = ("--storage", folder, "--max-body=1M")
    nx = company("Nx", files, "packages/app/dist/stamp", *words, programs=modules / ".bin")
    nx.recipe = f"ln -s {modules} node_modules\n{nx.recipe}"
    nx.shares()

    assert nx.attempt("wrong").returncode and "the token is wrong" in nx.said, nx.said
    large = {"name": "app", "scripts": {"build": f"{STAMP} && head -c 20M /dev/urandom >dist/big"}}
    nx.files = files | {"packages/app/package.json": json.dumps(large)}
    nx.build("writes")
    assert len(stored(folder)) == 1
    assert nx.server.figure('snapcache_requests_total{method="PUT",protocol="nx",status="413"}')


@pytest.fixture(params=["installed", pytest.param("newest", marks=pytest.mark.slow)])
def ccache_folder(request):
    need("ccache", "make", "cc")
    return conda_tools() / "bin" if request.param == "newest" else None


def test_ccache(company, ccache_folder):
    company("ccache", C_PROJECT, "main.o", tls=False, programs=ccache_folder).shares()


def test_ccache_over_https(company, ccache_folder):
    ccache = company("ccache over HTTPS", C_PROJECT, "main.o", programs=ccache_folder)
    written = ccache.shares()
    assert ccache.build("reads", SSL_CERT_FILE=os.devnull) != written
    assert "certificate verify failed" in ccache.said


@pytest.mark.slow
def test_ccache_itself_has_no_tls(company, ccache_folder):
    """The reason for the tunnel."""
    ccache = company("ccache", C_PROJECT, "main.o", programs=ccache_folder)
    assert ccache.attempt("reads").returncode and "https" in ccache.said, ccache.said


def test_ccache_on_the_routes_of_bazel(company):
    need("ccache", "make", "cc")
    ccache = company("ccache", C_PROJECT, "main.o", tls=False)
    ccache.recipe = ccache.recipe.replace("/ccache|", "|layout=bazel|")
    ccache.shares()
    assert ccache.server.figure('snapcache_requests_total{method="PUT",protocol="bazel"')


@pytest.mark.slow
def test_sccache(company):
    need("make", "cc")
    sccache = company("sccache", C_PROJECT, "main.o", programs=conda_tools() / "bin")
    # Its server uploads after the compiler has ended.
    sccache.recipe += """
        while $CACHE_WRITE && ! sccache -s --stats-format=json | grep -Eq 'cache_write[a-z_]*":1'
        do sleep 0.05; done
        sccache --stop-server
    """
    sccache.shares()
    assert re.search(r"Cache hits +1\n", sccache.said)
    assert sccache.attempt("wrong").returncode and "the token is wrong" in sccache.said


@pytest.fixture(scope="module")
def java(keys):
    """The variables of a JVM that trusts the company's authority, and starts quickly."""
    home = conda_tools() / "lib/jvm"
    trust = ("-keystore", keys / "trust", "-storepass", "public", "-file", keys / "ca.pem")
    keytool = [home / "bin/keytool", "-importcert", "-noprompt", *trust]
    subprocess.run(keytool, check=True, capture_output=True)
    options = f"-Djavax.net.ssl.trustStore={keys}/trust -Djavax.net.ssl.trustStorePassword=public"
    return {"JAVA_HOME": str(home), "JAVA_TOOL_OPTIONS": f"{options} {QUICK_JVM}"}


@pytest.mark.slow
def test_gradle(company, java):
    task = """
        def stamp = file('stamp')
        tasks.register('assemble') {
            outputs.file(stamp)
            outputs.cacheIf { true }
            doLast { stamp.text = System.nanoTime() }
        }
    """
    files = {"settings.gradle": RECIPES["Gradle"]["groovy"], "build.gradle": task}
    gradle = company("Gradle", files, "stamp", programs=conda_tools() / "bin", **java)
    # Its compiled scripts are kept, which saves seconds. Its local build cache is not.
    gradle.world.env["GRADLE_USER_HOME"] = str(gradle.world.root / "gradle")
    emptied = 'rm -rf "$GRADLE_USER_HOME"/caches/build-cache-*'
    gradle.recipe = f"{emptied}\n{gradle.recipe.rstrip()} --no-daemon"
    assert gradle.build("writes") == gradle.build("reads"), gradle.said
    assert "1 from cache" in gradle.said
    assert gradle.server.figure(
        'snapcache_requests_total{method="GET",protocol="gradle",status="200"}'
    )


@pytest.mark.slow
def test_bazel(company, java, folder, tmp_path):
    prefix = conda_tools()
    # A platform of its own and no modules leave it nothing to download.
    settings = f"""
        startup --batch --install_base={tmp_path}/install
        startup {" ".join(f"--host_jvm_args={o}" for o in java["JAVA_TOOL_OPTIONS"].split())}
        build --noenable_bzlmod --host_platform=//:here --platforms=//:here
        build --action_env=LD_LIBRARY_PATH={prefix}/lib
    """
    files = {
        "WORKSPACE": "",
        ".bazelrc": settings,
        "rule.bzl": BAZEL_RULE,
        "BUILD": 'load(":rule.bzl", "stamp")\nstamp(name = "top")\nplatform(name = "here")\n',
    }
    output = "bazel-bin/joined"
    bazel = company("Bazel", files, output, "--storage", folder, JAVA_HOME=java["JAVA_HOME"])
    launch = f'{prefix}/bin/bazel-real --output_user_root="$HOME/output" "$@"'
    bazel.recipe = f"bazel() {{ {launch}; }}\n{bazel.recipe}"
    written = bazel.build("writes")
    assert bazel.build("reads") == written and "1 remote cache hit" in bazel.said, bazel.said

    (blob,) = [path for path in stored(folder) if path.read_bytes() == written]
    blob.unlink()
    assert bazel.build("reads") != written
