"""Operators that give the same numbers in less time. Which are quicker depends on the sizes."""

import math
from ast import literal_eval
from collections.abc import Mapping
from functools import cache

import mxnet as mx
from mxnet.symbol import Symbol

from d2lib.runtime.graphs.rewriting import Node, rewritten

SUMS = "broadcast_add", "elemwise_add"
# Outside training, these keep every number where it is.
RESHAPES = "Reshape", "reshape_like", "expand_dims", "squeeze", "Dropout", "BlockGrad"
FEW_NUMBERS, FEW_TOKENS = 1024, 128


def for_one_token(symbol: Symbol) -> Symbol:
    """A graph for decoding. On a few hundred numbers, oneDNN takes longer to set up than to run.

    So this avoids the operators that call it, even `reshape`, wherever another does the same.
    """
    zeros = cache(mx.sym.zeros)

    @cache
    def projected_table(table: Node, *weights: Node, **options: str) -> Symbol:
        return mx.sym.FullyConnected(*(node.symbol for node in (table, *weights)), **options)

    def rule(node: Node) -> Symbol | None:
        inputs, options = [source.symbol for source in node.inputs], node.options
        if (source := _reshaped_from(node)) is not node:
            is_same = source.shape == node.shape
            return source.symbol if is_same else source.symbol.reshape_like(zeros(node.shape))
        if node.operator == "SliceChannel" and len(node.shape) == len(node.inputs[0].shape) == 2:
            parts = int(options["num_outputs"])
            if node.inputs[0].shape == (node.shape[0], parts * node.shape[1]):
                gates = inputs[0].reshape_like(zeros((node.shape[0], parts, node.shape[1])))
                return gates.split(parts, squeeze_axis=True)  # whole rows are copied quickly
        if math.prod(node.shape) > FEW_NUMBERS:
            return _vectorised(node)
        match node.operator, [source.operator for source in node.inputs]:
            case "elemwise_add", _:
                return mx.sym.broadcast_add(*inputs)
            case "elemwise_sub", ["ones_like", _]:
                return 1 - inputs[1]
            case "Activation", _ if options["act_type"] in ("tanh", "sigmoid", "relu"):
                return getattr(mx.sym, options["act_type"])(*inputs)
            case "softmax", [_]:
                return mx.sym.softmin(-inputs[0], **options)
            case "FullyConnected", ["Embedding", *_] if len(node.inputs[0].shape) == 2:
                ids, table = node.inputs[0].inputs
                if table.shape[0] <= FEW_TOKENS:  # one product for them all, not one for each step
                    rows = projected_table(table, *node.inputs[1:], **options)
                    return mx.sym.Embedding(ids.symbol, rows, table.shape[0], node.shape[1])
        return None

    return rewritten(symbol, rule)


def _vectorised(node: Node) -> Symbol | None:
    is_slow = node.operator in ("tanh", "sigmoid")
    return mx.sym.Activation(node.inputs[0].symbol, act_type=node.operator) if is_slow else None


def _reshaped_from(node: Node) -> Node:
    """The first array that has the same numbers as `node`, in the same order."""
    if node.operator == "transpose" and node.shape:
        before = node.inputs[0].shape
        order = literal_eval(node.options.get("axes", "()")) or range(len(before))[::-1]
        moved = [axis % len(before) for axis in order if before[axis] != 1]
        return _reshaped_from(node.inputs[0]) if moved == sorted(moved) else node
    is_reshape = node.operator in RESHAPES and node.options.get("mode") != "always"
    is_reshape |= node.operator == "Concat" and len(node.inputs) == 1
    return _reshaped_from(node.inputs[0]) if is_reshape else node


def for_batches(symbol: Symbol, inputs: Mapping[str, Symbol]) -> Symbol:
    """A graph for training: on a batch, oneDNN outruns `dot`, `tanh` and `sigmoid`."""
    transposed = cache(lambda W: W.symbol.transpose())  # each matrix once, and not at every step

    def product(node: Node, bias: Symbol | None = None) -> Symbol | None:
        """`node + bias` with the bias inside a product, if the node is one or adds one."""
        if node.operator in SUMS and all(term.shape == node.shape for term in node.inputs):
            for term, other in node.inputs, node.inputs[::-1]:
                if term.operator == "dot" and (biased := product(term, bias)) is not None:
                    return mx.sym.broadcast_add(biased, other.symbol)
        is_plain = all(value in ("0", "False", "None") for value in node.options.values())
        if node.operator != "dot" or not is_plain or len(node.inputs[1].shape) != 2:
            return None
        X, W = node.inputs
        if len(X.shape) == 2 and 8 * X.shape[0] <= min(W.shape):
            # In training, oneDNN copies the second factor at each call. So that is the small one.
            turned = mx.sym.FullyConnected(transposed(W), X.symbol, None, X.shape[0], no_bias=True)
            return turned.transpose() if bias is None else None
        size = {"num_hidden": W.shape[1], "no_bias": bias is None, "flatten": False}
        return mx.sym.FullyConnected(X.symbol, transposed(W), bias, **size)

    def rule(node: Node) -> Symbol | None:
        if node.operator == "broadcast_add":
            X, bias = node.inputs
            is_bias = X.shape == node.shape and bias.shape == X.shape[-1:]
            return product(X, bias.symbol) if is_bias else None
        return product(node) if node.operator == "dot" else _vectorised(node)

    return rewritten(symbol, rule, inputs)
