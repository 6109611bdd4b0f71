import pytest
from mxnet import gluon, nd
from mxnet.gluon import nn

import d2lib


def sequence(*layers, ctx=None):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(ctx=ctx)
    return net


@pytest.mark.parametrize(
    "layer, shape, parameters, multiply_adds",
    [
        (lambda: nn.Dense(5), (2, 3), 20, 2 * 15),
        (lambda: nn.Dense(5, flatten=False), (2, 7, 3), 20, 14 * 15),
        (lambda: nn.Conv2D(4, 3, groups=2), (1, 2, 8, 8), 40, 4 * 6 * 6 * 9),
        (lambda: nn.Conv2DTranspose(4, 3), (1, 2, 8, 8), 76, 2 * 8 * 8 * 4 * 9),
        (lambda: gluon.rnn.LSTM(5), (7, 2, 3), 4 * 5 * 10, 14 * 4 * 5 * 8),
        (lambda: gluon.rnn.GRU(5, 2, bidirectional=True), (7, 1, 3), 810, 7 * 30 * (8 + 15)),
        (
            lambda: nn.HybridLambda(lambda F, X: F.batch_dot(X, X, transpose_b=True)),
            (2, 7, 3),
            0,
            294,
        ),
        (lambda: nn.HybridLambda(lambda F, X: F.dot(X, X, transpose_a=True)), (7, 3), 0, 63),
    ],
)
def test_counts_by_hand(layer, shape, parameters, multiply_adds, ctx):
    summary = d2lib.summarize(sequence(layer(), ctx=ctx), nd.ones(shape))
    assert (summary.parameters, summary.multiply_adds) == (parameters, multiply_adds)


def test_shared_weights_count_once_and_work_each_time():
    first = nn.Dense(4, in_units=4)
    net = sequence(first, nn.Dense(4, params=first.params), first, nn.BatchNorm())
    summary = d2lib.summarize(net, nd.ones((1, 4)))
    assert (summary.parameters, summary.trainable, summary.multiply_adds) == (36, 28, 48)
    assert sum(layer.parameters for layer in summary.layers) == 36
    assert "(shared) 0" in repr(summary)


def test_sees_inside_a_hybridized_model_and_leaves_it_so():
    model = d2lib.RNNModel(gluon.rnn.GRU(5), 7)
    model.initialize()
    model.hybridize()
    operator = nd.FullyConnected
    summary = d2lib.summarize(model, nd.ones((1, 3)), model.begin_state(1))
    assert summary.multiply_adds == 3 * (15 * 12 + 35)
    assert model._active and not model._forward_hooks and nd.FullyConnected is operator


def test_mistakes_are_named():
    with pytest.raises(d2lib.InputError, match="initialize"):
        d2lib.summarize(nn.Dense(2), nd.ones((1, 2)))
    with pytest.raises(d2lib.InputError, match="its input"):
        d2lib.summarize(sequence(nn.Dense(2)), (1, 2))


@pytest.mark.parametrize(
    "make, per_token",
    [
        (lambda: d2lib.GPT(7, 8, 2, 2), 2 * (12 * 8 * 8 + 2 * 3 * 8) + 8 * 7),
        (lambda: d2lib.MinGRUModel(7, 8, 2), 2 * 10 * 8 * 8 + 8 * 7),
    ],
)
def test_sees_inside_a_model_that_compiles_itself(make, per_token):
    model, X = make(), nd.ones((1, 3))
    model.initialize()
    state = None if isinstance(model, d2lib.GPT) else model.begin_state(1)
    model(X, state)
    assert d2lib.summarize(model, X, state).multiply_adds == 3 * per_token
