"""A call leaves the process as it found it, and runs the very functions that it is given."""

import random
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon, nd

import d2lib
from d2lib.optimizers.adam import AdamState

TEXT = "".join(np.random.default_rng(0).choice(list("abcde "), 400))
SMALL = {"epochs": 1, "num_hiddens": 8, "report": len}
PAIRS = [(f"see {a} {b}", f"vois {b} {a}") for a in "abcd" for b in "efg"]


def train_network(**options):
    net, X = gluon.nn.Dense(2, in_units=2), np.eye(2).repeat(4, axis=0)
    net.initialize()
    trainer, loss = gluon.Trainer(net.collect_params(), "sgd"), gluon.loss.SoftmaxCELoss()
    batches = d2lib.Minibatches(X, X[:, 0], 4, shuffle=True)
    d2lib.train(batches, None, net, loss, trainer, None, 1, verbose=False, **options)


def fit():
    [w] = params = [nd.ones(1)]
    w.attach_grad()
    updater = d2lib.FusedAdamW(params, 0.1)
    d2lib.fit(lambda x: (w * x, 1), lambda: [1], updater, 1, seed=0)


def interrupted():
    def stop(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        d2lib.train_language_model(text=TEXT, **SMALL | {"report": stop})


CALLS = {
    "language model": lambda: d2lib.train_language_model(text=TEXT, **SMALL),
    "translator": lambda: d2lib.train_translator(pairs=PAIRS, **SMALL),
    "classifier": lambda: d2lib.train_classifier(
        examples=[(a, "ab"[i % 2]) for i, (a, _) in enumerate(PAIRS)], **SMALL
    ),
    "scoreboard": lambda: d2lib.scoreboard(
        text=TEXT, seconds=0.01, models=["gru"], seeds=1, measurements=1
    ),
    "train": lambda: train_network(reinit=True),
    "fit": fit,
    "audit": lambda: d2lib.audit(d2lib.RNNModel(d2lib.rnn_layer("rnn", 4), 5), max_steps=2),
    "interrupted": interrupted,
}


@pytest.mark.parametrize("name", CALLS)
def test_the_callers_random_numbers_go_on(name):
    def draws(call):
        d2lib.set_seed(3)
        found = []
        for _ in range(2):
            call()
            found.append((random.random(), np.random.random(), nd.random.uniform().asscalar()))
        return found

    (first, second), untouched = draws(CALLS[name]), draws(lambda: None)
    assert [first[:2], second[:2]] == [numbers[:2] for numbers in untouched]
    assert first[2] != second[2] and draws(CALLS[name]) == [first, second]


def test_an_own_model_imports_its_neighbours_and_leaves_the_path_alone():
    Path("mine").mkdir()
    Path("mine/at_the_top.py").write_text("KIND = 'gru'")
    Path("mine/in_the_function.py").write_text("WIDTH = 4")
    Path("mine/model.py").write_text(
        "import d2lib, at_the_top\n"
        "def build(size):\n"
        "    from in_the_function import WIDTH\n"
        "    return d2lib.RNNModel(d2lib.rnn_layer(at_the_top.KIND, WIDTH), size)"
    )
    before = list(sys.path)
    d2lib.train_language_model(text=TEXT, model="mine/model.py:build", epochs=1, report=len)
    assert sys.path == before


def test_a_learners_cell_sees_mxnets_own_operators():
    operators, seen = (nd.dot, nd.tanh, nd.sigmoid), set()

    def rnn(inputs, state, params):
        seen.add((nd.dot, nd.tanh, nd.sigmoid))
        return [nd.dot(X, params[0]) for X in inputs], state

    W = nd.ones((4, 4))
    W.attach_grad()
    network, data = (rnn, lambda: [W], lambda *_: (), 1), ([1, 2, 3] * 9, d2lib.Vocab("abc"))
    d2lib.train_and_predict_rnn(*network, *data, mx.cpu(), False, 1, 4, 1, 1, 2, "a")
    assert seen == {operators}


def test_train_ch7_runs_the_adam_and_the_loss_that_are_written(monkeypatch):
    calls = []
    for owner, name in (AdamState, "direction"), (d2lib.optim, "linreg"):
        right = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=right: calls.append(f.__name__) or f(*a))
    X = np.random.normal(size=(30, 2))
    d2lib.train_ch7(d2lib.adam, d2lib.init_adam_states, {"lr": 0.1}, X, X[:, 0], 10, 1, plot=False)
    assert calls.count("direction") == 3 * 2 and calls.count("linreg") > 3


@pytest.mark.parametrize("shared_mask", [False, True])
def test_dropout_has_a_mask_for_each_element_unless_a_shared_one_is_named(shared_mask):
    options = {"shared_mask": True} if shared_mask else {}
    stack = d2lib.make_model(
        5, 5, N=1, d_model=8, d_ff=8, h=2, dropout=0.5, **options
    ).encoder.stack
    gpt = d2lib.GPT(5, 8, 1, 2, dropout=0.5, **options)
    for dropout in stack.positions.dropout, stack.blocks[0].dropout, gpt.blocks[0].dropout:
        with mx.autograd.train_mode():
            kept = dropout(nd.ones((1, 20, 8))).asnumpy()[0]
        assert (kept == kept[0]).all() == shared_mask and 0 in kept
