"""Lua with make, and libuv with cmake and ninja. Each vendors LZ4, which the week upgrades."""

from dataclasses import replace

from support.projects import _sources, lua_sources
from support.tools import need
from working_week.project import Project, Setup

# They hold LZ4 1.9.3 and 1.9.4.
LZ4 = ("lz4==4.0.0", "lz4==4.3.3")
LIBUV = "uvloop==0.21.0"
# It compiles in a header too, and always changes the object.
CODE = """
#ifndef REVISION_NUMBER
#define REVISION_NUMBER
static const int revision_NUMBER __attribute__((used)) = NUMBER;
#endif
"""
MAKEFILE = """\
CFLAGS = -O2 -DLUA_USE_LINUX -MMD -MP
OBJECTS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c vendor/lz4/*.c)))
lua: $(OBJECTS)
\t$(CC) -o $@ $^ -lm -ldl
-include $(OBJECTS:.o=.d)
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.17)
project(app C)
option(LIBUV_BUILD_SHARED "" OFF)
add_subdirectory(libuv)
add_library(lz4 vendor/lz4/lz4.c vendor/lz4/lz4hc.c vendor/lz4/lz4frame.c vendor/lz4/xxhash.c)
target_include_directories(lz4 PUBLIC vendor/lz4)
add_executable(app main.c)
target_link_libraries(app uv_a lz4)
"""
MAIN = """\
#include <lz4.h>
#include <stdio.h>
#include <uv.h>

int main(void) {
    printf("%s %s\\n", uv_version_string(), LZ4_versionString());
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
"""


def _below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def _lz4(is_upgraded):
    return _below("vendor/lz4", _sources(LZ4[is_upgraded], "/lz4libs/"))


def _project(plain, ccache_variables, **fields):
    def variables(machine):
        return ccache_variables | {
            "CCACHE_REMOTE_STORAGE": f"{machine.team_url}/ccache",
            # What lets checkouts at other paths share results.
            "CCACHE_BASEDIR": str(machine.home.parent),
        }

    ccache = replace(plain, name="ccache", variables=variables)
    return Project(
        plain=plain, peers=(ccache,), code=CODE, comment="//", at_most=1.2, aim=0.7, **fields
    )


def make():
    need("make", "cc", "ccache")
    lua = {name: content for name, content in lua_sources().items() if name != "Makefile"}
    own = {"Makefile": MAKEFILE, "README.md": "# Lua\n", ".gitignore": "*.o\n*.d\n/lua\n"}
    leaves = ("lstrlib", "ltablib", "liolib", "lmathlib", "lparser", "lgc")
    return _project(
        Setup("plain", ("make -j2",), files=_lz4),
        {"CC": "ccache cc"},
        title="C with make",
        files=_below("src", lua) | own,
        edited={
            "leaf": [f"src/{name}.c" for name in leaves],
            "shared": ["src/lobject.h", "src/lauxlib.h"],
            "docs": ["README.md"],
        },
        outputs=("lua", "**/*.o"),
    )


def cmake():
    need("cmake", "ninja", "cc", "ccache")
    own = {"CMakeLists.txt": CMAKE_LISTS, "main.c": MAIN, ".gitignore": "/build\n"}
    libuv = _sources(LIBUV, "/vendor/libuv/")
    # It is a submodule there.
    del libuv[".git"]
    configure = "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release"
    leaves = ("fs", "tcp", "udp", "stream", "process")
    return _project(
        Setup("plain", ("cmake --build build -j2",), (configure,), _lz4),
        {"CMAKE_C_COMPILER_LAUNCHER": "ccache"},
        title="C with cmake and ninja",
        files=_below("libuv", libuv) | own,
        edited={
            "leaf": ["main.c", *(f"libuv/src/unix/{name}.c" for name in leaves)],
            "shared": ["libuv/src/uv-common.h", "libuv/src/unix/internal.h"],
            "docs": ["libuv/README.md"],
        },
        outputs=("build/app", "build/**/*.c.o", "build/**/*.a"),
    )
