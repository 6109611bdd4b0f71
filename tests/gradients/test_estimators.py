import numpy as np
import pytest
from mxnet import nd
from numpy.testing import assert_allclose

import d2lib as d2l

MEAN, STD = np.array([1.0, -0.5]), np.array([0.5, 1.5])
ESTIMATORS = {
    "pathwise": d2l.pathwise_gradient,
    "leave-one-out": d2l.score_function_gradient,
    "no baseline": lambda *arguments: d2l.score_function_gradient(*arguments, baseline=False),
}


def normal(ctx=None):
    return d2l.NormalDistribution(nd.array(MEAN, ctx), nd.array(STD, ctx))


def cost(z):  # its expectation is 10 + sum(mean^2 + std^2)
    return 10 + nd.square(z).sum(axis=1)


def assert_within_error(estimate, exact, largest_error):
    error = estimate.standard_error.asnumpy()
    assert estimate.gradient.shape == np.shape(exact) and error.max() < largest_error
    assert (np.abs(estimate.gradient.asnumpy() - exact) < 4 * error).all()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimates_agree_with_the_exact_gradient_within_their_error(name, ctx):
    estimate = ESTIMATORS[name](cost, normal(ctx), 50_000)
    assert estimate.gradient.context == estimate.standard_error.context == ctx
    assert_within_error(estimate, [2 * MEAN, 2 * STD], 0.2)


def test_the_reported_error_is_the_real_spread_and_ranks_the_estimators():
    spreads = []
    for estimator in ESTIMATORS.values():
        runs = [estimator(cost, normal(), 400) for _ in range(100)]
        spreads.append(np.std([run.gradient.asnumpy() for run in runs], axis=0))
        reported = np.mean([run.standard_error.asnumpy() for run in runs], axis=0)
        assert_allclose(reported, spreads[-1], rtol=0.3)
    assert (spreads[0] < spreads[1]).all() and (spreads[1] < spreads[2]).all()


def test_leave_one_out_is_unbiased_with_two_samples():
    runs = [d2l.score_function_gradient(lambda z: z[:, 0] + 5, normal(), 2) for _ in range(500)]
    slopes = [run.gradient[0, 0].asscalar() for run in runs]
    assert np.mean(slopes) == pytest.approx(1, abs=0.22)  # the plain mean as baseline gives 0.5


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_choices_have_a_score_function_gradient(shape, ctx):
    logits, rewards = nd.random.normal(shape=shape, ctx=ctx), nd.array([1, 5, 2], ctx)
    exact = d2l.input_gradient(lambda logits: nd.softmax(logits) * rewards, logits)
    choice = d2l.CategoricalDistribution(logits)
    estimate = d2l.score_function_gradient(
        lambda z: rewards.take(z).flatten().sum(1), choice, 20_000
    )
    assert estimate.gradient.context == ctx
    assert_within_error(estimate, exact.asnumpy(), 0.02)
    with pytest.raises(d2l.InputError, match="score_function_gradient"):
        d2l.pathwise_gradient(cost, choice, 10)


def test_only_the_score_function_sees_a_jump():
    standard = d2l.NormalDistribution(nd.zeros(1), nd.ones(1))
    estimate = d2l.score_function_gradient(lambda z: z > 0, standard, 20_000)
    assert_within_error(estimate, [[1 / np.sqrt(2 * np.pi)], [0]], 0.01)
    assert not d2l.pathwise_gradient(lambda z: z > 0, standard, 100).gradient.asnumpy().any()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_refusals(name):
    for f, count, message in (cost, 1, "num_samples"), (nd.sum, 9, "each of 9"):
        with pytest.raises(d2l.InputError, match=message):
            ESTIMATORS[name](f, normal(), count)
    with pytest.raises(d2l.InputError, match="NaN"):
        ESTIMATORS[name](lambda z: nd.log(-cost(z)), normal(), 9)
    with pytest.raises(d2l.InputError, match="above 0"):
        d2l.NormalDistribution(nd.zeros(1), nd.zeros(1))
