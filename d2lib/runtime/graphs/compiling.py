"""Running a model as a graph, so that Python is paid once a call and not once an operator.

A model knows nothing of this: calling it runs its Python. Only a loop asks for a graph, and
`Graphs` alone decides whether the loop gets one.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import blocks_of, fresh_variables, has_values, is_eager
from d2lib.runtime.graphs.graph import Graph, mapped
from d2lib.runtime.graphs.staleness import describe, is_unchanged
from d2lib.runtime.loading.tuning import is_tuned

MAX_GRAPHS = 24  # of one model; each keeps its working memory

# For each living model: its description, the graphs that were traced while that held, and an
# object that stands for this version of the model.
_kept: WeakKeyDictionary[Any, tuple[list, dict[str, Graph | None], object]] = WeakKeyDictionary()


def compiled(model: Any, function: Callable | None = None, any_shape: bool = False) -> Callable:
    """`model`, or a `function` that calls it, run by a graph whenever `Graphs` allows that."""
    first = (function,) if function else (call, model)
    return lambda *args: Graphs(model).run(*first, *args, any_shape=any_shape)


def call(model: Any, *args: Any) -> Any:
    """With the model among the arguments, a `BoundNetwork`'s weights are a graph's inputs."""
    return model(*args)


class Graphs:
    """The graphs of a block or a `BoundNetwork` as it is now. False if it has to run eagerly.

    The `quickest` graphs are for predicting many times. They take longer to build, and leave
    `attention_weights` at None. Any other sets them as a call does.
    """

    def __init__(self, model: Any, quickest: bool = False) -> None:
        is_block = isinstance(model, gluon.Block)
        owner: Any = model if is_block else getattr(model, "function", None)
        self.parts = parts = blocks_of(model) if is_block else [owner]
        params = list({p: None for part in parts if is_block for p in part.params.values()})
        self.params, self.graphs = {param.name: param for param in params}, None
        self.quickest = quickest
        if not (is_block or inspect.isfunction(owner)) or is_eager() or not is_tuned():
            return
        if owner in _kept and _kept[owner][0] != describe(parts, params):
            del _kept[owner]
        if owner not in _kept:
            is_ready = sum(map(has_values, self.params.values())) == len(params)  # names differ too
            if not (is_ready and is_unchanged(parts)):
                return
            _kept[owner] = describe(parts, params), {}, object()
        _, self.graphs, self.version = _kept[owner]
        self.attentions = [part for part in parts if "attention_weights" in vars(part)]

    def __bool__(self) -> bool:
        return self.graphs is not None

    def run(self, function: Callable, *args: Any, any_shape: bool = False) -> Any:
        """`function(*args)`, which may depend on nothing but the model and these arguments."""
        if self.graphs is None:
            return function(*args)
        arrays: list[NDArray] = []

        def signature(value: Any) -> Any:
            if isinstance(value, NDArray):
                arrays.append(value)
                return value.ndim if any_shape else value.shape, value.dtype
            is_block = isinstance(value, gluon.Block)
            return id(value) if is_block else getattr(value, "__code__", value)

        def with_weights(*args: Any) -> tuple[Any, list[Any]]:
            self._set_weights([])
            result = function(*args)
            return result, [] if self.quickest else [a.attention_weights for a in self.attentions]

        mode = autograd.is_recording(), autograd.is_training()
        signatures = mapped(signature, [function, *args])
        key = repr([mode, self.quickest, signatures, arrays[0].context])
        if key not in self.graphs:
            self.graphs[key] = None
            # If this fails, the function needs real arrays, or fails on them too and says why.
            with suppress(Exception), fresh_variables(self.params.values()):
                self.graphs[key] = Graph(
                    with_weights, args, self.params, self.quickest and not any(mode), any_shape
                )
            self._set_weights([])
        graph = self.graphs[key] = self.graphs.pop(key)
        if len(self.graphs) > MAX_GRAPHS:
            del self.graphs[next(iter(self.graphs))]  # the one used longest ago
        with suppress(mx.MXNetError):  # eager code says better which shapes do not fit
            if graph:
                result, weights = graph(arrays, self.params)
                self._set_weights(mapped(NDArray.detach, weights, NDArray))
                return result
        return function(*args)

    def _set_weights(self, weights: list[Any]) -> None:
        for i, attention in enumerate(self.attentions):
            vars(attention)["attention_weights"] = weights[i] if weights else None
