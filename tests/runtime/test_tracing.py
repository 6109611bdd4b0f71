"""`trace` gives the function's own results and gradients, or refuses it."""

import os
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from mxnet import autograd, nd

import d2lib

GLOBAL, SCALE = nd.ones((3, 4)), 1.0


def gated(inputs, state, params):
    W_x, W_h, b, W_out, unused = params
    (H,), outputs = state, []
    for X in inputs:
        Z = nd.dot(X, W_x) + nd.dot(H, W_h) + b
        gate = nd.sigmoid(Z[:, :4])
        H = gate * H + (1 - gate) * nd.tanh(Z[:, 4:].reshape(3, 2, 2).flatten())
        outputs.append(nd.dot(H, W_out, transpose_b=True) + nd.dot(H, W_out.T))
    return outputs, (H,)


def arrays(ctx=None, steps=3):
    shapes = (5, 8), (4, 8), (8,), (5, 4), (2,)
    params = [nd.random.normal(0, 0.5, shape, ctx=ctx) for shape in shapes]
    for param in params:
        param.attach_grad()
    inputs = [nd.random.normal(shape=(3, 5), ctx=ctx) for _ in range(steps)]
    return inputs, (nd.random.normal(shape=(3, 4), ctx=ctx),), params


def test_results_and_gradients_are_the_functions_own_on_new_arrays_and_shapes(ctx):
    traced = d2lib.trace(gated)
    for steps in 3, 3, 3, 1, 3:
        arguments, found = arrays(ctx, steps), []
        for rnn in gated, traced:
            with autograd.record():
                outputs, (H,) = rnn(*arguments)
                loss = nd.concat(*outputs).square().sum() + H.sum()
            loss.backward()
            assert H.context == ctx
            found.append([a.asnumpy() for a in (*outputs, H, *(p.grad for p in arguments[2]))])
        for plain, ours in zip(*found):
            np.testing.assert_allclose(ours, plain, rtol=1e-3, atol=1e-4)


def with_state(change):
    return lambda inputs, state, params: gated(inputs, (change(state[0]),), params)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda H: H if H.sum() > 0 else -H, "reads an array's values"),
        (lambda H: H / H.norm().asscalar(), "reads an array's values"),
        (lambda H: H + GLOBAL, "does not come from its arguments"),
        (lambda H: H + nd.random.normal(shape=H.shape), "does not come from its arguments"),
        (lambda H: H.detach(), "does not come from its arguments"),
        (lambda H: H * np.random.rand(), "same operators each time"),
        (lambda H, calls=count(): H * (1 + next(calls)), "same operators each time"),  # noqa: B008
    ],
)
def test_what_a_graph_would_freeze_is_refused_at_once(change, words):
    with pytest.raises(d2lib.InputError, match=words):
        d2lib.trace(with_state(change))(*arrays())
    assert nd.ones(1).asnumpy() == 1 and not autograd.is_recording()


def assert_as_plain(rnn, traced, arguments):
    ours, theirs = (function(*arguments)[0][0].asnumpy() for function in (traced, rnn))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    return ours


@dataclass
class Config:
    scale: float = 1.0
    shared = 1.0

    def get(self):
        return self.scale * SCALE


def helper(default=[1.0]):  # noqa: B006
    return default[0]


CONFIG, TABLE, ARRAY, MODULE = Config(), {"scales": [1.0]}, np.ones(2), ModuleType("settings")
MODULE.scale = 1.0
READERS = {
    "a global": (lambda: SCALE, lambda patch: patch.setitem(globals(), "SCALE", 2.0)),
    "a global, by a method": (CONFIG.get, lambda patch: patch.setitem(globals(), "SCALE", 2.0)),
    "a dict": (lambda: TABLE["scales"][0], lambda patch: patch.setitem(TABLE, "scales", [2.0])),
    "an attribute": (lambda: CONFIG.scale, lambda patch: patch.setattr(CONFIG, "scale", 2.0)),
    "a class": (lambda: CONFIG.shared, lambda patch: patch.setattr(Config, "shared", 2.0)),
    "a module": (lambda: MODULE.scale, lambda patch: patch.setattr(MODULE, "scale", 2.0)),
    "an array": (lambda: float(ARRAY[1]), lambda patch: ARRAY.fill(ARRAY[1] + 1)),
    "a default": (lambda: helper(), lambda patch: patch.setattr(helper, "__defaults__", ([2.0],))),
    "a function": (lambda: helper(), lambda patch: patch.setitem(globals(), "helper", lambda: 2.0)),
}


