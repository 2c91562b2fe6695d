"""Real builders over replayed compilers. The next plain build must find nothing to do."""

import json

import pytest

import snapcache
from snapcache.capture.tools.subtasks import ignores_login
from support.subtasks import Build, script
from support.tools import need, node_tools
from support.world import need_overlay

SOURCES = {
    "main.c": "int a(void), b(void);\nint main(void) { return a() - b(); }\n",
    "a.c": '#include "h.h"\nint a(void) { int unused; return V; }\n',
    "b.c": "#include <stdio.h>\nint b(void) { return 1; }\n",
    "h.h": "#define V 1\n",
    "Makefile": "CFLAGS = -Wall\napp: main.o a.o b.o\n\t$(CC) -o $@ $^\n",
}


def with_files(build, files):
    for side in ("plain", "cached"):
        build.world.write({f"../{side}/work/{name}": text for name, text in files.items()})
    return build


def test_make_with_any_number_of_jobs(anywhere):
    need("make", "cc")
    build = with_files(Build(*anywhere), SOURCES)
    build.again("make -s -j2 && ./app")
    assert build.again("make -s && ./app && make -q", "rm *.o app; echo 'int x;' >>b.c") == 2
    assert b"unused" in build.last.stderr
    assert build.again("make -s -j3 && make -q", "rm *.o app; echo '#define V 2' >h.h") == 2


def test_the_systems_compiler_serves_another_login(world):
    need("/usr/bin/gcc")
    build = with_files(Build(world), SOURCES)
    line = "/usr/bin/gcc -c b.c"
    build.again(f"USER=ann {line}")
    assert build.again(f"CI=true USER=runner {line}") == 1
    assert build.again(f"CPATH=. {line}") == 0
    assert build.reasons() == ["$CPATH changed"]
    assert [build.again(f"CI={n} {line}", ":", "--strict") for n in (1, 2)] == [0, 0]


@pytest.mark.parametrize(
    "line",
    [
        "bin/gcc -c v.c",
        "COMPILER_PATH=bin /usr/bin/gcc -c v.c",
        "/usr/bin/gcc -specs=lib/specs -c v.c",
        "LIBRARY_PATH=$PWD/lib /usr/bin/gcc -c v.c",
    ],
)
def test_a_compiler_that_can_read_the_login_does_not(world, line):
    need("/usr/bin/gcc")
    files = {"v.c": "int v;\n", "lib/specs": "*cc1:\n+ -Dv=v%:getenv(CI x)\n"}
    build = with_files(Build(world), files)
    build.do("mkdir bin; " + script("bin/gcc", 'exec /usr/bin/gcc -Dv=v$CI "$@"'))
    build.do(script("bin/as", 'exec /usr/bin/as --defsym ci=$CI "$@"'))
    hits = [build.again(f"export CI={value}; {line}") for value in (1, 2, 1)]
    assert hits == [0, 0, 1]


def test_a_compiler_that_was_installed_by_hand_may_be_a_wrapper():
    assert ignores_login(b"/usr/bin/x86_64-linux-gnu-gcc-12")
    assert not ignores_login(b"/usr/local/bin/gcc")


def test_rustc_does_not_pass_on_the_mode_of_an_old_output(world):
    need("rustc")
    build = with_files(Build(world), {"l.rs": "pub fn f() {}"})
    line = "rustc --crate-type=lib --emit=dep-info,metadata --out-dir $PWD/out l.rs"
    build.again(line, "mkdir out; touch out/l.d; chmod 664 out/l.d")
    assert [build.again(line, "rm out/*") for _ in range(2)] == [0, 1]


def test_a_compilers_temporary_file_is_not_taken_for_a_log(world):
    need("cc")
    build = with_files(Build(world), SOURCES)
    build.again("cc -c b.c -o ../b.o")
    assert "outside the workspace" in build.reasons()[0]
    assert "ignore" not in build.reasons()[0]


def test_a_source_that_asks_for_the_time_is_compiled(world):
    need("cc")
    build = with_files(Build(world), {"a.c": "int size = sizeof __TIME__;\n"})
    assert [build.again("cc -c a.c") for _ in range(2)] == [0, 0]
    assert "SOURCE_DATE_EPOCH" in build.reasons()[0]
    assert [build.again("SOURCE_DATE_EPOCH=1 cc -c a.c") for _ in range(2)] == [0, 1]


