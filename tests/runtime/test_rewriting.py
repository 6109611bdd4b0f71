"""A rewritten graph gives the numbers of the function that it was traced from."""

import itertools
import json

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

from d2lib.models.positions import rotate
from d2lib.runtime.engine.operators import operators
from d2lib.runtime.graphs.graph import Graph
from d2lib.runtime.graphs.rewriting import rewritten


def operators_of(symbol):
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"]]


@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 1, 3), (1, 1, 3), (3, 3, 3)], ids=str)
def test_a_transpose_is_dropped_only_if_it_moves_nothing(shape):
    def function(X):
        orders = [(), *itertools.permutations(range(3))]
        return [2 * X.transpose(order).expand_dims(0).reshape((0, -1)) for order in orders]

    X = nd.random.normal(shape=shape)
    for ours, theirs in zip(Graph(function, [X], {}, rewrite=True)([X], {}), function(X)):
        np.testing.assert_array_equal(ours.asnumpy(), theirs.asnumpy())


def test_reshapes_that_cancel_leave_no_operator():
    X = mx.sym.var("X", shape=(2, 6), dtype="float32")
    graph = rewritten(X.reshape((2, 1, 2, 3)).transpose((1, 0, 2, 3)).reshape((2, 6)).exp())
    assert operators_of(graph) == ["null", "exp"]


def test_what_is_computed_twice_is_computed_once_unless_it_is_random():
    X = mx.sym.var("X", shape=(2, 6), dtype="float32")
    draws = [mx.sym.random.normal_like(X) for _ in range(2)]
    found = operators_of(rewritten(X.exp() * X.exp() * draws[0] * draws[1]))
    assert (found.count("exp"), found.count("_random_normal_like")) == (1, 2)


@pytest.mark.parametrize("width", [2, 600])
def test_each_replaced_operator_gives_the_same_numbers(width):
    def function(X, Y):
        F, rows = operators(X), X.reshape((2, -1))
        turned = rotate(X.reshape((1, 1, 2, -1)), *[Y.reshape((1, 1, 1, -1))] * 2, width)
        return [
            *(turned, F.concat(X, X * 2, dim=2), F.concat(X * 2, X, dim=1), rows.softmax()),
            *(F.tanh(X) + F.Activation(X, "sigmoid"), F.ones_like(X) - X, *rows.split(2)),
            *(F.broadcast_mul(rows.slice_axis(0, 0, 1), Y), X.astype("float64"), X.reshape(-1)),
        ]

    arrays = nd.random.normal(shape=(2, 1, width)), nd.random.normal(shape=width)
    graph = Graph(function, arrays, {}, rewrite=True)
    for ours, theirs in zip(graph(arrays, {}), function(*arrays), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.asnumpy(), theirs.asnumpy(), atol=1e-5)
