import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd
from mxnet.gluon import nn
from numpy.testing import assert_allclose, assert_array_equal

import d2lib as d2l
from d2lib.gradients.derivatives import TWICE_DIFFERENTIABLE

POINTS = np.array([0.2, 0.5, 0.7])
T = np.tanh(POINTS)


def doubles(values, ctx=None):
    return nd.array(values, ctx, "float64")


@pytest.mark.parametrize(
    "f, closed_forms",
    [
        (nd.sin, [np.cos(POINTS), -np.sin(POINTS), -np.cos(POINTS)]),
        (nd.log, [1 / POINTS, -1 / POINTS**2, 2 / POINTS**3]),
        (nd.tanh, [1 - T**2, -2 * T * (1 - T**2), (1 - T**2) * (6 * T**2 - 2)]),
        (nd.exp, [np.exp(POINTS)] * 2),
        (nd.square, [2 * POINTS, 2, 0, 0, 0]),
        (lambda x: x + 1, [1, 0, 0]),
        (lambda x: nd.log(nd.sin(x)), [1 / np.tan(POINTS), -1 / np.sin(POINTS) ** 2]),
    ],
)
def test_derivatives_match_closed_forms(f, closed_forms, ctx):
    for order, expected in enumerate(closed_forms, 1):
        found = d2l.derivative(f, doubles(POINTS, ctx), order)
        assert found.context == ctx
        assert_allclose(found.asnumpy(), expected, rtol=1e-12)


@pytest.mark.parametrize("name", sorted(TWICE_DIFFERENTIABLE))
def test_every_trusted_operator_is_right_inside_a_chain(name):
    def f(x):
        return nd.sin(getattr(nd, name)(nd.sin(x)))

    x = doubles(POINTS)
    for order in 2, 3:
        expected = d2l.derivative(f, x, order, step=1e-5).asnumpy()
        assert_allclose(d2l.derivative(f, x, order).asnumpy(), expected, rtol=1e-4, atol=1e-4)


def dense(x):
    weight = doubles([[2.0]])
    return nd.FullyConnected(x, weight, no_bias=True, num_hidden=1)


@pytest.mark.parametrize(
    "name, f",
    [
        ("FullyConnected", lambda x: nd.tanh(dense(x))),
        ("clip", lambda x: nd.sin(x.clip(0, 1))),
        ("Dropout", lambda x: nd.sin(nd.Dropout(x))),
        ("arcsinh", nd.arcsinh),
        ("arccosh", lambda x: nd.arccosh(x + 1)),
    ],
)
def test_second_derivatives_that_mxnet_gets_silently_wrong_are_refused(name, f):
    x = doubles(POINTS[:, None])
    x.attach_grad()
    with autograd.record(train_mode=False):
        (first,) = autograd.grad(f(x), [x], create_graph=True, train_mode=False)
    first.backward(train_mode=False)
    right = d2l.derivative(f, x, 2, step=1e-5)
    assert np.abs((x.grad - right).asnumpy()).min() > 0.1
    with pytest.raises(d2l.InputError, match=f"no correct second derivative.*{name}"):
        d2l.derivative(f, x, 2)


@pytest.mark.parametrize(
    "f, order, message",
    [
        (lambda x: nd.Activation(x, "tanh"), 2, "second derivative.*Activation.*step="),
        (lambda x: x**3, 2, "power_scalar"),
        (nd.sin, 4, "order 4"),
        (nd.softmax, 1, "each entry of x alone"),
        (nd.sum, 1, "each entry of x alone"),
        (lambda x: nd.array(x.asnumpy(), dtype="float64"), 1, "No gradient leads"),
        (lambda x: 1.0, 1, "must return one NDArray"),
        (nd.sin, 0, "order"),
    ],
)
def test_errors_are_one_clear_line(f, order, message):
    with pytest.raises(d2l.InputError, match=message) as caught:
        d2l.derivative(f, doubles(POINTS), order)
    assert "\n" not in str(caught.value)
    assert not autograd.is_recording()


def test_a_nan_of_mxnets_own_making_is_refused():
    with pytest.raises(d2l.InputError, match="NaN.*step="):
        d2l.derivative(nd.tanh, nd.zeros(1), 3)


@pytest.mark.parametrize("hybridize", [False, True])
def test_input_gradients_are_right_through_max_pooling(hybridize):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(3, 2), nn.BatchNorm(), nn.MaxPool2D(), nn.Dropout(0.5), nn.Dense(2))
    net.initialize(mx.init.Normal(1))
    X = nd.random.normal(shape=(2, 1, 7, 7))
    pooling = nd.Pooling
    net.hybridize(hybridize)
    net(X)
    found = d2l.input_gradient(lambda X: net(X), X)
    assert net._active == hybridize and nd.Pooling is pooling
    assert not net[1].running_mean.data().asnumpy().any()
    net.cast("float64")  # which MXNet pools with other code
    assert d2l.check_gradient(net, X.astype("float64"), max_entries=20)
    assert_allclose(found.asnumpy(), d2l.input_gradient(net, X.astype("d")).asnumpy(), atol=1e-4)