def test_ninja_always_runs_and_goes_on_from_replayed_compilers(world):
    need("cmake", "ninja", "cc")
    project = (
        "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_executable(app main.c a.c b.c)"
    )
    world.write({**SOURCES, "CMakeLists.txt": project})
    world.run("cmake -GNinja -Bbuild", check=True)
    assert "TryCompile" not in str(world.json("why")["last_run"]["subtasks"])
    for replayed in (0, 4):
        world.sh("ninja -C build clean; rm -f build/.ninja_*")
        result = world.run("cmake --build build")
        assert result.report["reason_code"] == "keeps_times"
        assert result.report["subtasks"]["hit"] == replayed
        assert "no work to do" in world.sh("ninja -C build -n; build/app")


def test_cargo_with_a_build_script(world):
    need("cargo")
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'.format
    needs = '[dependencies]\none = { path = "one" }\ntwo = { path = "two" }\n'
    world.write(
        {
            "Cargo.toml": package("app") + needs,
            "one/Cargo.toml": package("one"),
            "one/build.rs": 'fn main() { println!("cargo:rustc-env=WORD=one"); }',
            "one/src/lib.rs": 'pub fn word() -> &\'static str { env!("WORD") }',
            "two/Cargo.toml": package("two"),
            "two/src/lib.rs": 'pub fn word() -> &\'static str { "two" }',
        }
    )
    for turn in (1, 2):
        main = f'fn main() {{ println!("{{}} {{}} {turn}", one::word(), two::word()); }}'
        world.write({"src/main.rs": main})
        world.sh("rm -rf target")
        world.run("cargo build -q --offline", check=True)
        assert world.sh("target/debug/app") == f"one two {turn}\n"
    subtasks = world.json("why")["last_run"]["subtasks"]
    crates = {s["command"][2]: s["outcome"] for s in subtasks if "--crate-name" in s["command"][:2]}
    assert crates == {"build_script_build": "hit", "one": "hit", "two": "hit", "app": "miss"}
    assert "Compiling" not in world.sh("cargo build --offline 2>&1")


def test_cargo_goes_back_to_an_earlier_version_without_a_clean(world):
    need("cargo")
    manifest = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
    world.write({"Cargo.toml": manifest, "src/main.rs": 'fn main() { print!("{}", app::N); }'})
    for number, replayed in ((1, 0), (2, 0), (1, 2)):
        world.write({"src/lib.rs": f"pub const N: u8 = {number};"})
        result = world.run("cargo build -q --offline --release", check=True)
        assert result.report["subtasks"]["hit"] >= replayed
        assert world.sh("target/release/app") == str(number)
    assert "Compiling" not in world.sh("cargo build --offline --release 2>&1")


def test_the_scripts_of_a_pnpm_workspace(world):
    tools = node_tools()
    world.env["PATH"] = f"{tools / '.bin'}:{world.env['PATH']}"
    options = {"outDir": "dist", "removeComments": True, "types": [], "lib": ["es5"]}
    world.write({"pnpm-workspace.yaml": "packages: [a, b]", "package.json": "{}"})
    for name in "ab":
        manifest = {"name": name, "scripts": {"build": "tsc && echo built"}}
        world.write(
            {
                f"{name}/package.json": json.dumps(manifest),
                f"{name}/tsconfig.json": json.dumps({"compilerOptions": options}),
                f"{name}/index.ts": "const word = 'old';",
            }
        )
    world.run("pnpm -r run build", check=True)
    built = world.read("a/dist/index.js")
    world.sh("rm -r ?/dist; sed -i s/old/new/ b/index.ts")
    result = world.run("pnpm -r run build", check=True)
    assert result.report["subtasks"]["hit"] == 1
    assert world.read("a/dist/index.js") == built
    assert world.read("b/dist/index.js") == built.replace("old", "new")


@pytest.mark.parametrize("backend", ["overlay", "copy"])
@pytest.mark.parametrize(
    "words",
    [("--cache", "--", "sh", "-c", "make -s && ./app"), ("--setup", "make -s", "--", "./app")],
    ids=["command", "setup"],
)
def test_in_a_fork(world, backend, words):
    need("make", "cc")
    need_overlay()
    world.write(SOURCES)
    assert (
        world.reported("fork", "--backend", backend, *words, check=True).report["subtasks"]["miss"]
        == 4
    )
    world.sh("echo 'int x;' >>b.c")
    result = world.reported("fork", "--backend", backend, *words, check=True)
    assert result.report["subtasks"] == {"hit": 2, "miss": 2, "uncached": 0}
    assert b"2 of 4 subtasks replayed" in result.stderr


def test_from_python(world):
    need("make", "cc")
    world.write(SOURCES)
    for replayed in (0, 2):
        result = snapcache.run(["make", "-s"], cwd=world.work, snapcache_dir=world.cache)
        assert result.report["subtasks"]["hit"] == replayed
        world.sh("./app; rm *.o app; echo 'int x;' >>b.c")


