"""No way out of a store lets a secret pass, even from a shell that no longer has it."""

import pytest

from snapcache.records.key import RECORDS
from snapcache_store.refs import Ref
from support.faults import places_of
from support.kinds import KINDS
from support.servers import stored
from support.subtasks import SETTINGS, script

SECRET = "Zq81xLm04Tt7vB2nKd93"
WITH_IT = {"DEPLOY_TOKEN": SECRET}


def refusal(world, *words, **options):
    ended = world.snapcache(*words, **options)
    assert ended.returncode == 125 and SECRET.encode() not in ended.stdout + ended.stderr
    return ended.stderr.decode()


def advised(sentence):
    """The flag that it ends in, as a shell would pass it."""
    return sentence.split()[-1].replace("'", "")


def notes_of(open_store):
    with open_store() as store:
        return b"".join(ref.note for _, ref in store.refs.scan())


def remove_verdicts(world):
    """Leaves the records as an earlier release stored them."""
    with places_of(world).open_cache() as store:
        for name, ref in dict(store.refs.scan()).items():
            if name.startswith(RECORDS):
                store.refs.set(name, Ref(ref.blobs, ref.trees))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_record_keeps_its_verdict(machine, folder, kind):
    world = machine(folder, write=True)
    subject = KINDS[kind](world)
    subject.edit(SECRET)
    said = subject.perform(**WITH_IT).said
    assert "holds the value of $DEPLOY_TOKEN" in said and SECRET not in said
    assert "holds the value of $DEPLOY_TOKEN" in refusal(world, "push")
    exported = world.json("export", "--all-records", "-o", "../all")
    assert exported["records"] == 0 and "$DEPLOY_TOKEN" in exported["withheld"][0]
    assert stored(folder) == [] and SECRET.encode() not in notes_of(places_of(world).open_cache)


def test_export_leaves_out_a_secret_unless_it_is_named_or_allowed(machine):
    here, there = machine(), machine()
    leaky = here.run("echo $DEPLOY_TOKEN", "--pass-env", "DEPLOY_TOKEN", env=WITH_IT)
    here.run("echo harmless")
    ended = here.snapcache("export", "--all-records", "-o", "-", check=True)
    assert b"harmless" in ended.stdout and SECRET.encode() not in ended.stdout + ended.stderr
    named = ("export", "--record", leaky.report["record"], "-o", str(there.root / "one"))
    sentence = refusal(here, *named)
    assert "its log holds" in sentence and not (there.root / "one").exists()

    # What was let into one file is not thereby let out of the next machine.
    here.snapcache(*named, advised(sentence), check=True)
    there.snapcache("import", "../one", check=True)
    assert "$DEPLOY_TOKEN" in refusal(there, *named)


def test_a_secret_that_was_only_used_stops_nothing_later(machine, folder):
    here, there = machine(), machine()
    here.run('test -n "$DEPLOY_TOKEN"', "--env", "DEPLOY_TOKEN", env=WITH_IT)
    assert len(here.json("push", "--remote", str(folder))["records"]) == 1
    here.snapcache("export", "--all-records", "-o", str(there.root / "all"), check=True)
    there.snapcache("import", "../all", check=True)
    assert there.json("export", "--all-records", "-o", "../again")["records"] == 1


def test_a_secret_that_is_known_only_at_the_gate_is_found(machine, folder):
    world = machine(files={"in.txt": SECRET})
    world.run("cp in.txt out")
    assert "out holds" in refusal(world, "push", "--remote", str(folder), env=WITH_IT)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (". ./.env; echo key=$API_KEY >app.js", "app.js holds the API_KEY of .env"),
        ("echo //npm.test/:_authToken=$(rev in.txt) >.npmrc", ".npmrc holds a credential"),
        (f": git clone https://{SECRET}@git.test/a", "its command line holds a credential"),
        ("echo $DEPLOY_TOKEN >a-$DEPLOY_TOKEN", "a-* holds the value of $DEPLOY_TOKEN"),
    ],
)
def test_the_advised_flag_lets_a_record_out(machine, folder, line, words):
    files = {".env": f"API_KEY={SECRET}"} if ".env" in line else {"in.txt": SECRET}
    world = machine(folder, write=True, files=files)
    ran = world.run(line, "--pass-env", "DEPLOY_TOKEN", env=WITH_IT if "DEPLOY" in line else {})
    warning = ran.report["warning"]
    assert words in warning and SECRET not in warning and stored(folder) == []
    assert len(world.json("push", advised(warning))["records"]) == 1


