"""A rewritten graph gives the numbers of the function that it was traced from."""

import itertools

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd

import d2lib
from d2lib.runtime.graphs.compiling import Compiled
from d2lib.runtime.graphs.quicker_graphs import for_one_token
from d2lib.runtime.graphs.rewriting import nodes_of


@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 1, 3), (1, 1, 3), (3, 3, 3)], ids=str)
def test_a_transpose_is_dropped_only_if_it_moves_nothing(shape):
    def function(F, X):
        orders = [(), *itertools.permutations(range(3))]
        return [2 * X.transpose(order).expand_dims(0).reshape((0, -1)) for order in orders]

    X = nd.random.normal(shape=shape)
    for ours, theirs in zip(Compiled(function, rewrite=for_one_token)(X), function(nd, X)):
        np.testing.assert_array_equal(ours.asnumpy(), theirs.asnumpy())


def test_reshapes_that_cancel_leave_no_operator():
    X = mx.sym.var("X", shape=(2, 6))
    graph = for_one_token(X.reshape((2, 1, 2, 3)).transpose((1, 0, 2, 3)).reshape((2, 6)).exp())
    assert [node["op"] for node in nodes_of(graph)] == ["null", "exp"]


SUMS = {
    "product": lambda X, H, W, b: nd.dot(X, W) + b,
    "two products": lambda X, H, W, b: nd.dot(X, W) + nd.dot(H, W) + b,
    "product, then another": lambda X, H, W, b: nd.dot(X, W) + H + b,
    "twice": lambda X, H, W, b: nd.dot(X, W) + b + b,
    "used again": lambda X, H, W, b: ((P := nd.dot(X, W)) + b) * P,
    "a column": lambda X, H, W, b: nd.dot(X, W) + b.reshape(-1, 1),
    "one row": lambda X, H, W, b: H + nd.dot(X.sum(0, keepdims=True), W) + b,
    "transposed": lambda X, H, W, b: nd.dot(X, W, transpose_b=True) + b,
    "a computed matrix": lambda X, H, W, b: nd.dot(X, W * H) + b * 2,
    "a vector": lambda X, H, W, b: H + (nd.dot(b, W) + b),
    "three axes": lambda X, H, W, b: (nd.dot(nd.stack(X, H), W) + b).sum(0),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_traced_product_and_its_bias_keep_their_values_and_gradients(name):
    def rnn(inputs, state, params):
        H = nd.tanh(SUMS[name](inputs[0], state[0], *params))
        return [H], (H,)

    X, H, W, b = arrays = [nd.random.normal(0, 0.5, shape) for shape in [(4, 4)] * 3 + [4]]
    found = []
    for function in rnn, d2lib.trace(rnn):
        for array in arrays:
            array.attach_grad()
        with autograd.record():
            [Y], _ = function([X], (H,), [W, b])
        Y.backward(nd.arange(16).reshape(4, 4))
        found.append([array.asnumpy() for array in (Y, *(array.grad for array in arrays))])
    for plain, traced in zip(*found):
        np.testing.assert_allclose(traced, plain, rtol=1e-4, atol=1e-4)
