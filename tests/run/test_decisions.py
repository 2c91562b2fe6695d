"""What counts as a root, a tool's name, a target and a variable's name."""

import pytest

from snapcache.capture.tools.makefiles import possible_targets
from snapcache.capture.tools.names import profiles_of
from snapcache.records.roots import Roots, has_trace
from snapcache.records.volatile import words_in

ALL = "a.c b.c a.h gen.h gen.txt"
OLD, NEW = Roots(b"/home/a/app", b"/home/a"), Roots(b"/w", b"/h")


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("/home/a/app", "/w"),
        ("/home/a/app/bin:/home/a/bin:/home/ab", "/w/bin:/h/bin:/home/ab"),
        ("-I/home/a/app --root=/home/a/app.", "-I/w --root=/w."),
        ("file:///home/a/app/x \x1b[96m/home/a/app", "file:///w/x \x1b[96m/w"),
        ("/home/a/app-2 /home/a/app.old /home/a/appé", "/h/app-2 /h/app.old /h/appé"),
        (
            "/home/a/app/node_modules:/home/a/node_modules:/home/node_modules:/node_modules:/home/a",
            "/w/node_modules:/node_modules:/h",
        ),
        ("mirror/home/a/app ./home/a $(OUT)/home/a re-x/home/a", None),
    ],
)
def test_a_mention_has_a_boundary_on_both_sides(text, moved):
    assert OLD.moved(text.encode(), NEW) == (moved or text).encode()


@pytest.mark.parametrize(
    ("root", "text", "is_trace"),
    [
        ("/srv/app", r"\/srv\/app\/x", True),
        ("/srv/app", "%2Fsrv%2Fapp", True),
        ("/srv/app", r"\u002Fsrv\u002Fapp", True),
        ("/srv/app", "_srv_app.js", True),
        ("/srv/é b", r"/srv/\u00e9%20b", True),
        ("/srv/app", "/srv/apple /srv/x/app", False),
        ("/app", "%2Fapp", True),
        ("/app", "an app", False),
    ],
)
def test_a_trace_is_found_however_the_text_is_cut(root, text, is_trace):
    for cut in range(len(text)):
        assert has_trace([text[:cut].encode(), text[cut:].encode()], root.encode()) == is_trace


@pytest.mark.parametrize(
    ("line", "profile"),
    [
        ("/usr/bin/x86_64-linux-gnu-gcc-12 -c a.c", "cc"),
        ("arm-none-eabi-ld a.o", "ld"),
        ("python3.11 -X dev -m pytest", "pytest"),
        ("node /p/node_modules/vite/bin/vite.js build", "vite"),
        ("node .yarn/releases/yarn-4.5.0.cjs", "yarn"),
        ("json-ld", None),
        ("ld2", None),
        ("python3 json-ld.py", "python"),
        ("python3 rm.py -rf x", "python"),
        ("node scripts/vite.js build", "node"),
        ("sh ./cc", "sh"),
    ],
)
def test_a_tool_is_known_by_its_real_name(line, profile):
    names = [found.name for found, _ in profiles_of(line.encode().split())]
    assert names[-1:] == ([profile] if profile else [])


@pytest.mark.parametrize(
    ("makefile", "targets"),
    [
        ("app: a.c b.c a.h\n\tcc -o $@ $^ # x.y: z\na.h:\n", ""),
        ("SRC = a.c b.c\nOBJ = $(SRC:.c=.o)\n$(OBJ): a.h\n%.o: %.c\n", ""),
        ("$(patsubst %.c,%.o,$(wildcard *.c)): a.h\n% : RCS/%\n", ""),
        ("$(srcdir)/a.h b.c &: \\\n gen.txt\n", "a.h b.c"),
        ("OUT := $(MORE)\nMORE += a.h\n$(OUT): x\n", "a.h"),
        ("ifndef G\n\tG = gen.h\nendif\n$(G): x\n", "gen.h"),
        ("all:\n\t$(MAKE) G=gen.h\n$(G): x\n", "gen.h"),
        ("G = $(T:.in=)\n$(G): %: %.in\n", ALL),
        ("$(N).$(E): x\n", ALL),
        ("$(shell cat list): x\n", ALL),
        ("%.h: %.txt\n", "gen.h"),
        (".txt.h:\n\tcp $< $@\n", "gen.h"),
    ],
)
def test_a_makefiles_targets(makefile, targets):
    names = [b"src/" + name for name in ALL.encode().split()]
    found = possible_targets(makefile.encode(), names)
    assert found == {b"src/" + name for name in targets.encode().split()}


def test_a_variables_name_is_found_however_the_text_is_cut():
    text = rb"CI_A x.CI_B ASCII_C \nCI_D -DCI_E"
    for cut in range(len(text)):
        assert words_in([text[:cut], text[cut:]], [b"CI_"]) == {b"CI_A", b"CI_B", b"CI_D", b"CI_E"}
