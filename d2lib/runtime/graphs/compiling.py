"""Hybridizing a plain function, so that Python is paid once a call and not once an operator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import mxnet as mx
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import replaced, uncompiled_blocks

MAX_GRAPHS = 8  # each keeps its working memory
# Functions of arrays that can also be called on symbols. A wrapper around one may not be such.
TAKES_SYMBOLS: WeakSet[Callable[..., Any]] = WeakSet()


class Compiled:
    """`function(F, *arrays) -> list of arrays`, traced into one graph for each set of shapes.

    A `HybridBlock` has a single graph, and plans its memory anew whenever a shape changes. `model`
    owns the parameters that the function uses, if any. Keyword arguments are built into the graph.
    `rewrite` swaps some of its operators for quicker ones. Called on symbols, it joins their graph.
    """

    enabled = True  # `eager` turns it off

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        model: gluon.Block | None = None,
        rewrite: Callable[[Any], Any] | None = None,
    ) -> None:
        self.function, self.model, self.rewrite = function, model, rewrite
        self.graphs: dict[Any, tuple[Any, list[Any]]] = {}

    def __call__(self, *arrays: NDArray, **constants: Any) -> list[NDArray]:
        if isinstance(arrays[0], mx.sym.Symbol):
            return list(self.function(mx.sym, *arrays, **constants))
        if not self.enabled:
            return list(self.function(mx.nd, *arrays, **constants))
        key = (mx.autograd.is_recording(), *(array.shape for array in arrays), *constants.items())
        entry = self.graphs.pop(key) if key in self.graphs else self._trace(arrays, constants)
        graph, sources = self.graphs[key] = entry
        if len(self.graphs) > MAX_GRAPHS:
            del self.graphs[next(iter(self.graphs))]  # the one used longest ago
        ctx = arrays[0].context
        outputs = graph(*(arrays[s] if isinstance(s, int) else s.data(ctx) for s in sources))
        return [outputs] if isinstance(outputs, NDArray) else list(outputs)

    def _trace(self, arrays: Sequence[NDArray], constants: dict[str, Any]) -> tuple[Any, list[Any]]:
        """The graph, and for each of its inputs an argument's index or a parameter."""
        names: dict[str, Any] = {f"argument{i}": i for i in range(len(arrays))}
        inputs = [mx.sym.var(name, shape=arrays[i].shape) for name, i in names.items()]
        symbol = mx.sym.Group(list(self.function(mx.sym, *inputs, **constants)))
        symbol = self.rewrite(symbol) if self.rewrite else symbol
        names.update(self.model.collect_params().items() if self.model else {})
        sources = [names[name] for name in symbol.list_inputs()]
        is_data = [isinstance(source, int) for source in sources]
        flags = {
            "static_alloc": True,
            "static_shape": True,
            "data_indices": [i for i, data in enumerate(is_data) if data],
            "param_indices": [i for i, data in enumerate(is_data) if not data],
        }
        return mx.nd.CachedOp(symbol, list(flags.items())), sources

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "graphs": {}}  # a copy of the model traces its own


@contextmanager
def eager() -> Iterator[None]:
    """Run every network one operator at a time. Its compiled graphs are kept, and passed by."""
    with uncompiled_blocks(), replaced(Compiled, enabled=False):
        yield
