"""A function of arrays as one graph, found by calling the function on symbols."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from d2lib.runtime.graphs.rewriting import rewritten

_guards: ContextVar[list | None] = ContextVar("guards", default=None)  # a list, while tracing


def mapped(function: Callable, nest: Any, kind: Any = None) -> Any:
    """Nested lists and tuples with `function` applied to each leaf, or part of this `kind`."""
    if kind and isinstance(nest, kind):
        return function(nest)
    if isinstance(nest, (list, tuple)):
        return getattr(type(nest), "_make", type(nest))([mapped(function, p, kind) for p in nest])
    return nest if kind else function(nest)


def guard(check: Callable[..., object]) -> Callable[..., None]:
    """Decorates a check of arrays. A symbol has no values, so its graph checks each call's."""

    @wraps(check)
    def guarded(*values: Any) -> None:
        if not any(isinstance(value, Symbol) for value in values):
            check(*values)
        elif (guards := _guards.get()) is not None:
            guards.append((check, values))

    return guarded


def for_the_record(X: Any) -> Any:
    """X without its gradient, to keep in an attribute. Gluon's graphs cannot, and keep None."""
    if isinstance(X, NDArray):
        return X.detach()
    return None if _guards.get() is None else mx.sym.stop_gradient(X)


class Place(int):
    """Stands for an array, by its number among a graph's arguments and then its outputs."""


class Graph:
    """What `function` does with arrays like those in `args`, and with `params`, by their names.

    Unless the graph is for `any_shape`, it keeps its working memory from one call to the next, and
    one that only predicts may be `rewritten`.
    """

    def __init__(
        self,
        function: Callable,
        args: Sequence[Any],
        params: Mapping[str, gluon.Parameter],
        rewrite: bool = False,
        any_shape: bool = False,
    ) -> None:
        self.ctx = mx.current_context()
        symbols, guards, context = list[Symbol](), list[Any](), copy_context()

        def variable(array: NDArray) -> Symbol:
            self.ctx = self.ctx if symbols else array.context  # the first array's
            shape = None if any_shape else array.shape
            symbols.append(mx.sym.var(f"argument{len(symbols)}", shape=shape, dtype=array.dtype))
            return symbols[-1]

        def place(symbol: Symbol) -> Place:
            if id(symbol) not in map(id, symbols):
                symbols.append(symbol)
            return Place(list(map(id, symbols)).index(id(symbol)))

        context.run(_guards.set, guards)
        result = context.run(function, *mapped(variable, args, NDArray))
        inputs = {symbol.name: Place(i) for i, symbol in enumerate(symbols)}
        self.guards = [  # what the function makes of checked arguments needs no second check
            (check, mapped(place, values, Symbol))
            for check, values in guards
            if all(value.name in inputs for value in values if isinstance(value, Symbol))
        ]
        self.result = mapped(place, result, Symbol)  # an argument that is returned is not copied
        graph = mx.sym.Group(symbols[len(inputs) :])
        if rewrite and not any_shape and self.ctx.device_type == "cpu":
            graph = rewritten(graph)
        self.sources = [name if name in params else inputs[name] for name in graph.list_inputs()]
        flags = {
            "static_alloc": not any_shape,
            "static_shape": not any_shape,
            "data_indices": [i for i, source in enumerate(self.sources) if source not in params],
            "param_indices": [i for i, source in enumerate(self.sources) if source in params],
        }
        self.operator = mx.nd.CachedOp(graph, list(flags.items()))

    def __call__(self, arrays: Sequence[NDArray], params: Mapping[Any, gluon.Parameter]) -> Any:
        """The function's result for `arrays`, which are the leaves of its arguments."""
        for check, values in self.guards:
            check(*mapped(arrays.__getitem__, values, Place))
        inputs = (params[s].data(self.ctx) if s in params else arrays[s] for s in self.sources)
        outputs = self.operator(*inputs)
        arrays = [*arrays, *([outputs] if isinstance(outputs, NDArray) else outputs)]
        return mapped(arrays.__getitem__, self.result, Place)