def test_allowing_one_secret_allows_no_other(machine, folder):
    files = {"snapcache.toml": 'allow-secrets = ["DATABASE_URL"]\npass-env = ["D*"]'}
    url = "postgres://app:ci-pass-2024@db/app"
    world = machine(folder, write=True, files=files, DATABASE_URL=url, **WITH_IT)
    assert "$DEPLOY_TOKEN" in world.run("echo $DATABASE_URL $DEPLOY_TOKEN").report["warning"]
    assert stored(folder) == []
    assert not world.run("echo $DATABASE_URL").report["warning"]
    assert len(stored(folder, "records")) == 1
    assert "variables or paths" in refusal(world, "push", "--allow-secret", "*.key")


def test_a_password_that_is_a_word_blocks_nothing(machine, folder):
    url = "postgres://app:postgres@localhost/app"
    world = machine(folder, write=True, DATABASE_URL=url, POSTGRES_PASSWORD="postgres")
    assert not world.run("echo using postgres").report["warning"]
    assert len(stored(folder, "records")) == 1


def test_a_secret_that_only_a_subtask_is_given_withholds_its_command_too(machine, folder):
    world = machine(files={"snapcache.toml": SETTINGS, "in.txt": SECRET})
    world.sh(script("step", "echo $1$STEP_TOKEN >$1.out"))
    world.run("./step plain; STEP_TOKEN=$(cat in.txt) ./step leaky")
    said = refusal(world, "push", "--remote", str(folder))
    assert said.count("leaky.out holds the value of $STEP_TOKEN") == 2
    assert len(stored(folder, "records")) == 1  # the batch, with the plain step
    assert world.json("export", "--all-records", "-o", "../all")["records"] == 1


@pytest.mark.parametrize(("file", "ending"), [(".env", "false"), ("config/live.env", "true")])
def test_a_subtask_keeps_back_what_its_command_took_from_a_file(machine, folder, file, ending):
    files = {"snapcache.toml": SETTINGS, "in.txt": "plain", file: f"API_KEY={SECRET}"}
    world = machine(folder, write=True, files=files)
    world.sh(script("step", "cat $1 >$1.out"))
    world.run(f"cut -d= -f2 {file} >config.h; ./step in.txt; ./step config.h; {ending}")
    assert f"config.h.out holds the API_KEY of {file}" in refusal(world, "push")
    assert not any(SECRET.encode() in path.read_bytes() for path in stored(folder))
    assert len(stored(folder, "records")) == 1  # the batch, with the plain step


def test_what_an_earlier_step_took_from_a_linked_env_file_stays_here(machine, folder):
    world = machine(folder, write=True, files={"dist/app.js": SECRET, "snapcache.toml": ""})
    world.sh(f"echo API_KEY={SECRET} >../shared; ln -s ../shared .env; mkdir dist/.env")
    warning = world.run("cd dist; cp app.js app.min.js").report["warning"]
    assert "dist/app.min.js holds the API_KEY of .env" in warning
    world.snapcache("snapshot", "save", "site", "dist", check=True)
    said = refusal(world, "push", "--snapshot", "site")
    assert "holds the API_KEY of .env" in said and stored(folder) == []
    assert world.json("push", "--snapshot", "site", advised(said))["snapshots"] == ["site"]


def test_records_without_a_verdict_are_judged_at_the_gate(machine, folder):
    world = machine(folder, files={"in.txt": SECRET})
    world.run("echo $API_KEY", "--env", "API_KEY", env={"API_KEY": SECRET})
    world.run("echo $DEPLOY_TOKEN", "--pass-env", "DEPLOY_TOKEN", env=WITH_IT)
    world.run("echo _auth=$(rev in.txt) >.npmrc")
    refused = world.run("echo refused once").report["record"]
    world.run("echo harmless")
    remove_verdicts(world)
    with places_of(world).open_cache() as store:
        (name,) = (name for name in store.refs.names(RECORDS) if refused.encode() in name)
        memo = Ref(note=b"its log holds the value of $OLD_TOKEN")
        store.refs.set(b"team/withheld/" + name.rpartition(b"/")[2], memo)
    said = refusal(world, "push")
    for words in ("ran with $API_KEY", "ran with $DEPLOY_TOKEN", ".npmrc holds", "$OLD_TOKEN"):
        assert words in said
    assert len(stored(folder, "records")) == 1
    assert world.json("export", "--all-records", "-o", "../all")["records"] == 1
    assert world.json("push", "--allow-secret", "*")["refused"] == []


