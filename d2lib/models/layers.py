"""The small layers that the models share."""

import math
from collections.abc import Callable
from typing import Any

from mxnet import gluon
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import option, run_uncompiled
from d2lib.runtime.engine.operators import sigmoid
from d2lib.runtime.errors import fraction, one_of, positive_number, whole_number
from d2lib.runtime.limits import MAX_WIDTH, layer_width


def linear(in_units: int, units: int, use_bias: bool = True, **kwargs: Any) -> nn.Dense:
    """A dense layer on the last axis."""
    return nn.Dense(units, in_units=in_units, use_bias=use_bias, flatten=False, **kwargs)


def make_dropout(rate: float, shared_mask: bool = False, steps_axis: int = 1) -> nn.Dropout:
    """With `shared_mask`, all steps of a sequence lose the same units, which is quicker to draw."""
    return nn.Dropout(fraction("dropout", rate), axes=(steps_axis,) if shared_mask else ())


class CachingBlock(gluon.HybridBlock):
    """A block that may be given KV caches. They are lists, which it writes into.

    A graph could not do that, so such a call runs this block's Python even after `hybridize()`.
    """

    def forward(self, X: Any, *args: Any) -> Any:
        if option(self, "active") and isinstance(X, NDArray) and args and type(args[-1]) is list:
            return run_uncompiled(self, X, *args)
        return super().forward(X, *args)


class RMSNorm(gluon.HybridBlock):
    r"""Scales each vector to a root mean square of 1 (Zhang and Sennrich, 2019).

    .. math:: x / \sqrt{\operatorname{mean}(x^2) + \epsilon}

    Unless `gain`, it learns no factor for each feature, since the dense layer that follows can
    learn the same. On a CPU its backward pass is several times quicker than `LayerNorm`'s.
    """

    def __init__(self, units: int, *, gain: bool = False, eps: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.eps = layer_width("units", units), positive_number("eps", eps)
        if gain:
            self.gain = self.params.get("gain", shape=(self.units,), init="ones")

    def hybrid_forward(self, F: Any, X: Any, gain: Any = None) -> Any:
        rows = F.L2Normalization(X.reshape((-1, self.units)), eps=self.eps * self.units)
        rows = rows * math.sqrt(self.units)
        return F.reshape_like(rows if gain is None else F.broadcast_mul(rows, gain), X)


def make_norm(kind: str, units: int, eps: float | None = None) -> gluon.HybridBlock:
    """Layer normalization ("layer") or RMS normalization ("rms", "rms-gain") over the last axis."""
    if one_of("norm", kind, ("layer", "rms", "rms-gain")) == "layer":
        return nn.LayerNorm(in_channels=units, epsilon=eps or 1e-5)
    return RMSNorm(units, gain=kind == "rms-gain", eps=eps or 1e-6)


def gelu_tanh(F: Any, X: Any) -> Any:
    """GPT-2's approximation of GELU. (1 + tanh(z)) / 2 is sigmoid(2 z)."""
    return X * sigmoid(X * (1 + 0.044715 * F.square(X)) * math.sqrt(8 / math.pi))


ACTIVATIONS: dict[str, Callable[[], gluon.HybridBlock]] = {
    "relu": lambda: nn.Activation("relu"),
    "gelu": nn.GELU,
    "gelu-tanh": lambda: nn.HybridLambda(gelu_tanh),
    "swiglu": lambda: nn.HybridLambda(lambda F, X: X * sigmoid(X)),  # the gate's SiLU
}


class PositionWiseFFN(gluon.HybridBlock):
    """The feed-forward network: two dense layers at each step.

    Between them is a "relu", a "gelu" or a "gelu-tanh". With "swiglu" (Shazeer, 2020), the first
    layer's outputs are multiplied by those of a third, the gate.
    """

    def __init__(
        self,
        units: int,
        ffn_units: int,
        *,
        activation: str = "relu",
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        ffn_units = whole_number("The feed-forward width", ffn_units, most=4 * MAX_WIDTH)
        one_of("activation", activation, ACTIVATIONS)
        with self.name_scope():
            self.gate = linear(units, ffn_units, use_bias) if activation == "swiglu" else None
            self.expand = linear(units, ffn_units, use_bias)
            self.activation = ACTIVATIONS[activation]()
            self.contract = linear(ffn_units, units, use_bias)

    def hybrid_forward(self, F: Any, X: Any) -> Any:
        if self.gate is None:
            return self.contract(self.activation(self.expand(X)))
        return self.contract(self.activation(self.gate(X)) * self.expand(X))
