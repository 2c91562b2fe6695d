"""What a sandbox over ssh sends and receives, counted on the wire to a private sshd."""

import random
from contextlib import closing

import snapcache
from harness import figure_row, run_module
from support.counting_proxy import CountingProxy
from support.sshd import Sshd

FILES = 5000


def measure(folder):
    project = source_tree(folder / "project")
    with closing(Sshd()) as sshd, CountingProxy(sshd.port) as proxy:
        boxes = []

        def open_box():
            options = sshd.options(port=proxy.port)
            boxes.append(
                snapcache.open_sandbox(
                    project, backend="ssh", options=options, snapcache_dir=folder / "store"
                )
            )

        first, _ = proxy.traffic_of(open_box)
        boxes.pop().close()
        (project / "src/7/700.txt").write_text("edited\n")
        second, _ = proxy.traffic_of(open_box)
        with boxes.pop() as box:
            if box.exec("cat src/7/700.txt").stdout != b"edited\n":
                raise RuntimeError("the second sandbox lacks the edit")
            mark = box.checkpoint()
            box.exec("echo again > src/7/700.txt")
            both_ways = sum(proxy.traffic_of(lambda: (box.checkpoint(), box.restore(mark))))
    yield figure_row(f"bytes sent over ssh, first upload of {FILES:,} files", first // 1000, "kB")
    what = "bytes sent over ssh after one edit / the first upload"
    yield figure_row(what, round(second / first, 4), "", at_most=0.02)
    what = "bytes over ssh for a checkpoint and a restore after one edit"
    yield figure_row(what, round(both_ways / 1000, 1), "kB")


def source_tree(top):
    """Text that compresses about as source code does."""
    chance = random.Random(0)
    words = [chance.randbytes(chance.randint(1, 6)).hex() for _ in range(60)]
    for number in range(FILES):
        path = top / f"src/{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(chance.choices(words, k=500)))
    return top


if __name__ == "__main__":
    run_module(measure)