def test_a_hybridized_block_gets_the_same_error():
    net = nn.HybridSequential()
    net.add(*(nn.Activation("tanh") for _ in range(4)))
    net.hybridize()
    with pytest.raises(d2l.InputError, match="second derivative.*Activation"):
        d2l.derivative(net, doubles(POINTS), 2)


def test_a_step_reaches_what_mxnet_cannot():
    for order, expected in (2, 20 * POINTS**3), (3, 60 * POINTS**2), (4, 120 * POINTS):
        found = d2l.derivative(lambda x: x**5, doubles(POINTS), order, step=1e-3)
        assert_allclose(found.asnumpy(), expected, rtol=1e-4)


def test_jacobian_of_softmax_and_of_a_matrix_function(ctx):
    x = doubles(POINTS, ctx)
    p = nd.softmax(x).asnumpy()
    J = d2l.jacobian(nd.softmax, x)
    assert J.context == ctx
    assert_allclose(J.asnumpy(), np.diag(p) - np.outer(p, p), atol=1e-12)
    J = d2l.jacobian(lambda A: A.T, nd.ones((2, 3), ctx))
    assert_array_equal(J.asnumpy(), np.einsum("il,jk->ijkl", np.eye(3), np.eye(2)))


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-9), ("float32", 1e-4)])
def test_hessian_of_log_sum_exp(dtype, tolerance, ctx):
    x = nd.array(POINTS, ctx, dtype)
    p = nd.softmax(x).asnumpy()
    H = d2l.hessian(lambda x: x.exp().sum().log(), x)
    assert H.context == ctx
    assert_allclose(H.asnumpy(), np.diag(p) - np.outer(p, p), atol=tolerance)
    with pytest.raises(d2l.InputError, match="one number"):
        d2l.hessian(nd.exp, x)


class SquareWithError(autograd.Function):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        self.x = x
        return x * x

    def backward(self, head):
        return self.factor * 2 * self.x * head


@pytest.mark.parametrize("dtype, wrong", [("float64", 1.001), ("float32", 1.05)])
def test_the_check_tells_right_from_slightly_wrong(dtype, wrong, ctx):
    x = nd.array(POINTS, ctx, dtype)
    assert d2l.check_gradient(lambda x: SquareWithError(1)(x), x)
    for factor in wrong, 0, float("nan"):
        result = d2l.check_gradient(lambda x, factor=factor: SquareWithError(factor)(x), x)
        assert not result and "FAILED" in repr(result)


def test_the_check_names_the_input_and_sees_through_a_constant_sum():
    x = doubles(POINTS)
    result = d2l.check_gradient(lambda a, b: a * b.detach(), x, x)
    assert (result.where, result.analytic) == ("input 1[2]", 0) and not result
    assert not d2l.check_gradient(lambda x: nd.softmax(x).detach(), x)
    assert d2l.check_gradient(lambda x: nd.softmax(x).sum(), x.astype("float32"))


@pytest.mark.parametrize("hybridize", [False, True])
def test_checking_a_model_leaves_it_as_it_was(hybridize, ctx):
    net = nn.HybridSequential()
    net.add(nn.Dense(4, "tanh"), nn.Dropout(0.5), nn.Dense(2))
    net.initialize(mx.init.Normal(0.5), ctx)
    net.hybridize(hybridize)
    X = nd.random.normal(shape=(3, 5), ctx=ctx)
    with autograd.record():
        Y = net(X)
    Y.backward()

    def snapshot():
        return [a.asnumpy() for p in net.collect_params().values() for a in (p.data(), p.grad())]

    before = snapshot()
    assert d2l.check_gradient(net, X, params=net)
    for old, new in zip(before, snapshot()):
        assert_array_equal(old, new)


@pytest.mark.parametrize(
    "f, inputs, message",
    [
        (nd.sin, [[1.0]], "must be an NDArray"),
        (nd.sin, [nd.array([1], dtype="int32")], "float32 or float64"),
        (nd.log, [nd.zeros(1)], "NaN or infinity"),
        (nd.sin, [nd.array([1e9])], "lost in rounding"),
        (lambda x: x + nd.random.normal(shape=2), [nd.ones(2)], "different result"),
        (lambda: nd.ones(1), [], "nothing to check"),
    ],
)
def test_the_check_refuses(f, inputs, message):
    with pytest.raises(d2l.InputError, match=message):
        d2l.check_gradient(f, *inputs)
