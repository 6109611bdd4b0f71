"""A sequential network taken apart, for the methods that treat each layer by a rule."""

from dataclasses import dataclass
from typing import Any

from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import option

WEIGHTED = {nn.Dense, nn.Conv1D, nn.Conv2D}
AVERAGES = {nn.AvgPool1D, nn.AvgPool2D, nn.GlobalAvgPool1D, nn.GlobalAvgPool2D}
MAXIMA = {nn.MaxPool1D, nn.MaxPool2D, nn.GlobalMaxPool1D, nn.GlobalMaxPool2D}


@dataclass
class Linear:
    """A dense or convolutional layer without its activation. It can run on other weights."""

    layer: gluon.HybridBlock

    def __call__(self, X: NDArray) -> NDArray:
        return self.apply(X, *self.params(X))

    def params(self, X: NDArray) -> tuple[NDArray, NDArray | None]:
        """The weight and the bias, on the context of `X`."""
        bias = self.layer.bias
        return self.layer.weight.data(X.context), None if bias is None else bias.data(X.context)

    def apply(self, X: NDArray, weight: NDArray, bias: NDArray | None = None) -> NDArray:
        if isinstance(self.layer, nn.Dense):
            options = {"num_hidden": weight.shape[0], "flatten": option(self.layer, "flatten")}
            return nd.FullyConnected(X, weight, bias, no_bias=bias is None, **options)
        return nd.Convolution(
            X, weight, bias, **option(self.layer, "kwargs") | {"no_bias": bias is None}
        )


def layers_of(net: Any) -> list[Any]:
    """The steps of `net` in order, with nested sequences opened and activations split off.

    Types are compared exactly, because a subclass may compute something else.
    """
    if type(net) in (nn.Sequential, nn.HybridSequential):
        return [step for i in range(len(net)) for step in layers_of(net[i])]
    if type(net) in WEIGHTED:
        return [Linear(net)] + ([] if net.act is None else [net.act])
    return [net]
