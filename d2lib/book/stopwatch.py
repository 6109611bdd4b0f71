"""A clock for time limits. It stands still while a process waits for a core on a busy machine."""

import time
from contextlib import suppress
from pathlib import Path

SLOWEST = 20  # however busy the machine is, a limit ends after so many times its length


class Stopwatch:
    """Only Linux tells how long a thread has waited for a core. Elsewhere this is a plain clock."""

    def __init__(self, pid: int) -> None:
        self.threads, self.start = Path(f"/proc/{pid}/task"), time.monotonic()
        self.at_start = self._times()
        self.latest = dict(self.at_start)  # it also has the threads that have ended since

    def _times(self) -> dict[str, tuple[float, float]]:
        """The seconds that each thread has run, and has waited to run."""
        found = {}
        with suppress(OSError):  # the process may end at any moment
            for thread in self.threads.iterdir():
                with suppress(OSError, ValueError):
                    ran, waited, _ = (thread / "schedstat").read_bytes().split()
                    found[thread.name] = int(ran) / 1e9, int(waited) / 1e9
        return found

    def read(self) -> float:
        """About as many seconds as the work so far would have taken on an idle machine."""
        self.latest |= self._times()
        passed, longest_run, waits = time.monotonic() - self.start, 0.0, 0.0
        for thread, (ran, waited) in self.latest.items():
            ran_before, waited_before = self.at_start.get(thread, (0, 0))
            longest_run, waits = max(longest_run, ran - ran_before), waits + waited - waited_before
        return max(passed - waits, longest_run, passed / SLOWEST)
