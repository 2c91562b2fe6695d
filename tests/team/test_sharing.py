"""One machine's work is another's hit."""

import pytest

from support.servers import stored
from support.stores import du, noise
from support.world import tree_of, wait_until

BUILD = "mkdir -p out; tr a-z A-Z < in.txt > out/big.txt; ln -s big.txt out/link; echo built"
COPY = "cat in.txt data.bin > out.bin; cp data.bin copy.bin"


def test_a_run_hits_on_another_machine(machine, any_remote):
    files = {"in.txt": "one\n", "data.bin": noise(9 << 20)}
    script = f"{BUILD}; {COPY}; echo careful >&2"
    ci, laptop, plain = (machine(**any_remote, write=n == 0, files=files) for n in range(3))
    first = ci.run(script)
    assert (first.outcome, first.report["warning"]) == ("miss", None)

    hit, expected = laptop.run(script), plain.call("sh", "-c", script)
    assert (hit.outcome, hit.report["warning"]) == ("hit", None)
    assert (hit.stdout, hit.stderr) == (expected.stdout, expected.stderr)
    assert tree_of(laptop.work) == tree_of(plain.work)


def test_writing_is_opt_in(machine, folder):
    assert machine(folder).run(BUILD).outcome == "miss"
    assert list(folder.iterdir()) == []


def test_a_failure_is_not_shared(machine, folder):
    assert machine(folder, write=True).run("echo no; exit 3").returncode == 3
    assert list(folder.iterdir()) == []


def test_no_blob_moves_unless_the_observations_hold(machine, proxy):
    machine(proxy.url, write=True).run(BUILD)
    proxy.requests.clear()
    laptop = machine(proxy.url, files={"in.txt": "two\n"})
    assert laptop.run(BUILD).outcome == "miss"
    assert laptop.read("out/big.txt") == "TWO\n"
    # The last listing looks for batches of subtasks.
    assert [path.split("/")[2] for _, path in proxy.requests] == ["list", "records", "list"]


def test_a_local_hit_asks_no_remote(machine, proxy):
    laptop = machine(proxy.url)
    laptop.run("cat in.txt")
    proxy.requests.clear()
    assert laptop.run("cat in.txt").outcome == "hit"
    assert proxy.requests == []


def test_the_record_goes_up_last(machine, proxy):
    machine(proxy.url, write=True).run(BUILD)
    written = [path.split("/")[2] for method, path in proxy.requests if method == "PUT"]
    assert written == ["packs", "indexes", "records"]


def test_an_old_record_is_found_by_its_name_alone(machine, proxy):
    ci = machine(proxy.url, write=True)
    for commit in range(6):
        ci.write({"in.txt": f"commit {commit}"})
        ci.run("cat in.txt")
    proxy.requests.clear()
    hit = machine(proxy.url, files={"in.txt": "commit 0"}).run("cat in.txt")
    assert (hit.outcome, hit.stdout) == ("hit", b"commit 0")
    assert sum(path.startswith("/snapcache-v1/records/") for _, path in proxy.requests) == 2


def test_only_what_is_missing_moves(machine, serve):
    server = serve()
    files = {"in.txt": "one\n", "data.bin": noise(1 << 20)}
    script = "cp data.bin copy.bin; cp in.txt out.txt"
    machine(server.url, write=True, files=files).run(script)
    laptop = machine(server.url, files=files)
    assert laptop.run(script).outcome == "hit"
    before = server.figure("snapcache_body_bytes_total")
    assert before > 2 << 20

    fresh_runner = machine(server.url, write=True, files=files | {"in.txt": "two\n"})
    fresh_runner.run(script)
    machine(server.url, write=True, files=files).run("cat data.bin > by-another-command")
    laptop.sh("rm copy.bin out.txt; echo two > in.txt")
    assert laptop.run(script).outcome == "hit"
    assert server.figure("snapcache_body_bytes_total") - before < 100_000


@pytest.mark.parametrize("any_remote", ["folder", "serve", "s3"], indirect=True)
def test_concurrent_writers_keep_each_others_records(machine, any_remote):
    inputs = [{"in.txt": f"version {number}"} for number in range(3)]
    words = ("run", "-q", "--", "sh", "-c", BUILD)
    writers = [machine(**any_remote, write=True, files=files) for files in inputs]
    for process in [writer.start(writer.program, *words) for writer in writers]:
        assert process.communicate() == (b"built\n", b"")
    for files in inputs:
        laptop = machine(**any_remote, files=files)
        assert laptop.run(BUILD).outcome == "hit"
        assert laptop.read("out/big.txt") == files["in.txt"].upper()


