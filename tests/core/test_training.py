import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import gluon, nd

import d2lib
from d2lib import DivergenceError, InputError
from d2lib.updaters import SGDUpdater


def with_gradients(grads, ctx=None):
    params = [nd.ones(np.shape(grad), ctx) for grad in grads]
    for param, grad in zip(params, grads):
        param.attach_grad()
        param.grad[:] = np.array(grad)
    return params


@given(st.integers(0, 99), st.integers(-10, 30), st.floats(0.01, 100))
def test_clipping_equals_the_formula(seed, exponent, theta):
    rng = np.random.default_rng(seed)
    grads = [rng.normal(size=shape) * 10.0**exponent for shape in [(3, 4), (5,), (2, 1, 2)]]
    norm = np.sqrt(sum((grad**2).sum() for grad in grads))
    params = with_gradients(grads)
    assert d2lib.grad_clipping(params, theta, None) == pytest.approx(norm, rel=1e-5)
    for param, grad in zip(params, grads):
        np.testing.assert_allclose(param.grad.asnumpy(), grad * min(1, theta / norm), rtol=1e-4)


def test_clipping_off_and_on_bad_gradients(ctx):
    params = with_gradients([[30.0], [40.0]], ctx)
    assert d2lib.grad_clipping(params, None, ctx) == 50 and params[0].grad.asscalar() == 30
    with pytest.raises(InputError, match="NaN"):
        d2lib.grad_clipping(with_gradients([[np.nan]]), 1, ctx)
    with pytest.raises(InputError, match="attach_grad"):
        d2lib.grad_clipping([nd.ones(1)], 1, ctx)


def test_clipping_a_gluon_model_skips_frozen_parameters(ctx):
    net = gluon.nn.Dense(1, in_units=2)
    net.bias.grad_req = "null"
    net.initialize(ctx=ctx)
    net.weight.grad()[:] = np.array([[3, 4]])
    d2lib.grad_clipping_gluon(net, 1, ctx)
    np.testing.assert_allclose(net.weight.grad().asnumpy(), [[0.6, 0.8]], rtol=1e-6)


def test_sgd_divides_by_the_batch_size(ctx):
    (param,) = with_gradients([[4.0]], ctx)
    d2lib.sgd([param], 0.5, 8)
    assert param.asscalar() == 0.75 and param.context == ctx


def test_fit_clips_the_gradient_of_the_mean():
    (w,) = with_gradients([[0.0]])
    # The sum's gradient is 30 and the mean's is 3: a threshold of 5 must leave it alone.
    d2lib.fit(lambda _: (30 * w, 10), lambda: [0], SGDUpdater([w], 1), 1, clip=5)
    assert w.asscalar() == pytest.approx(1 - 3)
    d2lib.fit(lambda _: (30 * w, 10), lambda: [0], SGDUpdater([w], 1), 1, clip=2)
    assert w.asscalar() == pytest.approx(1 - 3 - 2)


def test_a_bad_gradient_is_never_applied():
    (w,) = with_gradients([[0.0]])
    with pytest.raises(DivergenceError, match="step 2 .*gradient.*lower learning rate"):
        d2lib.fit(lambda _: (nd.sqrt(w), 1), lambda: [0, 0], SGDUpdater([w], 2), 1)
    assert w.asscalar() == 0


def test_a_used_up_generator_is_named():
    (w,), once = with_gradients([[0.0]]), iter([0])
    with pytest.raises(InputError, match="used up"):
        d2lib.fit(lambda _: (2 * w, 1), lambda: once, SGDUpdater([w], 1), 2)


def test_fused_adamw_equals_the_paper(ctx):
    params = with_gradients([np.zeros((2, 3)), np.zeros(4)], ctx)
    updater = d2lib.FusedAdamW(params, lambda step: 0.1 / step, wd=0.2)
    expected = [[np.ones(param.shape), 0, 0] for param in params]
    for step in range(1, 21):
        for param, entry in zip(params, expected):
            w, m, v = entry
            g = np.random.normal(size=w.shape)
            param.grad[:] = 4 * g
            m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g**2
            move = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.99**step)) + 1e-8)
            entry[:] = w - 0.1 / step * (move + 0.2 * w * (w.ndim > 1)), m, v
        updater.step(0.25, step)
    for param, (w, _, _) in zip(params, expected):
        np.testing.assert_allclose(param.asnumpy(), w, atol=1e-5)
