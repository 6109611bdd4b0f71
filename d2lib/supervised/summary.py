"""A table of a network's layers, with their parameters and multiply-adds."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from typing import Any

from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.contexts import context_of, count_weights
from d2lib.runtime.engine.gluon_internals import eager, named_blocks, own_parameters, replaced
from d2lib.runtime.errors import InputError, require_filled

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def _recurrent(out: NDArray, data: NDArray, parameters: NDArray, *_: Any, **options: Any) -> int:
    """Every weight but the biases is used once a step of each sequence."""
    layers = options["num_layers"] * (2 if options.get("bidirectional") else 1)
    biases = 2 * layers * GATES[options["mode"]] * options["state_size"]
    return data.shape[0] * data.shape[1] * (parameters.size - biases)


def _batched(out: NDArray, lhs: NDArray, *_: Any, **__: Any) -> int:
    """Each entry on the left meets every column on the right, transposed or not."""
    return lhs.size * out.shape[-1]


def _dot(
    out: NDArray, lhs: NDArray, rhs: NDArray, transpose_a: bool = False, *_: Any, **__: Any
) -> int:
    return out.size * lhs.shape[0 if transpose_a else -1]


def _weighted(out: NDArray, data: NDArray, weight: NDArray, *_: Any, **__: Any) -> int:
    """Each output takes one row of the weights, or one filter."""
    return out.size * prod(weight.shape[1:])


# An operator's multiply-adds, from its output and its arguments. Counting operators, not layers,
# also finds the products in a layer that the user wrote.
COSTS: dict[str, Callable[..., int]] = {
    "FullyConnected": _weighted,
    "Convolution": _weighted,
    "Deconvolution": lambda out, data, weight, *_, **__: _weighted(data, data, weight),
    "RNN": _recurrent,
    "dot": _dot,
    "batch_dot": _batched,
    "linalg_gemm2": lambda out, A, *_, **__: _batched(out, A),
}
# These are in nd.contrib. qkv is (steps, batch, 3 * width).
ATTENTION_COSTS: dict[str, Callable[..., int]] = {
    "interleaved_matmul_selfatt_qk": lambda out, qkv, **_: qkv.size // 3 * len(qkv),
    "interleaved_matmul_selfatt_valatt": lambda out, qkv, *_, **__: qkv.size // 3 * len(qkv),
}


@dataclass
class Layer:
    name: str  # the path of attributes that leads to it
    kind: str
    parameters: int  # its own, without those that an earlier layer has
    shared: bool
    output_shape: tuple[int, ...] | None = None
    multiply_adds: int = 0


@dataclass(repr=False)
class ModelSummary:
    """Prints as a table."""

    layers: list[Layer]
    parameters: int
    trainable: int
    multiply_adds: int

    def __repr__(self) -> str:
        rows = [("layer", "type", "output", "parameters", "multiply-adds")]
        for layer in self.layers:
            count = "(shared) " * layer.shared + f"{layer.parameters:,}"
            shape = str(layer.output_shape or "")
            rows.append((layer.name, layer.kind, shape, count, f"{layer.multiply_adds:,}"))
        rows.append(("total", "", "", f"{self.parameters:,}", f"{self.multiply_adds:,}"))
        if self.trainable != self.parameters:
            rows.append(("trainable", "", "", f"{self.trainable:,}", ""))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths))
            for row in rows
        )


def summarize(net: gluon.Block, *inputs: Any) -> ModelSummary:
    """Run `net(*inputs)` once, without training, and count.

    A shared parameter counts once. Multiply-adds are those of the matrix products, convolutions
    and recurrent layers for all of `inputs`, so a batch of one gives the cost of an example.

    >>> net = gluon.nn.Dense(3)
    >>> net.initialize()
    >>> summary = summarize(net, nd.ones((1, 4)))
    >>> summary.parameters, summary.multiply_adds
    (15, 12)
    """
    if not isinstance(net, gluon.Block) or not inputs or isinstance(inputs[0], tuple | int):
        raise InputError("Give a network and its input, as in summarize(net, nd.zeros((1, 8, 8))).")
    try:
        for param in net.collect_params().values():
            param.list_ctx()
    except RuntimeError:
        raise InputError("The network has no weights yet. Call net.initialize().") from None
    require_filled(input=inputs[0])
    layers: dict[gluon.Block, Layer] = {}
    for name, block in named_blocks(net):
        layers.setdefault(block, Layer(name or "net", type(block).__name__, 0, False))
    home = context_of(net)
    _measure(net, [X.as_in_context(home) if isinstance(X, NDArray) else X for X in inputs], layers)

    seen: set[gluon.Parameter] = set()
    for block, layer in layers.items():
        own = own_parameters(block)
        layer.parameters, layer.shared = count_weights(own - seen), bool(own & seen)
        seen |= own
    params = seen | set(net.collect_params().values())
    leaves = [block for block in layers if len(list(named_blocks(block))) == 1]
    return ModelSummary(
        [row for b, row in layers.items() if own_parameters(b) or row.multiply_adds or b in leaves],
        count_weights(params),
        count_weights({param for param in params if param.grad_req != "null"}),
        sum(layer.multiply_adds for layer in layers.values()),
    )


def _measure(net: gluon.Block, inputs: list[Any], layers: dict[gluon.Block, Layer]) -> None:
    """Fill in each layer's output shape, and the cost of the operators that it calls itself."""
    running: list[Layer] = []

    def leave(block: gluon.Block, _: Any, output: Any) -> None:
        while isinstance(output, list | tuple) and output:
            output = output[0]
        running.pop().output_shape = getattr(output, "shape", None)

    def counted(operator: Callable[..., Any], cost: Callable[..., int]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            result = operator(*args, **options)
            out = result[0] if isinstance(result, list) else result
            running[-1].multiply_adds += cost(out, *args, **options)
            return result

        return call

    # A compiled graph would skip the hooks and the counting.
    with ExitStack() as stack, autograd.pause(train_mode=False), eager():
        for block in layers:
            enter = block.register_forward_pre_hook(lambda block, _: running.append(layers[block]))
            stack.callback(enter.detach)
            stack.callback(block.register_forward_hook(leave).detach)
        for module, costs in (nd, COSTS), (nd.contrib, ATTENTION_COSTS):
            counting = {name: counted(getattr(module, name), cost) for name, cost in costs.items()}
            stack.enter_context(replaced(module, **counting))
        net(*inputs)
