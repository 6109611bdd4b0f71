"""What must hold for every encoder-decoder, and for the searches over it."""

from itertools import product

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd
from numpy.testing import assert_allclose

import d2lib as d2l
from d2lib.models.lstm_seq2seq import MaskedLSTM

V, BOS, EOS = 5, 1, 2
MODELS = {
    "lstm": lambda: (d2l.Seq2SeqEncoder(V, 4, 6, 2, 0.3), d2l.Seq2SeqDecoder(V, 4, 6, 2, 0.3)),
    "attention": lambda: (
        d2l.Seq2SeqEncoder(V, 4, 6, 2, 0.3, bidirectional=True),
        d2l.Seq2SeqAttentionDecoder(V, 4, 6, 2, 0.3, tie=True),
    ),
    "pre-norm": lambda: (
        d2l.TransformerEncoder(V, 8, 8, 2, 2, 0.3, norm="rms", use_bias=False),
        d2l.TransformerDecoder(V, 8, 8, 2, 2, 0.3, norm="rms", use_bias=False, tie=True),
    ),
    "post-norm, odd width": lambda: (
        d2l.TransformerEncoder(V, 9, 8, 3, 1, 0.3, pre_norm=False),
        d2l.TransformerDecoder(V, 9, 8, 3, 1, 0.3, pre_norm=False),
    ),
}


@pytest.fixture(params=MODELS)
def model(request, ctx):
    model = d2l.EncoderDecoder(*MODELS[request.param]())
    model.initialize(mx.init.Xavier(magnitude=6), ctx)
    return model


@pytest.fixture
def batch(ctx):
    X, Y = (nd.array(np.random.randint(V, size=(3, steps)), ctx) for steps in (5, 4))
    return X, Y, nd.array([2, 5, 3], ctx)


def close(a, b):
    assert_allclose(a.asnumpy(), b.asnumpy(), atol=1e-4)


def test_a_padded_batch_equals_its_samples_without_padding(model, batch, ctx):
    X, Y, lengths = batch
    scores, _ = model(X, Y, lengths, None)
    assert scores.shape == (3, 4, V) and scores.context == ctx
    for i, n in enumerate(lengths.asnumpy().astype(int)):
        close(scores[i : i + 1], model(X[i : i + 1, :n], Y[i : i + 1])[0])


def test_an_empty_source_hides_its_padding(model, batch):
    X, Y, lengths = batch
    close(model(X, Y, 0 * lengths)[0], model((X[:, :2] + 1) % V, Y, 0 * lengths)[0])


def test_stepwise_decoding_equals_the_full_pass(model, batch):
    X, Y, lengths = batch
    first = state = model.begin(X, lengths)
    pieces = []
    for start, end in (0, 1), (1, 3), (3, 4):
        scores, state = model.decoder(Y[:, start:end], state)
        pieces.append(scores)
    close(nd.concat(*pieces, dim=1), model.decoder(Y, first)[0])
    close(nd.concat(*pieces, dim=1), model.decoder.dense(model.decoder.features(Y, first)))


def test_every_parameter_gets_a_gradient_and_dropout_acts(model, batch):
    with autograd.record():
        scores = model(*batch)[0]
        loss = nd.log_softmax(scores)[:, :, 0]
    loss.backward()
    for name, param in model.collect_params().items():
        assert 1e-7 < param.grad().abs().max().asscalar() < np.inf, name
    assert (scores - model(*batch)[0]).abs().max() > 1e-3


def test_ids_outside_the_vocabulary_are_refused(model, batch):
    X, Y, lengths = batch
    for inputs in (X + V, Y), (X, Y + V):
        with pytest.raises(d2l.InputError, match="outside the vocabulary"):
            model(*inputs, lengths)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_masked_lstm_equals_gluons_on_the_unpadded_row(bidirectional):
    layer = mx.gluon.rnn.LSTM(3, bidirectional=bidirectional, input_size=2)
    masked = MaskedLSTM(3, bidirectional=bidirectional, input_size=2, params=layer.params)
    layer.initialize(mx.init.Normal(1))
    X = nd.random.normal(shape=(5, 1, 2))

    def results(run):
        with autograd.record():
            outputs, (h, c) = run()
            loss = outputs.sum() + h.sum() + 2 * c.sum()
        loss.backward()
        grads = [param.grad().copy() for param in layer.collect_params().values()]
        return outputs[:3], h.reshape(-1), c.reshape(-1), *grads

    state = layer.begin_state(1)
    with_lengths = results(lambda: masked(X, state, nd.array([3])))
    for ours, gluons in zip(with_lengths, results(lambda: layer(X[:3], state))):
        close(ours, gluons)


def test_a_beam_of_one_is_greedy(model, batch):
    X, _, lengths = batch
    for banned in (), (0, 1):
        beams = d2l.beam_search(model, X, lengths, 5, 1, banned=banned)
        greedy = d2l.greedy_search(model, X, lengths, 5, banned=banned)
        assert [beam[0].ids for beam in beams] == greedy
        assert not set(banned) & set(sum(greedy, []))


@pytest.mark.parametrize("alpha", [0, 1.5])
def test_a_wide_beam_is_exhaustive_search(model, batch, ctx, alpha):
    X, _, lengths = batch
    targets = np.array(list(product(range(V), repeat=3)))
    Y = nd.array(np.insert(targets[:, :-1], 0, BOS, axis=1), ctx)
    for i, beam in enumerate(d2l.beam_search(model, X, lengths, 3, V**3, length_penalty=alpha)):
        rows = nd.full(len(Y), i, ctx)
        scores = nd.log_softmax(model(X.take(rows), Y, lengths.take(rows))[0])
        expected = {}
        for ids, steps in zip(targets.tolist(), scores.pick(nd.array(targets, ctx)).asnumpy()):
            end = ids.index(EOS) if EOS in ids else 3
            expected[tuple(ids[:end])] = steps[: end + 1].sum() / min(end + 1, 3) ** alpha
        assert len(beam) == len(expected)
        assert {tuple(h.ids): h.score for h in beam} == pytest.approx(expected, abs=1e-3)
        assert beam[0].score == pytest.approx(max(expected.values()), abs=1e-3)
