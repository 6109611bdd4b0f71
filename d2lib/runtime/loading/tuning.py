"""Settings that make MXNet quicker on this machine. `D2LIB_TUNING=0` turns them all off."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import numpy as np  # before any variable is set: those are meant for MXNet's old OpenBLAS alone
import psutil

from d2lib.runtime.limits import cpu_quota

applied: dict[str, str] = {}  # the variables that d2lib set while MXNet loaded


def is_tuned() -> bool:
    return os.environ.get("D2LIB_TUNING", "").lower() not in ("0", "off", "no", "false")


@contextmanager
def tuned() -> Iterator[None]:
    """Around MXNet's import. The variables are gone afterwards, so no other program gets them."""
    if not is_tuned():
        yield
        return
    applied.update(tuned_settings(os.environ, usable_cores(), has_avx2()))
    os.environ.update(applied)
    _keep_freed_memory()
    try:
        yield
        for dtype in "float32", "float64", "int32":  # its first copy of each reads a variable
            sys.modules["mxnet"].nd.array(np.zeros(1), dtype=dtype)
    finally:
        for name in applied:
            del os.environ[name]
    if sys.platform == "linux":
        release_own_threads()


def usable_cores() -> int:
    """Physical cores that this process may use, within its affinity and its container's quota."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    quota = cpu_quota()
    return max(cores if quota is None else min(cores, quota), 1)


def threads_of_children(count: int) -> dict[str, str]:
    """The variable for d2lib's own processes that run side by side, unless the user has chosen."""
    settings = tuned_settings(os.environ, max(count, 1), False) if is_tuned() else {}
    return {name: settings[name] for name in settings.keys() & {"OMP_NUM_THREADS"}}


def has_avx2() -> bool:
    core = "numpy._core" if "numpy._core._multiarray_umath" in sys.modules else "numpy.core"
    features = sys.modules[f"{core}._multiarray_umath"].__cpu_features__
    return bool(features.get("AVX2") and features.get("FMA3"))


def tuned_settings(environ: Mapping[str, str], cores: int, avx2: bool) -> dict[str, str]:
    """The variables to add to `environ`. Whatever the user has set stays as it is."""
    settings = {}
    if "MXNET_OMP_MAX_THREADS" not in environ:
        settings["OMP_NUM_THREADS"] = str(cores)  # MXNet would take half of them
    if "OMP_WAIT_POLICY" not in environ:
        # Idle threads spin for so long by default that two trainings starve each other.
        settings["GOMP_SPINCOUNT"] = "200"
    # A large copy would start a second team of threads: see `release_own_threads`.
    settings["MXNET_CPU_PARALLEL_SIZE"] = str(2**31 - 1)
    # OpenBLAS has threads of its own, which would spin for 2**28 cycles after each product.
    settings["OPENBLAS_THREAD_TIMEOUT"] = "16"
    if avx2:
        # The bundled OpenBLAS does not know recent CPUs, and would use its SSE3 kernels.
        settings["OPENBLAS_CORETYPE"] = "Haswell"
    return {name: value for name, value in settings.items() if name not in environ}


def _keep_freed_memory() -> None:
    """Have glibc reuse freed arrays. By default it hands them back, and each step faults anew."""
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(top_pad, 64 << 20)


def release_own_threads() -> None:
    """Stop the OpenMP threads that MXNet starts for Python's thread as it loads, and leaves idle.

    Operators run in the engine's thread, which has a team of its own. With more threads than cores,
    libgomp puts that team to sleep after each operator, and waking it takes ten times as long as a
    small operator does.
    """
    with suppress(OSError, AttributeError):  # libgomp has had this call since GCC 9
        soft = 1
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(soft)
