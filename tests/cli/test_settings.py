"""snapcache.toml, and `snapcache config`."""

import pytest


def setting(world, name, *words, **options):
    return world.json("config", *words, **options)["settings"][name]


def test_a_variable_beats_the_project_which_beats_the_user(world):
    env = {"XDG_CONFIG_HOME": str(world.root)}
    assert setting(world, "timeout", env=env) == {"value": None, "sources": ["default"]}
    world.write({"../snapcache/snapcache.toml": "timeout = 1\nenv = 'A'"})
    assert setting(world, "timeout", env=env) == {"value": 1, "sources": ["user file"]}
    world.write({"snapcache.toml": "timeout = '2m'\nenv = ['B']"})
    assert setting(world, "timeout", env=env) == {"value": 120, "sources": ["snapcache.toml"]}
    assert setting(world, "env", env=env)["value"] == ["A", "B"]
    env["SNAPCACHE_TIMEOUT"] = "10ms"
    assert world.run("sleep 1", env=env).returncode == 124
    assert world.run("sleep 0.2", "--timeout", "1h", env=env).returncode == 0


def test_an_edit_of_the_settings_counts_at_once(world):
    assert [world.run("true").outcome for _ in range(2)] == ["miss", "hit"]
    world.write({"snapcache.toml": "no-cache = true"})
    assert world.run("true").outcome == "uncached"


def test_named_tasks(world):
    world.write(
        {
            "sub/in": "1",
            "snapcache.toml": "[tasks]\n"
            "true = 'echo the task'\n"
            "[tasks.build]\n"
            "command = ['cat', 'in']\n"
            "folder = 'sub'\n"
            "inputs = ['extra']\n",
        }
    )
    assert world.snapcache("run", "true", "--", "a b", "$c").stdout == b"the task a b $c\n"
    assert world.snapcache("run", "--", "true").stdout == b""
    assert world.reported("run", "build").stdout == b"1"
    assert world.reported("run", "build", cwd="sub").outcome == "hit"
    world.write({"extra": ""})
    assert world.reported("run", "build").reason == "extra appeared"
    typo = world.snapcache("run", "biuld")
    assert (typo.returncode, b"did you mean `build`" in typo.stderr) == (127, True)


def test_additions_to_the_lists(world):
    world.write(
        {
            "gen": "#!/bin/sh\n",
            "snapcache.toml": "overwriters = ['install -m']\nignore-env = ['RUN_*']",
        }
    )
    results = [world.run("install -m 644 gen out", env={"RUN_ID": number}) for number in "12"]
    assert [result.outcome for result in results] == ["miss", "hit"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(world, encoding):
    world.write({"snapcache.toml": "# é\r\n\xa0allow_network\xa0=\xa0true\r\n".encode(encoding)})
    assert setting(world, "allow-network")["value"] is True


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max-size", "10G", 10 << 30),
        ("max-size", "10 GB", 10**10),
        ("max-size", "512MiB", 512 << 20),
        ("max-size", "1.5k", 1536),
        ("timeout", "90s", 90),
        ("timeout", "1h 30m", 5400),
        ("max-age", "2 days", 172800),
        ("verify-rate", "5%", 0.05),
    ],
)
def test_quantities_as_people_type_them(world, name, text, value):
    world.write({"snapcache.toml": f'{name} = "{text}"'})
    assert setting(world, name)["value"] == value


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("bakend = 'native'", "unknown key `bakend`; did you mean `backend`?"),
        ("setup = 'npm ci'", "did you mean `fork.setup`?"),
        ("strict = 'maybe'", "`strict` must be true or false"),
        ("inputs = [1]", "`inputs` must be a list of texts"),
        ("max-size = '-1G'", "`max-size` must be a size"),
        ("strict = true\ntimeout = 90s\n", "in `timeout = 90s`"),
        ("```toml\nstrict = true\n```", "in ````toml`"),
        ("[tasks.build]\ncomand = 'make'", "did you mean `command`?"),
        ("[tasks.build]\ncommand = []", "`command` must be"),
        ("fork = 1", "must be a table"),
        (b"# \xe9", "not UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("a." * 100_000 + "a = 1", "nested more than", id="dotted"),
        pytest.param("#" * 2_000_000, "larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(world, text, said):
    world.write({"snapcache.toml": text})
    result = world.snapcache("run", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, b"")
    assert said in result.stderr.decode()
    assert "snapcache.toml" in result.stderr.decode()


def test_config_shows_the_built_in_lists(world):
    assert b"_cacache" in world.snapcache("config").stdout
