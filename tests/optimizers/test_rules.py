import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

import d2lib
from d2lib import InputError, optim
from d2lib.exercises.chapters import adam as exercises

SETTINGS = {
    "minibatch_sgd": {"lr": 0.05},
    "momentum": {"lr": 0.02, "momentum": 0.9},
    "nesterov": {"lr": 0.02, "momentum": 0.9},
    "adagrad": {"lr": 0.1},
    "rmsprop": {"lr": 0.01, "gamma": 0.9},
    "adadelta": {"rho": 0.9},
    "adam": {"lr": 0.01},
    "adamw": {"lr": 0.01, "wd": 0.1},
    "muon": {"lr": 0.02, "momentum": 0.9},
}
SHAPES = [(5, 3), (2, 4), (3,), (2, 2, 3)]
STEPS = 50


def rule_of(name):
    return getattr(optim, name), getattr(optim, f"init_{name}_states")


def problem(shape):
    """A start, and a noisy gradient that depends on the weights, so that errors feed back."""
    rng = np.random.default_rng(shape)
    start, targets = rng.normal(size=shape), rng.normal(size=(STEPS + 1, *shape))
    return start, lambda w, t: w - targets[t]


def by_singular_values(G):
    U, s, Vt = np.linalg.svd(G, full_matrices=False)
    s = s / np.linalg.norm(s)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return U * s @ Vt


def reference(name, shape, lr=None, momentum=None, gamma=None, rho=None, wd=0):
    """Each paper's own form, in float64."""
    w, gradient = problem(shape)
    a = b = np.zeros(shape)
    previous, seen = w, []
    for t in range(1, STEPS + 1):
        g = gradient(w, t)
        if name == "minibatch_sgd":
            w = w - lr * g
        elif name == "momentum":  # Polyak's two-point form
            w, previous = w - lr * g + momentum * (w - previous), w
        elif name == "nesterov":  # a gradient step, and then an extrapolation
            landed = w - lr * g
            w, previous = landed + momentum * (landed - previous), landed
        elif name == "adagrad":
            seen.append(g)
            w = w - lr * g / np.sqrt(np.square(seen).sum(axis=0) + 1e-7)
        elif name == "rmsprop":
            a = gamma * a + (1 - gamma) * g**2
            w = w - lr * g / np.sqrt(a + 1e-8)
        elif name == "adadelta":
            a = rho * a + (1 - rho) * g**2
            change = -np.sqrt(b + 1e-5) / np.sqrt(a + 1e-5) * g
            b, w = rho * b + (1 - rho) * change**2, w + change
        elif name == "muon" and len(shape) > 1:  # with running means, whose scale drops out
            a = momentum * a + (1 - momentum) * g
            M = ((1 - momentum) * g + momentum * a).reshape(len(g), -1)
            scale = max(1, M.shape[0] / M.shape[1]) ** 0.5
            w = w - lr * scale * by_singular_values(M).reshape(shape)
        else:
            a, b = 0.9 * a + 0.1 * g, 0.999 * b + 0.001 * g**2
            w = (1 - lr * wd) * w - lr * a / (1 - 0.9**t) / (np.sqrt(b / (1 - 0.999**t)) + 1e-8)
    return w


def run(update, ctx=None, shapes=SHAPES):
    starts, gradients = zip(*map(problem, shapes))
    params = [nd.array(start, ctx) for start in starts]
    for param in params:
        param.attach_grad()
    for t in range(1, STEPS + 1):
        for param, gradient in zip(params, gradients):
            param.grad[:] = gradient(param.asnumpy(), t)
        update(params)
    return params


def assert_same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", SETTINGS)
def test_rule_matches_its_paper(name, ctx):
    params = run(d2lib.as_update(*rule_of(name), SETTINGS[name]), ctx)
    assert all(param.context == ctx for param in params)
    assert_same(params, [nd.array(reference(name, shape, **SETTINGS[name])) for shape in SHAPES])


def mxnet_update(name, **options):
    updater = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
    return lambda params: [updater(i, param.grad, param) for i, param in enumerate(params)]


@pytest.mark.parametrize(
    "name, theirs",
    [
        ("minibatch_sgd", "sgd"),
        ("momentum", "sgd"),
        ("nesterov", "nag"),
        ("adagrad", "adagrad"),
        ("rmsprop", "rmsprop"),
        ("adadelta", "adadelta"),
        ("adam", "adam"),
    ],
)
def test_rule_matches_mxnet(name, theirs):
    renamed = {"lr": "learning_rate", "gamma": "gamma1"}
    options = {renamed.get(key, key): value for key, value in SETTINGS[name].items()}
    ours = run(d2lib.as_update(*rule_of(name), SETTINGS[name]))
    assert_same(ours, run(mxnet_update(theirs, **options)))


