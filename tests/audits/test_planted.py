"""The audit against small models that are right, but for the one fault that they are given."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

import d2lib
from d2lib import InputError, audit

V, H = 7, 8


def dense(units=H, **options):
    return nn.Dense(units, flatten=False, **options)


class Attention(nn.Block):
    """Two heads."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.query, self.key, self.value = fault, dense(), dense(), dense()

    def forward(self, X, memory, mask):
        def heads(Z):
            return Z.reshape(0, 0, 2, -1).swapaxes(1, 2).reshape(-3, 0, 0)

        scores = nd.batch_dot(heads(self.query(X)), heads(self.key(memory)), transpose_b=True)
        mask = mask.tile((2, 1, 1)) if self.fault == "tiled mask" else mask.repeat(2, axis=0)
        if self.fault == "mask after softmax":
            weights = nd.softmax(scores) * mask
        else:
            weights = nd.softmax(scores - 1e9 * (1 - mask))
        mixed = nd.batch_dot(weights, heads(self.value(memory)))
        return mixed.reshape(-4, -1, 2, 0, 0).swapaxes(1, 2).reshape(0, 0, -1)


class Masked(nn.Block):
    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.embed, self.out = fault, nn.Embedding(V, H), dense(V)
        self.own, self.cross = Attention(fault), Attention(fault)
        if fault == "unused layer":
            self.spare = dense()
        if fault == "layers in a list":
            self.extra = [dense()]
            self.extra[0].initialize()

    def forward(self, src, trg, src_mask, trg_mask):
        fault = self.fault
        if fault == f"no causal mask {'in' if autograd.is_training() else 'outside'} training":
            trg_mask = nd.ones_like(trg_mask)
        if fault == "no source mask":
            src_mask = nd.ones_like(src_mask)
        Y = self.embed(trg)
        Y = Y + self.own(Y, Y, trg_mask)
        context = self.cross(Y, self.embed(src), src_mask)
        Y = Y + (context.detach() if fault == "detached" else context)
        Y = nd.Dropout(Y, 0.2, mode="always" if fault == "dropout stays on" else "training")
        Y = self.extra[0](Y) if fault == "layers in a list" else Y
        Y = nd.sqrt(Y * Y * 0) + Y if fault == "root of zero" else Y
        Y = nd.log(Y - 9) if fault == "not finite" else Y
        Y = Y[0].expand_dims(0) + Y[1:].sum() if fault == "crash" and len(Y) > 1 else Y
        return nd.softmax(self.out(Y)) if fault == "softmax twice" else self.out(Y)


