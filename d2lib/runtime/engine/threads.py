"""The one place that decides how many threads a loop's operators get."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import mxnet as mx

from d2lib.runtime.engine.gluon_internals import run_in_worker, set_own_threads
from d2lib.runtime.loading.tuning import applied

# Below both, a network is mostly small operators, and a second thread costs more than it saves.
FEW_WEIGHTS, FEW_PRODUCTS = 3e6, 3e8
_limited: set[mx.Context] = set()


@contextmanager
def threads_for(num_weights: float, num_rows: float, ctx: mx.Context) -> Iterator[None]:
    """Inside, `ctx` has one thread if calls of a network of this size on so many rows are small.

    A count that the user chose is not among the `applied` settings, and is never changed.
    """
    usual = int(applied.get("OMP_NUM_THREADS", 1)) if sys.platform == "linux" else 1
    is_small = num_weights < FEW_WEIGHTS and num_weights * num_rows < FEW_PRODUCTS
    if usual == 1 or not is_small or ctx.device_type != "cpu" or ctx in _limited:
        yield
        return
    try:  # OpenMP keeps a count for each thread, so MXNet's worker must set its own
        _limited.add(ctx)
        run_in_worker(lambda: set_own_threads(1), ctx)
        yield
    finally:
        _limited.discard(ctx)
        run_in_worker(lambda: set_own_threads(usual), ctx)