def test_the_exercise_asks_for_the_librarys_adamw():
    asked = d2lib.as_update(exercises.adamw, exercises.init_moments, SETTINGS["adamw"])
    assert_same(run(asked), run(d2lib.as_update(*rule_of("adamw"), SETTINGS["adamw"])))


def ones(shape=(2, 2)):
    param = nd.ones(shape)
    param.attach_grad()
    return param


@pytest.mark.parametrize("name", SETTINGS)
def test_rule_checks_its_hyperparameters_and_leaves_them_alone(name):
    (rule, init_states), params = rule_of(name), [ones()]
    hyperparams = dict(SETTINGS[name])
    rule(params, init_states(params), hyperparams)
    assert hyperparams == SETTINGS[name]
    assert np.isfinite(params[0].asnumpy()).all()  # from a gradient of zeros
    for key in hyperparams:
        with pytest.raises(InputError, match=f"needs the hyperparameter '{key}'"):
            rule(params, init_states(params), {k: v for k, v in hyperparams.items() if k != key})
        with pytest.raises(InputError, match=f"{key} must be"):
            rule(params, init_states(params), {**hyperparams, key: -1})


@pytest.mark.parametrize("name", list(SETTINGS)[1:])
def test_states_that_do_not_fit_change_nothing(name):
    (rule, init_states), params = rule_of(name), [ones(), ones()]
    params[0].grad[:] = 1
    for states in None, [1, 2], init_states(params[:1]), init_states([ones(), ones((5, 1))]):
        with pytest.raises(InputError, match=f"init_{name}_states"):
            rule(params, states, SETTINGS[name])
    assert (params[0].asnumpy() == 1).all()


@pytest.mark.parametrize("shape", [(6, 20), (20, 6), (3, 9, 4)])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_orthogonalize_flattens_the_singular_values(shape, scale, ctx):
    result = d2lib.orthogonalize(nd.random.normal(0, scale, shape, ctx=ctx))
    values = np.linalg.svd(result.asnumpy(), compute_uv=False)
    assert (result.shape, result.context) == (shape, ctx)
    assert values.min() > 0.68 and values.max() < 1.21


def test_an_update_starts_afresh_on_other_parameters():
    update = d2lib.as_update(optim.adam, optim.init_adam_states, {"lr": d2lib.StepSchedule(0.1, 9)})
    assert_same(run(update), run(update))


SCHEDULE = d2lib.CosineSchedule(0.02, STEPS, warmup=5)
FUSED_ADAMW = {"lr": SCHEDULE, "wd": 0.1, "vector_wd": 0, "beta1": 0.9, "beta2": 0.99}


def fused_update(make):
    return d2lib.as_update(lambda _, fused, now: fused.step(now["step"]), make, {"step": int})


def test_fused_adamw_is_the_taught_rule_with_its_stated_settings(ctx):
    fused = fused_update(lambda params: d2lib.FusedAdamW(params, SCHEDULE, wd=0.1))
    assert_same(run(fused, ctx), run(d2lib.as_update(*rule_of("adamw"), FUSED_ADAMW)))


def test_fused_muon_is_the_taught_rules_with_their_stated_settings(ctx):
    matrices, others = [(5, 3), (2, 4), (5, 3)], [(4, 3), (3,)]
    fused = fused_update(lambda params: d2lib.FusedMuon(params[:3], params[3:], SCHEDULE, 0.1))
    stated = {"lr": SCHEDULE, "wd": 0.1, "momentum": 0.9, "rms": 0.2}
    taught = run(d2lib.as_update(*rule_of("muon"), stated), shapes=matrices)
    taught += run(d2lib.as_update(*rule_of("adamw"), FUSED_ADAMW), shapes=others)
    assert_same(run(fused, ctx, matrices + others), taught)


@pytest.mark.parametrize("shape", [(8, 32), (32, 8)])
def test_muons_rms_is_the_size_of_its_step(shape):
    param = ones(shape)
    param.grad[:] = np.random.normal(size=shape)
    optim.muon([param], optim.init_muon_states([param]), {"lr": 1, "momentum": 0.9, "rms": 0.2})
    assert 0.68 * 0.2 < (param - 1).square().mean().sqrt().asscalar() < 1.21 * 0.2
