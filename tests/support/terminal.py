"""A program on a real pseudo-terminal, with a user to type at it."""

import fcntl
import os
import select
import termios
import time


class Terminal:
    def __init__(self, world, *argv, size=(24, 80), **options):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, size)
        self.process = world.start(
            *argv,
            **{"stdin": slave, "stdout": slave, "stderr": slave, **options},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(slave, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.screen = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        self.process.kill()
        self.process.wait()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Wait for text beyond what was last expected."""
        while (at := self.screen.find(text.encode(), self._seen)) < 0:
            assert self._read(), f"{text!r} never came: {self.screen!r}"
        self._seen = at + len(text)

    def finish(self):
        while self._read():
            pass
        return self.process.wait(60)

    def _read(self):
        deadline = time.monotonic() + 60
        while not select.select([self.master], [], [], 0.1)[0]:
            assert time.monotonic() < deadline, f"it hangs: {self.screen!r}"
        try:
            data = os.read(self.master, 65536)
        except OSError:
            return False
        self.screen += data
        return bool(data)