def test_a_record_bound_to_another_checkout_is_passed_over(machine, folder):
    script = "pwd > where.txt"
    here = machine(folder, write=True)
    here.run(script)
    for elsewhere in (machine(folder, write=True), machine(folder, write=True)):
        assert "another checkout" in elsewhere.run(script).reason
        assert elsewhere.read("where.txt") == f"{elsewhere.work}\n"
    assert len(machine(folder).json("pull")["records"]) == 1

    here.sh("rm -r where.txt ../cache")
    assert here.run(script).outcome == "hit"
    assert here.read("where.txt") == f"{here.work}\n"


def test_refresh_replaces_what_teammates_get(machine, folder):
    script = "od -An -N8 -tx8 /dev/urandom"
    ci = machine(folder, write=True)
    ci.run(script)
    again = ci.run(script, "--refresh")
    assert machine(folder).run(script).stdout == again.stdout


def test_wasm_results_are_shared_and_compiled_code_is_not(machine, folder):
    module = '(module (func (export "seven") (result i32) i32.const 7))'
    words = ("wasm", "-q", "--invoke", "seven", "seven.wat")
    ci, laptop = (machine(folder, write=w, files={"seven.wat": module}) for w in (True, False))
    ran, hit = ci.reported(*words), laptop.reported(*words)
    assert (ran.outcome, hit.outcome, hit.stdout) == ("miss", "hit", b"7\n")
    assert list(ci.cache.glob("cache/*/compiled/*"))
    assert not list(laptop.cache.glob("cache/*/compiled/*"))
    assert sum(path.stat().st_size for path in stored(folder, "")) < 2000


def test_why_explains_a_near_miss(machine, folder):
    ci, laptop = machine(folder, write=True), machine(folder)
    library = machine().root / "libc.so.6"
    library.write_text("2.36")
    script = f"cat {library} in.txt"
    ci.run(script, "--env", "MODE", env={"MODE": "release"})

    def why(*flags, **env):
        return laptop.json("why", *flags, "--", "sh", "-c", script, env=env)["remote"]

    assert why("--env", "MODE", MODE="release")["would_hit"]
    assert why("--env", "MODE", MODE="debug")["differences"] == ["$MODE differs"]
    assert why()["differences"] == ["$MODE is not set here"]
    library.write_text("2.39")
    assert why("--env", "MODE", MODE="release")["differences"] == [f"{library} changed"]
    assert b"the team cache: it has no record" in laptop.snapcache("why", "--", "true").stdout


def test_an_evicted_record_is_fetched_again_and_a_forgotten_one_only_by_hand(machine, folder):
    words = ("--", "sh", "-c", "cat in.txt")
    machine(folder, write=True).run("cat in.txt")
    laptop = machine(folder)
    for _ in range(2):
        laptop.snapcache("gc", "--max-size", "0", check=True)
        assert laptop.run("cat in.txt").outcome == "hit"
    laptop.snapcache("forget", *words, check=True)
    assert "removed here" in laptop.json("why", *words)["remote"]["sentence"]
    assert laptop.run("cat in.txt").outcome == "miss"
    assert len(laptop.json("pull", *words)["records"]) == 1


def test_a_record_that_verify_found_wrong_does_not_come_back(machine, folder):
    script = "od -An -N8 -tx8 /dev/urandom"
    recorded = machine(folder, write=True).run(script)
    laptop = machine(folder)
    assert laptop.run(script).stdout == recorded.stdout
    assert laptop.run(script, "--verify-rate", "1").stdout != recorded.stdout


def test_a_machine_that_only_hits_still_keeps_to_its_size(machine, folder):
    files = {"data.bin": noise(2 << 20)}
    machine(folder, write=True, files=files).run("cp data.bin copy.bin")
    laptop = machine(folder, files=files)
    assert laptop.run("cp data.bin copy.bin", env={"SNAPCACHE_MAX_SIZE": "1M"}).outcome == "hit"
    wait_until(lambda: du(laptop.cache) < 1 << 20)
