"""Each shortcut gives what the plain code does."""

import os
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

import d2lib
from d2lib.models.layers import LayerNorm
from d2lib.optim import regression_loss
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.graphs.compiling import eager
from d2lib.runtime.quick_operators import quick_operators
from d2lib.runtime.replaying import replayed


def with_gradients(*shapes):
    arrays = [nd.random.normal(0, 0.5, shape) for shape in shapes]
    for array in arrays:
        array.attach_grad()
    return arrays


def assert_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layer_norm_in_a_training_graph_is_gluons(dtype):
    X, gamma, beta, head = (nd.random.normal(3, 2, s, dtype) for s in [(2, 5, 7), 7, 7, (2, 5, 7)])
    X[0, 0], found = 4, []  # a row with no variance
    X.attach_grad()
    for norm in LayerNorm(7, 0.01), gluon.nn.LayerNorm(in_channels=7, epsilon=0.01):
        norm.cast(dtype), norm.initialize(), norm.hybridize()
        norm.gamma.set_data(gamma), norm.beta.set_data(beta)
        with autograd.record():
            Y = norm(X)
        Y.backward(head)
        found.append([Y, X.grad.copy(), norm.gamma.grad(), norm.beta.grad()])
    assert_close(*found)


def test_an_own_cell_trains_to_the_same_weights_and_leaves_nd_as_it_was():
    def rnn(inputs, state, params):
        (H,), (W_x, W_h, W_out), outputs = state, params, []
        for X in inputs:
            H = nd.tanh(nd.dot(X, W_x)) * nd.sigmoid(nd.dot(H, W_h) + nd.dot(H, W_h.T))
            outputs.append(nd.dot(H, W_out) + nd.dot(H, W_x, transpose_b=True))
        return outputs, (H,)

    def train():
        d2lib.set_seed(0)
        params = with_gradients((4, 6), (6, 6), (6, 4))
        network = rnn, lambda: params, lambda rows, width, ctx: (nd.ones((rows, width)),), 6
        data = [1, 2, 3, 2] * 10, d2lib.Vocab("abc"), mx.cpu(), False
        return d2lib.train_and_predict_rnn(*network, *data, 3, 4, 1, 1, 2, []).params

    before, quick = dict(vars(nd)), train()
    assert vars(nd) == before
    with eager():
        assert_close(quick, train())


def test_a_quick_product_fails_as_a_plain_one_does_and_keeps_no_old_weights():
    W = nd.ones((3, 2))
    with autograd.record(), quick_operators([W]):
        kept = nd.dot
        assert kept(nd.ones((1, 3)), W).sum() == 6
        with pytest.raises(mx.MXNetError, match="dot shape error"):
            nd.dot(nd.ones((1, 4)), W)
    W[:] = 2
    with autograd.record():
        assert kept(nd.ones((1, 3)), W).sum() == 12


def test_a_paused_product_does_not_cut_a_later_one_from_its_gradient():
    X, [W] = nd.ones((1, 3)), with_gradients((3, 2))
    X.attach_grad()
    with autograd.record(), quick_operators([W]):
        with autograd.pause():
            nd.dot(X, W)
        Y = nd.dot(X, W)
    Y.backward()
    assert W.grad.asnumpy().tolist() == [[1, 1]] * 3


def test_a_replayed_loss_has_autograds_gradient_even_after_attach_grad():
    params = with_gradients((3, 1), 1)
    replay = replayed(regression_loss, params)
    for rows in 4, 4, 1, 4:
        X, y = nd.random.normal(shape=(rows, 3)), nd.random.normal(shape=rows)
        found = []
        for function in replay, lambda X, y: regression_loss(X, y, *params):
            for param in params:
                param.attach_grad()
            with autograd.record():
                losses = function(X, y)
                mean = losses / rows
            mean.backward()
            found.append([losses, *(param.grad.copy() for param in params)])
        assert_close(*found)
        params[0] += 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_from_numpy_copies_any_layout(dtype, ctx):
    values = np.arange(12).reshape(3, 4)
    for view in values, values.T, values[::2, ::-1], np.broadcast_to(values[0], (2, 4)), values > 4:
        array, expected = from_numpy(view, ctx, dtype), view.tolist()
        assert (array.asnumpy().tolist(), array.dtype, array.context) == (
            expected,
            np.dtype(dtype),
            ctx,
        )


@pytest.mark.parametrize("width", [1, 9000, 40_000])
def test_minibatches_deal_every_example_once_however_many_are_taken_at_a_time(width):
    y = nd.arange(23)
    batches = list(d2lib.Minibatches(y.reshape(-1, 1).tile((1, width)), y, 5, shuffle=True))
    assert [len(y) for _, y in batches] == [5, 5, 5, 5, 3]
    assert all((X[:, -1] == y).min() for X, y in batches)
    assert sorted(np.concatenate([y.asnumpy() for _, y in batches])) == list(range(23))


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the spinning changed")
def test_an_idle_team_exists_only_while_others_crowd_the_cores():
    program = """
import os, threading, time, d2lib, mxnet, psutil
from d2lib.runtime import sharing
def reaches(count):
    for _ in range(1000):
        if psutil.Process().num_threads() == alone + count: return True
        time.sleep(0.01)
alone, cpus = psutil.Process().num_threads(), len(os.sched_getaffinity(0))
idle, busy = (lambda _: -1000 * time.monotonic()), (lambda _: 1000 * time.monotonic())
sharing._seconds_of_others = busy
with sharing.sharing_cores():
    assert reaches(1 + cpus)  # the watcher, and its team
    sharing._seconds_of_others = idle
    assert reaches(1)
    sharing._seconds_of_others = busy
    assert reaches(1 + cpus)
assert reaches(0)
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GOMP", "OMP"))}
    subprocess.run(
        [sys.executable, "-c", program], env=environment | {"OMP_NUM_THREADS": "2"}, check=True
    )


def test_a_forecaster_follows_its_training_and_is_its_lstm(ctx):
    model, series = d2lib.DeepAR(4, lags=(1, 3), context=4), np.sin(np.arange(60))
    values, size = nd.random.normal(shape=(2, 7), ctx=ctx), nd.array([[1], [2]], ctx)
    inputs = nd.stack(values[:, 2:], values[:, :-2], size.tile((1, 5)), axis=2)
    for _ in range(2):
        d2lib.train_forecaster(model, series, 1, horizon=2, ctx=ctx)
        change = model.head(model.lstm(inputs))[:, :, 0]
        assert_close([model(values, size)[0].mean], [values[:, 2:] + change])
