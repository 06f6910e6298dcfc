"""One line of progress, in a terminal or a notebook."""

import sys
import time

DELAY = 0.4
BAR = 24


class Progress:
    """Redraws a line on standard error, once a fit has taken long enough to need one."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.begun = time.monotonic()
        self.width = 0

    def __call__(self, done: int, planned: int, text: str) -> None:
        seconds = time.monotonic() - self.begun
        if self.quiet or seconds < DELAY or sys.stderr is None:
            return
        if "ipykernel" in sys.modules or sys.stderr.isatty():
            bar = ("#" * (BAR * done // planned)).ljust(BAR, "-")
            self._draw(f"{bar} {done}/{planned}  {seconds:.0f}s  {text}")

    def clear(self) -> None:
        if self.width:
            self._draw("", end="\r")

    def _draw(self, line: str, end: str = "") -> None:
        print("\r" + line.ljust(self.width), end=end, file=sys.stderr, flush=True)
        self.width = len(line)
