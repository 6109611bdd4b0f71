import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd
from mxnet.gluon import nn
from numpy.testing import assert_array_equal

import d2lib as d2l


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("hybridize", [False, True])
def test_values_and_straight_through_gradient(hybridize, dtype, ctx):
    layer = nn.HybridLambda(lambda F, X: d2l.quantize(X, 4, 2))
    layer.hybridize(hybridize)
    x = nd.array([-9, -2, -0.375, 0.1, 0.375, 1.75, 1.9], ctx, dtype)
    x.attach_grad("add")
    for _ in range(2):
        with autograd.record():
            q = layer(x)
        q.backward(nd.arange(7, ctx=ctx, dtype=dtype) + 1)
    assert (q.context, q.dtype) == (ctx, x.dtype)
    assert_array_equal(q.asnumpy(), [-2, -2, -0.5, 0, 0.5, 1.75, 1.75])
    assert_array_equal(x.grad.asnumpy(), 2 * np.array([0, 2, 3, 4, 5, 6, 0]))


def test_a_layer_with_rounded_weights_still_infers_its_shape():
    class RoundedDense(nn.Dense):
        def hybrid_forward(self, F, X, weight, bias):
            return super().hybrid_forward(F, X, d2l.quantize(weight, 4, 2), bias)

    layer = RoundedDense(2)
    layer.initialize(mx.init.Constant(0.3))
    assert_array_equal(layer(nd.ones((1, 3))).asnumpy(), [[0.75, 0.75]])


def test_there_are_two_to_the_bits_levels():
    levels = np.unique(d2l.quantize(nd.arange(-3, 3, 0.01), 5, 3).asnumpy())
    assert_array_equal(levels, np.arange(-16, 16) / 8)


def test_weights_learn_through_the_rounding():
    X, wanted, w = nd.random.normal(shape=(64, 3)), nd.array([0.75, -1.5, 0.25]), nd.zeros(3)
    w.attach_grad()

    def loss(_):
        return nd.square(nd.dot(X, d2l.quantize(w, 4, 2) - wanted)), 64

    d2l.fit(loss, lambda: range(60), d2l.RuleUpdater([w], lambda p: d2l.sgd(p, 0.05, 1)), 1)
    assert_array_equal(d2l.quantize(w, 4, 2).asnumpy(), wanted.asnumpy())


@pytest.mark.parametrize(
    "X, bits, fraction_bits",
    [(nd.ones(1), 1, 0), (nd.ones(1), 8, -1), (nd.ones(1), 32, 4), (1, 8, 4)],
)
def test_refusals(X, bits, fraction_bits):
    with pytest.raises(d2l.InputError):
        d2l.quantize(X, bits, fraction_bits)
