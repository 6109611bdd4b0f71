import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import autograd, nd

import d2lib
from d2lib import InputError
from d2lib.runtime.graphs.compiling import compiled

V = 9


def close(actual, expected, atol=1e-4):
    np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), atol=atol, rtol=1e-3)


def small(kind, ctx=None):
    model = d2lib.GPT(V, 8, 2, 2, context=4) if kind == "gpt" else d2lib.MinGRUModel(V, 8, 2)
    model.initialize(mx.init.Normal(0.4), ctx)
    return model


def ids(batch, steps, ctx=None):
    return nd.array(np.random.randint(0, V, (batch, steps)), ctx)


both = pytest.mark.parametrize("kind", ["gpt", "mingru"])


def test_rotary_equals_complex_multiplication(ctx):
    X, positions = np.random.normal(size=(2, 3, 4, 6)), np.array([0, 1, 5, 10**7])
    turns = np.exp(1j * positions[:, None] * 10000 ** (-np.arange(3) / 3))
    expected = (X[..., :3] + 1j * X[..., 3:]) * turns
    actual = d2lib.Rotary(nd, nd.array(positions, ctx, "float64"), 6)(nd.array(X, ctx))
    close(actual, nd.array(np.concatenate([expected.real, expected.imag], axis=3)))
    assert actual.context == ctx


@both
def test_pieces_equal_the_whole_past_the_context(kind, ctx):
    model, X = small(kind, ctx), ids(2, 13, ctx)
    whole, _ = model(X, None if kind == "gpt" else model.begin_state(2, ctx))
    state, pieces = model.begin_state(2, ctx), []
    for start, end in (0, 1), (1, 2), (2, 8), (8, 9), (9, 13):
        logits, state = model(X[:, start:end], state)
        pieces.append(logits)
    close(nd.concat(*pieces, dim=0), whole)
    assert [s.shape for s in state] == [s.shape for s in model.begin_state(2)]
    assert {array.context for array in (whole, *state)} == {ctx}


def test_a_gpt_writes_the_same_a_billion_tokens_in():
    model, X = small("gpt"), ids(1, 12)
    late = model.begin_state(1)
    late[0][:] = 1e9
    # Two layers that each look 3 steps back: from step 6 on, the empty cache is out of reach.
    close(model(X, late)[0][6:], model(X, None)[0][6:])


@both
def test_the_compiled_graph_equals_the_plain_code_with_gradients(kind):
    model, X = small(kind), ids(2, 5)
    state = model.begin_state(2) if kind == "mingru" else []

    def results(forward):
        with autograd.record():
            logits = forward()[0]
            loss = d2lib.token_losses(logits, X)
        loss.backward()
        return [logits, *(p.grad().copy() for p in model.collect_params().values())]

    plain = results(lambda: model(X, state))
    for _ in range(2):  # the second call reuses the graph's memory
        for actual, expected in zip(results(lambda: compiled(model)(X, state)), plain):
            close(actual, expected)


@both
def test_it_passes_the_audits(kind):
    report = d2lib.audit(small(kind))
    assert report, report


@given(st.integers(1, 20))
def test_the_parallel_scan_equals_the_sequential_one(steps):
    a, b = nd.random.uniform(-1, 1, (steps, 2, 3)), nd.random.normal(shape=(steps, 2, 3))
    h, weights = nd.random.normal(shape=(2, 3)), nd.random.normal(shape=b.shape)
    a[steps // 2, 0] = 0  # a closed gate, which a scan through logarithms cannot take

    def results(scan):
        for array in a, b, h:
            array.attach_grad()
        with autograd.record():
            H = scan(a, b, h)
        H.backward(weights)
        return H, a.grad, b.grad, h.grad

    for actual, expected in zip(results(d2lib.parallel_scan), results(d2lib.sequential_scan)):
        close(actual, expected)


def test_mingru_follows_its_equation():
    layer, X, h = d2lib.MinGRU(3), nd.random.normal(shape=(5, 2, 3)), nd.ones((2, 3))
    layer.initialize(mx.init.Normal(1))
    for x, actual in zip(X, layer(X, h)):
        z = nd.sigmoid(nd.dot(x, layer.gate.weight.data().T))
        h = (1 - z) * h + z * nd.dot(x, layer.candidate.weight.data().T)
        close(actual, h)


def test_bad_shapes_are_named():
    with pytest.raises(InputError, match="multiple of 8"):
        d2lib.GPT(V, 20)
    with pytest.raises(InputError, match="steps, batch, width"):
        d2lib.parallel_scan(nd.ones((3, 2, 1)), nd.ones((3, 2, 1)), nd.ones((3, 1)))


@pytest.mark.parametrize("kind", ["gpt", "mingru", "one-hot", "embedded"])
@pytest.mark.parametrize("bad", [99, -1, 0.5])
def test_an_id_outside_the_vocabulary_is_refused(kind, bad):
    if kind in ("gpt", "mingru"):
        model = small(kind)
    else:
        size = 3 if kind == "embedded" else None
        model = d2lib.RNNModel(d2lib.rnn_layer("gru", 4), V, embed_size=size)
        model.initialize()
    with pytest.raises(InputError, match="X .* ids?"):
        model(nd.array([[1, bad]]), model.begin_state(1))
