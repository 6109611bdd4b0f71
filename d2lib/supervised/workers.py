"""Several workers on MXNet's parameter server, which here does one thing: it adds up arrays."""

import json
import os
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError

FIRST_KEY = 10_000  # clear of the keys that a script uses on the same store


class Workers:
    """All the processes that train one model. Each must make the same calls in the same order.

    Without a `store`, this process is the only one, and no call changes anything.
    """

    def __init__(self, store: mx.kv.KVStore | None = None) -> None:
        self.store = store
        self.rank: int = store.rank if store else 0
        self.count: int = store.num_workers if store else 1
        self.keys: dict[tuple[int, Any], int] = {}

    def add_up(self, arrays: Sequence[NDArray]) -> None:
        """Replace each array by its sum over the workers."""
        if not self.store:
            return
        for dtype in dict.fromkeys(array.dtype for array in arrays):
            alike = [array for array in arrays if array.dtype == dtype]
            # One long message is much quicker than one for each array.
            flat = nd.concat(*(a.as_in_context(mx.cpu()).reshape(-1) for a in alike), dim=0)
            if (flat.size, dtype) not in self.keys:
                self.keys[flat.size, dtype] = FIRST_KEY + len(self.keys)
                self.store.init(self.keys[flat.size, dtype], flat)
            # A server without an optimizer waits for every worker's push, and stores the sum.
            self.store.push(self.keys[flat.size, dtype], flat)
            self.store.pull(self.keys[flat.size, dtype], out=flat)
            start = 0
            for array in alike:
                flat[start : start + array.size].reshape(array.shape).copyto(array)
                start += array.size

    def total(self, *numbers: float) -> list[float]:
        """The sum of each number over the workers."""
        if not self.store:
            return list(numbers)
        array = nd.array(numbers, mx.cpu(), "float64")
        self.add_up([array])
        return array.asnumpy().tolist()

    def copy_from_first(self, arrays: Sequence[NDArray]) -> None:
        """Give every worker the values that rank 0 has."""
        if self.rank > 0:
            for array in arrays:
                array[:] = 0
        self.add_up(arrays)

    def share(self, value: Any) -> Any:
        """Rank 0's `value`, sent as JSON."""
        if not self.store:
            return value
        data = json.dumps(value).encode() if self.rank == 0 else b""
        (length,) = self.total(len(data))
        return json.loads(bytes(map(int, self.total(*data.ljust(int(length), b"\0")))))

    def require_same(self, labels: NDArray) -> None:
        """Workers that shuffle differently would repeat some examples and miss others."""
        if not self.store:
            return
        # A small whole number, because in some launches the server rounds float64 to float32.
        mine = zlib.crc32(labels.asnumpy().tobytes()) % 2**16
        if self.total(mine) != [self.count * mine]:
            raise InputError(
                "The workers have different batches. Give each one all the data, as train shards "
                "it, and call d2lib.set_seed(0) before making the iterator."
            )


def workers_of(trainer: gluon.Trainer) -> Workers:
    """The workers of the trainer's store, or of the launch that this process is a part of."""
    store = option(trainer, "kvstore_params")["kvstore"]
    kind = store if isinstance(store, str) else getattr(store, "type", "")
    if "async" in kind:
        raise InputError(f"train keeps its workers in step. Use kvstore='dist_sync', not {kind!r}.")
    if "dist" in kind and not isinstance(store, str):
        return _on_store(store)
    if "dist" in kind and not _is_launched():
        raise InputError(
            f"kvstore={kind!r} needs a parameter server. Start the script with `d2lib launch`."
        )
    return _of_this_launch()


def worker_rank() -> int:
    """This worker's number, from 0. It is 0 too in a script that runs on its own."""
    return _of_this_launch().rank


def _is_launched() -> bool:
    return os.environ.get("DMLC_ROLE") == "worker"


_joined: dict[mx.kv.KVStore, Workers] = {}  # a key may be declared only once on a store


def _on_store(store: mx.kv.KVStore) -> Workers:
    return _joined.setdefault(store, Workers(store))


@cache
def _of_this_launch() -> Workers:
    if _joined:
        return next(iter(_joined.values()))
    return _on_store(mx.kv.create("dist_sync")) if _is_launched() else Workers()
