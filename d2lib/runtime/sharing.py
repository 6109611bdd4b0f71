"""Share the cores with other busy programs, such as a second training.

A thread of OpenMP that waits for its team spins for a while before it sleeps. Alone on the machine
that doubles the speed, but on crowded cores it takes the time of the very thread that it waits for.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from d2lib.runtime.engine.threads import usual_threads
from d2lib.runtime.loading.hook import applied, release_own_threads

SECONDS_BETWEEN_LOOKS = 0.1
CROWDED = 0.7  # of a free core for each thread


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside, threads hardly spin while the cores are crowded. No result depends on that."""
    done, threads = threading.Event(), usual_threads()
    if threads > 1 and "GOMP_SPINCOUNT" in applied:  # a user's own choice is left alone
        threading.Thread(target=_watch, args=(threads, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(threads: int, done: threading.Event) -> None:
    cpus, was_crowded = os.sched_getaffinity(0), False
    with suppress(OSError):  # a system may hide its load, or have another OpenMP
        start, before = time.monotonic(), _seconds_of_others(cpus)
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            now, used = time.monotonic(), _seconds_of_others(cpus)
            is_crowded = len(cpus) - (used - before) / (now - start) < CROWDED * threads
            if is_crowded != was_crowded:
                _start_idle_team(len(cpus) + 1) if is_crowded else release_own_threads()
            start, before, was_crowded = now, used, is_crowded


def _seconds_of_others(cpus: set[int]) -> float:
    """The time that other processes have had on these CPUs, up to a constant."""
    own = (times for cpu, times in enumerate(psutil.cpu_times(percpu=True)) if cpu in cpus)
    return sum(times.user + times.nice + times.system for times in own) - time.process_time()


def _start_idle_team(size: int) -> None:
    """libgomp cannot be told to spin less, but does so while it has more threads than CPUs.

    The team belongs to the thread that calls this, and ends with it.
    """
    gomp = ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
    gomp.GOMP_parallel(gomp.omp_get_thread_num, None, size, 0)  # any harmless function will do