class Encoder(nn.Block):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.embed = fault, nn.Embedding(V, H)
        self.rnn = gluon.rnn.GRU(H // 2, bidirectional=True) if fault == "backward layer" else None
        if self.rnn is None:
            self.rnn = gluon.rnn.GRU(H)

    def forward(self, X, lengths):
        outputs = self.rnn(self.embed(X.T))
        last = nd.SequenceLast(outputs, lengths, use_sequence_length=True)
        return outputs.swapaxes(0, 1), outputs[-1] if self.fault == "state after padding" else last


class Decoder(nn.Block):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.embed, self.rnn = fault, nn.Embedding(V, H), gluon.rnn.GRU(H)
        self.query, self.key, self.score = (dense(n, use_bias=False) for n in (H, H, 1))
        self.out = dense(V)

    def init_state(self, encoded, lengths):
        return encoded[0], lengths, encoded[1].expand_dims(0), 0

    def forward(self, Y, state):
        memory, lengths, hidden, position = state
        steps = Y.shape[1]
        first = 0 if self.fault == "position 0" else position
        signal = nd.sin(nd.arange(first, first + steps, ctx=Y.context)).reshape(-1, 1, 1)
        outputs, (new,) = self.rnn(self.embed(Y.T) + signal, [hidden])
        outputs = outputs.swapaxes(0, 1)
        q, k = self.query(outputs).expand_dims(2), self.key(memory).expand_dims(1)
        features = q.tanh() + k.tanh() if self.fault == "tanh before the sum" else (q + k).tanh()
        hidden_keys = nd.arange(memory.shape[1], ctx=Y.context) >= lengths.reshape(-1, 1, 1)
        weights = nd.softmax(self.score(features).squeeze(axis=3) - 1e9 * hidden_keys)
        scores = self.out(outputs + nd.batch_dot(weights, memory))
        new = hidden if self.fault == "stale state" else new
        return scores, (memory, lengths, new, position + steps)


class Translator(nn.Block):
    def __init__(self, fault=None):
        super().__init__()
        self.encoder, self.decoder = Encoder(fault), Decoder(fault)

    def forward(self, X, Y, X_len, Y_len):
        return self.decoder(Y, self.decoder.init_state(self.encoder(X, X_len), X_len))


class Language(nn.Block):
    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.embed, self.rnn = fault, nn.Embedding(V, H), gluon.rnn.GRU(H)
        self.norm = nn.BatchNorm(axis=2) if fault == "batch norm" else nn.LayerNorm()
        self.out = dense(V, weight_initializer="zeros")  # at these weights, no fault shows

    def begin_state(self, **options):
        return self.rnn.begin_state(**options)

    def forward(self, X, state):
        X = X.reshape(X.shape[::-1]) if self.fault == "reshape for transpose" else X.T
        Y, new = self.rnn(self.embed(X), state)
        Y = Y - 0.5 * Y.mean(axis=0, keepdims=True) if self.fault == "mean over time" else Y
        scores = self.out(self.norm(Y))
        scores = scores if self.fault == "three axes" else scores.reshape(-1, V)
        return scores, state if self.fault == "stale state" else new


@pytest.mark.parametrize("build", [Masked, Translator, Language])
def test_the_right_models_pass(build, ctx):
    model = build()
    model.initialize(ctx=ctx)
    report = audit(model)
    assert report and report.failed == [] and "no fault found" in str(report), report
    assert [f.check for f in report.findings if f.passed is None] == ["padding"] * (
        build is Language
    )
    assert all(param.data().context == ctx for param in model.collect_params().values())


@pytest.mark.filterwarnings("ignore:.*unregistered container")
@pytest.mark.parametrize(
    ("build", "fault", "failed", "words"),
    [
        (Masked, "tiled mask", "batch", "tile"),
        (Masked, "mask after softmax", "future padding stepwise", "after the softmax"),
        (Masked, "no source mask", "padding", "after the source"),
        (Masked, "no causal mask outside training", "future padding stepwise", "Outside training"),
        (Masked, "no causal mask in training", "future", "In training"),
        (Masked, "softmax twice", "scores", "second time"),
        (Masked, "dropout stays on", "scores", "dropout"),
        (Masked, "not finite", "scores", "NaN"),
        (Masked, "unused layer", "gradients", "No gradient reaches spare.weight, spare.bias"),
        (Masked, "detached", "gradients", "cross.query.weight"),
        (Masked, "layers in a list", "gradients", "never train, extra"),
        (Masked, "root of zero", "gradients", "NaN or infinite"),
        (Masked, "crash", "batch stepwise gradients", "must have the shape (2, 1, vocab)"),
        (Translator, "state after padding", "padding", "final state"),
        (Translator, "backward layer", "padding", "backward layer"),
        (Translator, "tanh before the sum", "gradients", "noise for decoder.query.weight"),
        (Translator, "position 0", "stepwise", "start again at 0"),
        (Translator, "stale state", "stepwise", "not passed on"),
        (Language, "stale state", "stepwise", "one token at a time"),
        (Language, "mean over time", "future stepwise", "mean over time"),
        (Language, "batch norm", "future", "In training"),
        (Language, "reshape for transpose", "batch stepwise", "transpose"),
        (Language, "three axes", "scores", "(1, vocab), not (1, 1, 7)"),
    ],
)
def test_each_fault_is_caught_and_explained(build, fault, failed, words):
    report = audit(build(fault))
    assert not report and report.failed == failed.split(), report
    assert words in " ".join(str(report).split())


def test_the_failing_input_is_the_smallest_and_fails_on_the_models_own_weights():
    model = Translator("state after padding")
    inputs = audit(model)["padding"].inputs
    X, Y, one = nd.array(inputs["X"]), nd.array(inputs["Y"]), nd.array(inputs["X_valid_len"])
    assert (X.shape, Y.shape) == ((1, 2), (1, 1))
    assert (model(X, Y, one, one)[0] - model(X[:, :1], Y, one, one)[0]).abs().max() > 1e-4
    assert np.shape(audit(Masked("tiled mask"))["batch"].inputs["src"]) == (2, 2)
    assert np.shape(audit(Language("mean over time"))["future"].inputs["X"]) == (1, 2)


def test_a_keys_bias_is_no_fault():
    finding = audit(Masked())["gradients"]
    assert finding.passed and "own.key.bias, cross.key.bias" in finding.detail


def test_weights_statistics_and_gradients_are_put_back():
    model = Language("batch norm")
    model.initialize(mx.init.Xavier())
    with autograd.record():
        scores, _ = model(nd.array([[1, 2, 3]]), model.begin_state(batch_size=1))
    scores.backward()

    def values():
        params = list(model.collect_params().values())
        arrays = [p.data() for p in params] + [p.grad() for p in params if p.grad_req != "null"]
        return [array.asnumpy().tolist() for array in arrays]

    before = values()
    audit(model)
    assert values() == before


def test_what_follows_an_audit_still_depends_on_the_seed():
    def draw(seed):
        d2lib.set_seed(seed)
        audit(Language(), max_steps=2)
        return nd.random.uniform().asscalar()

    assert draw(1) == draw(1) != draw(2)


def test_an_interface_that_does_not_show_can_be_named():
    class Renamed(Masked):
        def forward(self, a, b, c, d):
            return super().forward(a, b, c, d)

    with pytest.raises(InputError, match="Name its interface"):
        audit(Renamed())
    assert audit(Renamed(), interface="masks")
    with pytest.raises(InputError, match="Gluon block"):
        audit(lambda X, state: (X, state))
