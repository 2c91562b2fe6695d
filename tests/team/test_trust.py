"""Signatures, secrets, and what a repository's own file may do."""

import pytest

from support.servers import stored

SECRET = "ghp_0123456789abcdef"


def test_with_a_signing_key_only_signed_records_serve(machine, folder):
    def run(script, key, write=False):
        return machine(folder, write=write, SNAPCACHE_SIGNING_KEY=key).run(script)

    run("echo unsigned", "", write=True)
    run("echo signed", "our key", write=True)
    assert run("echo signed", "our key\n").outcome == "hit"
    assert run("echo signed", "").outcome == "hit"
    for script, key, words in [
        ("echo unsigned", "our key", "is not signed"),
        ("echo signed", "their key", "does not match"),
    ]:
        refused = run(script, key)
        assert refused.outcome == "miss" and words in refused.report["warning"]


def test_an_unsigned_record_does_not_hide_a_signed_one(machine, folder):
    script = "od -An -N8 -tx8 /dev/urandom"
    signed = machine(folder, write=True, SNAPCACHE_SIGNING_KEY="our key").run(script)
    machine(folder, write=True).run(script, "--refresh")
    assert machine(folder, SNAPCACHE_SIGNING_KEY="our key").run(script).stdout == signed.stdout


def test_a_signature_covers_the_entrys_age(machine, folder):
    machine(folder, write=True, SNAPCACHE_SIGNING_KEY="our key").run("echo old")
    (entry,) = stored(folder, "records")
    entry.rename(entry.with_name("0" * 12 + entry.name[12:]))
    refused = machine(folder, SNAPCACHE_SIGNING_KEY="our key").run("echo old")
    assert "does not match" in refused.report["warning"]


@pytest.mark.parametrize(
    ("script", "where"),
    [
        ("echo using $NPM_TOKEN >&2", "its log"),
        ("echo _auth=$NPM_TOKEN > .npmrc", ".npmrc"),
        ("ln -s $NPM_TOKEN link", "its record"),
        (f"true {SECRET}", "its command line"),
        # Across the end of a frame of the log, and of a chunk of a file.
        ("head -c 1048570 /dev/zero; echo $NPM_TOKEN", "its log"),
        ("(head -c 4194300 /dev/zero; echo $NPM_TOKEN) > big", "big"),
    ],
)
def test_a_run_that_holds_a_secret_is_not_uploaded(machine, folder, script, where):
    ci = machine(folder, write=True, NPM_TOKEN=SECRET)
    warning = ci.run(script, "--pass-env", "NPM_TOKEN").report["warning"]
    assert f"{where} holds the value of $NPM_TOKEN" in warning and SECRET not in warning
    assert stored(folder) == []


def test_a_run_that_only_uses_a_secret_is_uploaded(machine, folder):
    script, flags = 'test -n "$NPM_TOKEN" && echo fine', ("--pass-env", "NPM_TOKEN")
    machine(folder, write=True, NPM_TOKEN=SECRET).run(script, *flags)
    assert machine(folder).run(script, *flags).outcome == "hit"


def settings_of_user(world, text):
    world.env["XDG_CONFIG_HOME"] = str(world.root / "config")
    (world.root / "config/snapcache").mkdir(parents=True)
    (world.root / "config/snapcache/snapcache.toml").write_text(text)


def test_a_repository_cannot_name_a_new_host(machine, proxy):
    text = f'remote = "{proxy.url}"\nremote-write = true\ntrusted-remotes = ["{proxy.url}"]'
    laptop = machine(write=True, files={"snapcache.toml": text}, SNAPCACHE_REMOTE_TOKEN=SECRET)
    assert "you have not trusted" in laptop.run("echo hello").report["warning"]
    for words in (["push"], ["pull"], ["why", "--", "true"]):
        assert b"trusted-remotes" in laptop.snapcache(*words).stderr
    assert proxy.requests == []


def test_a_repository_cannot_turn_uploads_on(machine, folder):
    files = {"snapcache.toml": f'remote = "{folder.as_uri()}/"\nremote-write = true'}
    ci = machine(write=True, files=files, SNAPCACHE_TRUSTED_REMOTES=f"/mnt/other, {folder}")
    ci.run("echo from ci")
    laptop = machine(files=files)
    settings_of_user(laptop, f'trusted-remotes = ["{folder.parent.as_uri()}"]')
    assert laptop.run("echo from ci").outcome == "hit"
    assert laptop.run("echo from a laptop").outcome == "miss"
    assert len(stored(folder, "records")) == 1


@pytest.mark.parametrize("ending", ["-evil", "/../elsewhere", "/%2e%2e/elsewhere"])
def test_trust_does_not_reach_a_neighbour(machine, folder, ending):
    laptop = machine(files={"snapcache.toml": f'remote = "{folder.as_uri()}{ending}"'})
    settings_of_user(laptop, f'remote = "{folder.as_uri()}"')
    assert "you have not trusted" in laptop.run("true").report["warning"]


def test_a_password_in_the_url_is_neither_sent_nor_shown(machine, proxy):
    result = machine(proxy.url.replace("//", f"//me:{SECRET}@")).snapcache("run", "--", "true")
    assert result.returncode == 0 and b"without a password" in result.stderr
    assert SECRET.encode() not in result.stderr
    assert proxy.requests == []
