"""Run small operators on one thread. A second costs more to wake than it can save."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import mxnet as mx

from d2lib.runtime.gluon_internals import run_in_worker, set_own_threads

# Below both, a call of a network is mostly small operators.
FEW_WEIGHTS, FEW_PRODUCTS = 3e6, 3e8
_limited: set[mx.Context] = set()


def _use_threads(count: int, ctx: mx.Context) -> None:
    """OpenMP keeps a count for each thread, so MXNet's worker must set its own."""
    run_in_worker(lambda: set_own_threads(count), ctx)


@contextmanager
def threads_for(num_weights: float, num_rows: int, ctx: mx.Context) -> Iterator[None]:
    """Inside, `ctx` has one thread if calls of a network of this size on so many rows are small."""
    usual = os.environ.get("OMP_NUM_THREADS", "")
    is_small = num_weights < FEW_WEIGHTS and num_weights * num_rows < FEW_PRODUCTS
    has_team = sys.platform == "linux" and ctx.device_type == "cpu" and usual.isdigit()
    if not (is_small and has_team and int(usual) > 1) or ctx in _limited:
        yield
        return
    try:
        _limited.add(ctx)
        _use_threads(1, ctx)
        yield
    finally:
        _limited.discard(ctx)
        _use_threads(int(usual), ctx)
