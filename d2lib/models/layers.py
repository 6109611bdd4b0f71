"""The small layers that the models share."""

import math
from collections.abc import Callable
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn

from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.operators import layer_norm, sigmoid
from d2lib.runtime.errors import fraction, one_of, positive_number, whole_number
from d2lib.runtime.limits import MAX_WIDTH, layer_width


def linear(in_units: int, units: int, use_bias: bool = True, **kwargs: Any) -> nn.Dense:
    """A dense layer on the last axis."""
    return nn.Dense(units, in_units=in_units, use_bias=use_bias, flatten=False, **kwargs)


def sequence_dropout(rate: float) -> gluon.HybridBlock:
    """Dropout for (batch, steps, units) with one mask for all steps: drawing masks is slow."""
    if fraction("dropout", rate) == 0:
        return nn.HybridSequential()  # does nothing, where Dropout(0) would copy its input
    return nn.Dropout(rate, axes=(1,))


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


class LayerNorm(nn.LayerNorm):
    """Gluon's layer. In a graph that trains on a CPU, it takes a quicker route."""

    def __init__(self, units: int, eps: float) -> None:
        super().__init__(in_channels=units, epsilon=eps)
        self.units, self.eps = units, eps

    def hybrid_forward(self, F: Any, X: Any, gamma: Any, beta: Any) -> Any:
        if F is mx.sym and autograd.is_recording() and context_of(self).device_type == "cpu":
            return layer_norm(X, gamma, beta, self.units, self.eps)
        return super().hybrid_forward(F, X, gamma, beta)


def make_norm(kind: str, units: int, eps: float | None = None) -> gluon.HybridBlock:
    """Layer normalization ("layer") or RMS normalization ("rms", "rms-gain") over the last axis."""
    if one_of("norm", kind, ("layer", "rms", "rms-gain")) == "layer":
        return LayerNorm(units, eps or 1e-5)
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
