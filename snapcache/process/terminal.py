"""A pseudo-terminal that stands in for the user's terminal as an output.

The command keeps the real one as its input and its controlling terminal, so prompts, Ctrl-C and
Ctrl-Z need no help, and typed-ahead input is never taken from the user's shell.
"""

from __future__ import annotations

import os
import termios

_INPUT_FLAGS, _OUTPUT_FLAGS, _LOCAL_FLAGS, _CHARACTERS = 0, 1, 3, 6


class StandIn:
    def __init__(self, real: int) -> None:
        self.real = real
        self.reader, self.writer = os.openpty()
        self._original = termios.tcgetattr(real)
        settings = termios.tcgetattr(real)
        # The real terminal translates newlines; doing it here as well would double them.
        settings[_OUTPUT_FLAGS] &= ~termios.OPOST
        termios.tcsetattr(self.writer, termios.TCSANOW, settings)
        self._mirrored = termios.tcgetattr(self.reader)
        self._real_was_changed = self._relays_keyboard = False
        self.follow_size()

    def follow_size(self) -> bool:
        """Returns whether the size changed."""
        try:
            size = termios.tcgetwinsize(self.real)
            changed = size != termios.tcgetwinsize(self.reader)
            termios.tcsetwinsize(self.reader, size)
        except termios.error:
            return False
        return changed

    def mirror_modes(self) -> None:
        """curses sets input modes through its output, and then reads the real terminal."""
        try:
            settings = termios.tcgetattr(self.reader)
        except termios.error:
            return
        if settings != self._mirrored and not self._relays_keyboard:
            self._mirrored = settings
            self._set_real([settings[_INPUT_FLAGS], self._original[_OUTPUT_FLAGS], *settings[2:]])

    def relay_keyboard(self) -> None:
        """A pager reads keys from its output. From now on they are passed on as they come."""
        settings = termios.tcgetattr(self.real)
        settings[_INPUT_FLAGS] &= ~termios.ICRNL
        settings[_LOCAL_FLAGS] &= ~(termios.ICANON | termios.ECHO)
        settings[_CHARACTERS][termios.VMIN], settings[_CHARACTERS][termios.VTIME] = 1, 0
        self._relays_keyboard = True
        self._set_real(settings)

    def restore(self) -> None:
        if self._real_was_changed:
            self._set_real(self._original)

    def _set_real(self, settings: list[object]) -> None:
        self._real_was_changed = True
        try:
            termios.tcsetattr(self.real, termios.TCSANOW, settings)  # type: ignore[arg-type]
        except termios.error:
            pass