def test_a_compiler_is_replayed_over_the_output_of_another_version(world):
    need("cc")
    build, line = Build(world), "cc -c a.c && cc -o app a.o"
    versions = [f"echo 'int main(void) {{ return {n}; }}' >a.c" for n in (1, 2, 1)]
    assert [build.again(line, version) for version in versions] == [0, 0, 2]
    assert build.again(line, f"{versions[1]}; ln a.o twin") == 1


def test_a_precompiled_header_is_always_made(world):
    need("clang")
    world.write({"h.h": "int f(void);\n", "a.c": "int a;\n"})
    for day in (1, 2):
        world.sh(f"touch -d 2020-01-0{day} h.h; rm -f h.pch; echo 'int b{day};' >a.c")
        world.run("clang -x c-header h.h -o h.pch && clang -include-pch h.pch -c a.c", check=True)


@pytest.mark.parametrize(("flags", "replayed"), [("-O2", 1), ("-g", 0), ("-g -gz", 0)])
def test_an_object_serves_another_checkout_unless_it_may_hold_the_path(world, flags, replayed):
    need("cc")
    for name in ("one", "second"):
        world.write({f"{name}/snapcache.toml": "", f"{name}/a.c": "int a;\n"})
        result = world.run(f"cc {flags} -c a.c; : {name}", cwd=name, check=True)
        world.sh(f"mv a.o cached.o; cc {flags} -c a.c; cmp a.o cached.o", cwd=name)
    assert result.report["subtasks"]["hit"] == replayed


@pytest.mark.parametrize("compiler", ["/usr/bin/gcc", "/usr/bin/clang"])
@pytest.mark.parametrize(
    ("code", "flags", "replayed"),
    [
        ("int a;", "-O2 -MD -MT a.o -MF a.d", 1),
        ("int a;", "-O2 -fstack-usage", 0),
        # The object holds no path in any of these.
        ("int a = sizeof(HERE);", "", 0),
        ("int a(void) { return __builtin_strlen(HERE); }", "-O2", 0),
        ("int a(void) { return __builtin_strlen(__builtin_FILE()); }", "-O2", 0),
        ("#ifdef __OPTIMIZE__\nint a = sizeof(HERE);\n#endif", "-O2", 0),
        ("#if ON\nint a = sizeof(HERE);\n#endif", "-D ON=1", 0),
    ],
)
def test_a_mention_of_its_own_path_binds_a_source_only_if_it_is_expanded(
    world, compiler, code, flags, replayed
):
    need(compiler)
    line = f'{compiler} {flags} -o a.o -c "$PWD/a.c"'
    source = f"#include <stdio.h>\n#define HERE __FILE__\n{code}\n"
    for name in ("one", "second"):
        world.write({f"{name}/snapcache.toml": "", f"{name}/a.c": source})
        result = world.run(f"{line}; : {name}", cwd=name, check=True)
        left = world.sh("cksum *", cwd=name)
        assert world.sh(f"rm a.[!c]*; {line}; cksum *", cwd=name) == left
    assert result.report["subtasks"]["hit"] == replayed


def test_a_header_beside_the_checkout_may_use_its_own_path_too(world):
    need("/usr/bin/gcc")
    line = '/usr/bin/gcc -isystem "$PWD/../vendor" -c "$PWD/a.c"'
    for name in ("one/p", "second/p"):
        world.write({f"{name}/snapcache.toml": "", f"{name}/a.c": "#include <v.h>\n"})
        world.write({f"{name}/../vendor/v.h": "int n = sizeof(__FILE__);\n"})
        world.run(f"{line}; : {name}", cwd=name, env={"HOME": "/nonexistent"}, check=True)
        world.sh(f"mv a.o cached.o; {line}; cmp a.o cached.o", cwd=name)


@pytest.mark.parametrize("flags", [(), ("--no-subtasks",)])
def test_a_link_that_gcc_resolves_before_it_opens_a_header_is_an_input(world, flags):
    need("gcc")
    build = with_files(
        Build(world, flags),
        {"a.c": "#include <stdio.h>\n#include <v.h>\nint v = V;\n"}
        | {f"{n}/v.h": f"#define V {n}\n" for n in (1, 2)},
    )
    for target, outcome in ((1, "miss"), (1, "hit"), (2, "miss")):
        build.do(f"rm -f a.o; ln -sfn {target} a-long-name")
        assert build.run('gcc -isystem "$PWD/a-long-name" -c a.c; :').outcome == outcome
