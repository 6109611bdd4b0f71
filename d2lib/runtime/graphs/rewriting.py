"""A quicker graph for predicting: other operators with the same results, and none of them twice."""

import json
import math
import re
from ast import literal_eval
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import mxnet as mx
from mxnet.symbol import Symbol

from d2lib.runtime.engine.gluon_internals import apply_operator

# Two of these differ even on the same inputs: variables, and what draws random numbers.
UNIQUE = re.compile("null|Dropout|random|sample")
SHAPE_ONLY = "zeros_like", "ones_like", "_contrib_arange_like"
# Outside training, these keep every number where it is, if they keep the count of numbers.
RESHAPES = "Reshape reshape_like expand_dims squeeze slice_axis Concat Cast Dropout BlockGrad _copy"
FEW_NUMBERS, FEW_TOKENS = 1024, 128

_zeros = cache(mx.sym.zeros)


@dataclass(eq=False)
class Node:
    """An array of the old graph, how that graph made it, and its `symbol` in the new one."""

    operator: str  # "null" for an argument or a parameter
    options: dict[str, str]
    inputs: list["Node"]
    shape: tuple[int, ...]
    dtype: Any
    symbol: Any = None
    table: Any = None  # of a weight: its product with every token's embedding

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def rewritten(symbol: Symbol) -> Symbol:
    """`symbol`, whose variables have shapes, as a graph that is quicker on a CPU."""
    graph = json.loads(symbol.tojson())
    uses = chain(graph["heads"], *(entry["inputs"] for entry in graph["nodes"]))
    used = sorted({(index, output) for index, output, *_ in uses})
    whole = mx.sym.load_json(json.dumps(graph | {"heads": [[*use, 0] for use in used]}))
    forms = dict(zip(used, zip(whole.infer_shape()[1], whole.infer_type()[1])))
    known, built = dict[Any, list[Node]](), list[list[Node]]()  # each operator's outputs
    for number, entry in enumerate(graph["nodes"]):
        name, form = entry["op"], forms.get((number, 0), ((), None))
        options = {key: v for key, v in entry.get("attrs", {}).items() if not key.startswith("__")}
        inputs = [built[index][output] for index, output, *_ in entry["inputs"]]
        depends_on = [number] if UNIQUE.search(name) else form if name in SHAPE_ONLY else inputs
        if (key := (name, *options.items(), *depends_on)) not in known:
            if name == "null":
                new = mx.sym.var(entry["name"])
            elif (new := _quicker(Node(name, options, inputs, *form))) is None:
                new = apply_operator(name, [source.symbol for source in inputs], options)
            known[key] = [
                Node(name, options, inputs, *forms.get((number, output), form), part)
                for output, part in enumerate(new)
            ]
        built.append(known[key])
    heads = (built[index][output].symbol for index, output, *_ in graph["heads"])
    return mx.sym.Group([mx.sym.identity(h) if h.get_children() is None else h for h in heads])


def _quicker(node: Node) -> Symbol | None:
    """The node's new symbol, or None to keep its operator.

    On a few hundred numbers, oneDNN takes longer to set up than to run. So this avoids the
    operators that call it, even `reshape`, wherever another does the same.
    """
    inputs, options, F = [source.symbol for source in node.inputs], node.options, mx.sym
    if (source := _reshaped_from(node)) is not node:
        return source.symbol if source.shape == node.shape else _reshaped(source.symbol, node.shape)
    match node.operator, node.inputs:
        case "SliceChannel", [X] if (
            len(node.shape) == len(X.shape) == 2 and X.shape[1] > node.shape[1]
        ):
            gates = _reshaped(X.symbol, (X.shape[0], int(options["num_outputs"]), node.shape[1]))
            return gates.split(int(options["num_outputs"]), squeeze_axis=True)  # whole rows
        case "elemwise_add", _:
            return F.broadcast_add(*inputs)
        case "broadcast_mul", [X, Y] if X.shape == node.shape and X.size == Y.size:
            return X.symbol * _reshaped(Y.symbol, X.shape)
        case "Concat", [Node("_mul_scalar", {"scalar": "-1.0"}), Node("slice_axis", _, [X])]:
            matrix = _half_turn(X.shape[-1], X.dtype)  # this is RoPE's `rotate_half`
            return F.FullyConnected(X.symbol, matrix, None, X.shape[-1], True, flatten=False)
        case "Concat", _ if int(options["dim"]) == len(node.shape) - 1 == 2:  # slow on three axes
            flat = (_reshaped(X.symbol, (X.size // X.shape[2], X.shape[2])) for X in node.inputs)
            return _reshaped(F.concat(*flat, dim=1), node.shape)
        case "tanh" | "sigmoid", [X] if node.size > FEW_NUMBERS:
            return F.Activation(X.symbol, act_type=node.operator)  # vectorised
        case _ if node.size > FEW_NUMBERS:
            pass
        case "elemwise_sub", [Node("ones_like"), X]:
            return 1 - X.symbol
        case "Activation", _ if options["act_type"] in ("tanh", "sigmoid", "relu"):
            return getattr(F, options["act_type"])(*inputs)
        case "softmax", [X]:
            return F.softmin(-X.symbol, **options)
        case "FullyConnected", [X, W, *_] if (rows := _reshaped_from(X)).operator == "Embedding":
            ids, table = rows.inputs
            if table.shape[0] <= FEW_TOKENS and len(X.shape) == 2 and table.shape[1] == X.shape[1]:
                if W.table is None:  # one product for all tokens, and not one for each step
                    W.table = F.FullyConnected(table.symbol, *inputs[1:], **options)
                ids = _reshaped(_reshaped_from(ids).symbol, X.shape[:1])
                return F.Embedding(ids, W.table, table.shape[0], node.shape[1])
    return None


@cache
def _half_turn(depth: int, dtype: Any) -> Symbol:
    return mx.sym.eye(depth, k=-depth // 2, dtype=dtype) - mx.sym.eye(
        depth, k=depth // 2, dtype=dtype
    )


def _reshaped(X: Symbol, shape: tuple[int, ...]) -> Symbol:
    return X.reshape_like(_zeros(shape))


def _reshaped_from(node: Node) -> Node:
    """The first array that has the same numbers as `node`, in the same order."""
    if node.operator == "transpose":
        before = node.inputs[0].shape
        order = literal_eval(node.options.get("axes", "()")) or range(len(before))[::-1]
        moved = [axis % len(before) for axis in order if before[axis] != 1]
        return _reshaped_from(node.inputs[0]) if moved == sorted(moved) else node
    if node.operator not in RESHAPES.split() or node.options.get("mode") == "always":
        return node
    X = node.inputs[0]
    return _reshaped_from(X) if (X.size, X.dtype) == (node.size, node.dtype) else node
