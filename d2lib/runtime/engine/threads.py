"""Run small operators on one thread. A second costs more to wake than it can save."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import mxnet as mx

from d2lib.runtime.engine.gluon_internals import run_in_worker, set_own_threads

# Below both, a call of a network is mostly small operators.
FEW_WEIGHTS, FEW_PRODUCTS = 3e6, 3e8
FEW_TRAINING_PRODUCTS = 1e9
_limited: set[mx.Context] = set()


def _use_threads(count: int, ctx: mx.Context) -> None:
    """OpenMP keeps a count for each thread, so MXNet's worker must set its own."""
    run_in_worker(lambda: set_own_threads(count), ctx)


def threads_for(num_weights: float, num_rows: int, ctx: mx.Context) -> AbstractContextManager:
    """Inside, `ctx` has one thread if calls of a network of this size on so many rows are small."""
    is_small = num_weights < FEW_WEIGHTS and num_weights * num_rows < FEW_PRODUCTS
    return _limited_to(1, ctx) if is_small else nullcontext()


def core_for_python(num_weights: float, num_rows: float, ctx: mx.Context) -> AbstractContextManager:
    """One thread fewer, to train a small network on so many rows.

    Python is then busy for much of the time that the operators run, and a thread that has to wait
    for its core holds up all the others.
    """
    is_small = num_weights < FEW_WEIGHTS and num_weights * num_rows < FEW_TRAINING_PRODUCTS
    return _limited_to(usual_threads() - 1, ctx) if is_small else nullcontext()


def usual_threads() -> int:
    """How many threads OpenMP has, or 1 on a system where d2lib leaves them alone."""
    count = os.environ.get("OMP_NUM_THREADS", "")
    return int(count) if sys.platform == "linux" and count.isdigit() else 1


@contextmanager
def _limited_to(count: int, ctx: mx.Context) -> Iterator[None]:
    if usual_threads() < 2 or ctx.device_type != "cpu" or ctx in _limited:
        yield
        return
    try:
        _limited.add(ctx)
        _use_threads(count, ctx)
        yield
    finally:
        _limited.discard(ctx)
        _use_threads(usual_threads(), ctx)
