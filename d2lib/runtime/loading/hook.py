"""What MXNet needs before it loads. `d2lib_startup` calls this on `import mxnet`."""

import _thread
import ctypes
import os
import platform
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from d2lib.runtime.errors import MXNetLoadError

# These import NumPy before any variable is set: those are meant for MXNet's old OpenBLAS alone.
from d2lib.runtime.loading import compatibility, cuda, libraries, numpy_mode, rnn_gradients

# The variables that d2lib set in this process, for `d2lib doctor`.
applied: dict[str, str] = {}


def usable_cores() -> int:
    """Physical cores that this process may use, within its affinity and its container's quota."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    limit = Path("/sys/fs/cgroup/cpu.max")
    if limit.exists():
        quota, period = limit.read_text().split()
        if quota != "max":
            cores = min(cores, int(quota) // int(period))
    return max(cores, 1)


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
        settings["GOMP_SPINCOUNT"] = "1000"
    # A large copy would start a second team of threads: see `release_own_threads`.
    settings["MXNET_CPU_PARALLEL_SIZE"] = str(2**31 - 1)
    # OpenBLAS has threads of its own, which would spin for 2**28 cycles after each product.
    settings["OPENBLAS_THREAD_TIMEOUT"] = "16"
    settings["MXNET_SUBGRAPH_VERBOSE"] = "0"  # or binding a graph prints a line of its log
    if avx2:
        # The bundled OpenBLAS does not know recent CPUs, and would use its SSE3 kernels.
        settings["OPENBLAS_CORETYPE"] = "Haswell"
    return {name: value for name, value in settings.items() if name not in environ}


def keep_freed_memory() -> None:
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


def keep_interrupts() -> None:
    """Deliver Ctrl-C again where Python would drop it.

    It drops an exception that is raised inside `__del__`, and a training spends about a twentieth
    of its time there, freeing arrays.
    """
    report = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            # A moment later, or it would be raised in this hook, and dropped again.
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            report(unraisable)

    sys.unraisablehook = hook


@contextmanager
def loading_mxnet(folder: str) -> Iterator[None]:
    """Prepare for the MXNet package in `folder`, and explain a failure to load it."""
    applied.update(tuned_settings(os.environ, usable_cores(), has_avx2()))
    if for_gpus := cuda.is_cuda_build(Path(folder)):
        applied.update({k: v for k, v in cuda.SETTINGS.items() if k not in os.environ})
        cuda.preload_libraries()
    os.environ.update(applied)
    keep_interrupts()
    try:
        if sys.platform == "linux":
            keep_freed_memory()
            if platform.machine() == "aarch64":
                libraries.link_arm_libraries(Path(folder))
        with compatibility.dropped_names():
            yield
    except OSError as error:
        raise MXNetLoadError(f"MXNet cannot load: {error}. {libraries.remedy(error)}") from error
    if sys.platform == "linux":
        release_own_threads()
    compatibility.accept_numpy_scalars()
    mx = sys.modules["mxnet"]
    numpy_mode.watch_numpy_mode(mx)
    rnn_gradients.mend_rnn_gradients(mx)
    if for_gpus:
        cuda.seed_dropout(mx)