@pytest.mark.filterwarnings("error")  # each is watched, and none runs untraced
@pytest.mark.parametrize("name", READERS)
def test_the_very_next_call_follows_a_changed_value(name, monkeypatch):
    (read, change), arguments = READERS[name], arrays()
    rnn = with_state(lambda H: H * read())
    traced = d2lib.trace(rnn)
    for _ in range(5):
        before = assert_as_plain(rnn, traced, arguments)
    change(monkeypatch)
    assert not np.allclose(assert_as_plain(rnn, traced, arguments), before)


def test_python_runs_only_while_it_is_recorded(capsys):
    traced, arguments = d2lib.trace(with_state(lambda H: print("ran") or H)), arrays()
    traced(*arguments)
    assert "ran" in capsys.readouterr().out
    traced(*arguments)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("name", ["file", "environment", "counter", "scope"])
def test_what_cannot_be_watched_runs_untraced(name, monkeypatch):
    calls, arguments = [], arrays()
    read = {
        "file": lambda: float(Path("scale").read_text()),
        "environment": lambda: float(os.environ["SCALE"]),
        "counter": lambda: calls.append(0) or 1 + (len(calls) > 9),
        "scope": lambda: 1 + autograd.is_recording(),
    }[name]
    rnn, found = with_state(lambda H: H * read()), []
    traced = d2lib.trace(rnn)
    with pytest.warns(UserWarning, match="untraced"):
        for scale in "12":
            Path("scale").write_text(scale), monkeypatch.setenv("SCALE", scale)
            calls += [0] * 9 * (scale == "2")
            with autograd.record() if scale == "2" else autograd.pause():
                found.append(assert_as_plain(rnn, traced, arguments))
    assert not np.allclose(*found)


@pytest.mark.filterwarnings("error")
def test_a_branch_on_the_mode_is_followed_in_any_order():
    rnn, arguments = with_state(lambda H: H * (2 if autograd.is_training() else 1)), arrays()
    traced, modes = d2lib.trace(rnn), (autograd.record, autograd.pause)
    for scope, is_training in [*product(modes, (True, False))] * 2:
        with scope(is_training):
            assert_as_plain(rnn, traced, arguments)


def test_dropout_draws_anew_in_training_and_is_off_otherwise():
    traced, arguments = d2lib.trace(with_state(lambda H: nd.Dropout(H, 0.5))), arrays()
    with autograd.record():
        draws = [traced(*arguments)[0][0].asnumpy().tobytes() for _ in range(4)]
    assert len(set(draws)) > 2
    with autograd.train_mode():
        assert len({traced(*arguments)[0][0].asnumpy().tobytes() for _ in range(4)}) > 2
    with autograd.record(train_mode=False):
        assert_as_plain(gated, traced, arguments)
    np.testing.assert_allclose(
        traced(*arguments)[0][0].asnumpy(), gated(*arguments)[0][0].asnumpy(), atol=1e-5
    )


def test_a_traced_network_trains_and_writes_as_the_plain_one_does():
    vocab, results = d2lib.Vocab("abcd"), []

    def rnn(inputs, state, params):
        (H,), outputs = state, []
        for X in inputs:
            H = nd.tanh(nd.dot(X, params[0]) + nd.dot(H, params[1]))
            outputs.append(nd.dot(H, params[2]))
        return outputs, (H,)

    def get_params():
        params = [nd.random.normal(0, 0.3, shape) for shape in ((5, 8), (8, 8), (8, 5))]
        for param in params:
            param.attach_grad()
        return params

    def begin(rows, size, ctx):
        return (nd.zeros((rows, size), ctx),)

    for function in rnn, d2lib.trace(rnn):
        d2lib.set_seed(0)
        settings = vocab[list("abcd" * 60)], vocab, None, False, 4, 5, 1, 1, 4, "a"
        results.append(d2lib.train_and_predict_rnn(function, get_params, begin, 8, *settings))
        text = d2lib.predict_rnn("a", 119, function, results[-1].params, begin, 8, vocab, None)
        assert text == "abcd" * 30
    assert results[1].losses == pytest.approx(results[0].losses, rel=1e-3)
