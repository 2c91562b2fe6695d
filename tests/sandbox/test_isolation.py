"""Random commands in overlays that are open side by side."""

import shlex

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import snapcache
from support.world import need_overlay, tree_of

SLOTS = st.integers(0, 1)
# All lie in the test's own folder: `host` holds the workspace, and a folder beside it.
PATHS = st.sampled_from(["a", "d", "d/b", "new", "../beside/c", "../beside/new", "out/c"])
SCRIPTS = st.sampled_from(
    [
        "echo $MARK > {0}",
        "echo $MARK >> {0}",
        "rm -r {0}",
        "mkdir -p {0}/$MARK",
        "mv {0} {1}",
        "cp -r {0} {1}",
        "ln {0} {1} && echo $MARK >> {1}",
        "ln -s $MARK {0}",
        "chmod 700 {0}",
        "cat {0} | tee {1}",
        "echo $MARK > {0}; kill -KILL $$",
        "(echo $MARK > {0}; exit 9) & wait $!",
    ]
)


class Overlays(RuleBasedStateMachine):
    def __init__(self, host, endings):
        super().__init__()
        self.host, self.endings = host, endings
        self.before = tree_of(host)
        self.opened = 0
        self.boxes = {}

    def teardown(self):
        try:
            for slot in self.boxes:
                self.check_holds_no_other_mark(slot)
        finally:
            for box, _ in self.boxes.values():
                box.close()
        self.the_host_is_unchanged()

    def box_in(self, slot):
        if slot not in self.boxes:
            self.opened += 1
            box = snapcache.open_sandbox(self.host / "work", backend="overlay")
            self.boxes[slot] = (box, f"mark{self.opened}x")
            assert box.changes() == []
        return self.boxes[slot]

    @rule(slot=SLOTS, script=SCRIPTS, first=PATHS, second=PATHS)
    def run(self, slot, script, first, second):
        box, mark = self.box_in(slot)
        others = [other for other, _ in self.boxes.values() if other is not box]
        changes = [other.changes() for other in others]
        result = box.exec(script.format(first, second), env={"MARK": mark}, timeout=60)
        assert result.exit_code in (0, 1, 2, 9, -9)
        assert isinstance(result.stdout, bytes)
        assert result.stderr or result.exit_code not in (1, 2)
        assert (result.backend, result.seconds > 0) == ("overlay", True)
        assert [other.changes() for other in others] == changes
        self.endings.append(result.exit_code)

    @rule(slot=SLOTS, chance=st.integers(0, 2))
    def sometimes_close(self, slot, chance):
        if chance == 2 and slot in self.boxes:
            self.check_holds_no_other_mark(slot)
            self.boxes.pop(slot)[0].close()

    @invariant()
    def the_host_is_unchanged(self):
        assert tree_of(self.host) == self.before

    def check_holds_no_other_mark(self, slot):
        box, mark = self.boxes[slot]
        host = shlex.quote(str(self.host))
        seen = box.exec(f"find {host} -printf '%P %l\\n'; find {host} -type f -exec cat {{}} +")
        assert b"work" in seen.stdout
        assert b"mark" not in seen.stdout.replace(mark.encode(), b"")


def test_the_host_never_changes_and_nothing_leaks(world):
    need_overlay()
    host, endings = world.root / "host", []
    for path in ("work/a", "work/d/b", "beside/c"):
        (host / path).parent.mkdir(parents=True, exist_ok=True)
        (host / path).write_text(path)
    (host / "work/out").symlink_to(host / "beside")
    run_state_machine_as_test(
        seed(7)(lambda: Overlays(host, endings)),
        settings=settings(
            max_examples=10,
            stateful_step_count=20,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert endings.count(0) >= 10
    assert len(set(endings)) >= 3