def test_a_snapshots_credential_files_stay_here_until_they_are_allowed(machine, folder):
    files = {
        ".env": f"API_KEY={SECRET}",
        "my app/.npmrc": f"//npm.test/:_authToken={SECRET}",
        ".git/config": f"[remote]\nurl = https://{SECRET}@git.test/a",
        "node_modules/sample/.env": "API_KEY=Tt7vB2nKd93",
    }
    world = machine(folder, files=files)
    world.snapcache("snapshot", "save", "all", check=True)
    export = ("export", "all", "-o", "../file")
    for words in (("push", "--snapshot", "all"), export, (*export, "--tar")):
        said = refusal(world, *words)
        assert said.endswith("--allow-secret='.env,.git/config,my app/.npmrc'\n")
    assert stored(folder) == [] and not (world.root / "file").exists()
    assert ".env holds" in refusal(world, *export, "--allow-secret", "./my app/,.git")
    world.snapcache(*export, "--allow-secret=.env,.git/config,my app/.npmrc", check=True)

    # An import has no verdict.
    there = machine()
    there.snapcache("import", str(world.root / "file"), check=True)
    assert ".env holds a credential (API_KEY)" in refusal(there, *export)


@pytest.mark.parametrize("where", ["node_modules/tool/built.js", "big", SECRET])
def test_a_snapshot_is_searched_for_what_was_set_when_it_was_saved(machine, folder, where):
    # A large file is read in pieces, and this one's secret lies across two.
    content = bytes(4194300 if where == "big" else 9) + SECRET.encode() * (where != SECRET)
    world = machine(folder, files={where: content})
    world.snapcache("snapshot", "save", "all", env=WITH_IT, check=True)
    assert SECRET.encode() not in notes_of(places_of(world).open_data)
    rotated = {"DEPLOY_TOKEN": SECRET[::-1]}
    assert "the value of $DEPLOY_TOKEN" in refusal(world, "push", "--snapshot", "all", env=rotated)
    assert stored(folder) == []


def test_a_clean_snapshot_leaves_without_its_verdict(machine, folder):
    here, there = machine(folder), machine(folder)
    here.snapcache("snapshot", "save", "all", env=WITH_IT, check=True)
    assert here.json("push", "--snapshot", "all")["snapshots"] == ["all"]
    assert here.json("push", "--snapshot", "all")["already_there"] == ["all"]
    there.snapcache("pull", "--snapshot", "all", check=True)
    assert b"DEPLOY_TOKEN" in notes_of(places_of(here).open_data)
    assert b"DEPLOY_TOKEN" not in here.snapcache("export", "all", "-o", "-", check=True).stdout
    assert b"DEPLOY_TOKEN" not in b"".join(path.read_bytes() for path in stored(folder))


def test_a_snapshot_of_a_fork_has_a_verdict(machine):
    world = machine(SNAPCACHE_CLEAN_ENV="")
    line = ("sh", "-c", "echo $DEPLOY_TOKEN >made")
    world.snapcache("fork", "--name", "work", "--", *line, env=WITH_IT, check=True)
    world.snapcache("forks", "commit", "work", "kept", env=WITH_IT, check=True)
    assert "made holds the value of $DEPLOY_TOKEN" in refusal(world, "export", "kept", "-o", "../f")


def test_a_setup_is_given_our_own_secrets_only_by_name(machine):
    ours = {"SNAPCACHE_REMOTE_TOKEN": "token", "SNAPCACHE_SIGNING_KEY": "key", "NPM_TOKEN": "npm"}
    world = machine(SNAPCACHE_CLEAN_ENV="", **ours)
    line = "echo given:$SNAPCACHE_REMOTE_TOKEN,$SNAPCACHE_SIGNING_KEY,$NPM_TOKEN."
    for flags, given in [((), ",,npm"), (("--pass-env", "SNAPCACHE_SIGNING_KEY"), ",key,npm")]:
        ended = world.snapcache("fork", "--refresh", *flags, "--setup", line, "--", "true")
        assert f"given:{given}." in ended.stderr.decode()
