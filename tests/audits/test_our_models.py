"""Every model of ours passes, and fails once a published fault is put into it."""

import pytest

import d2lib as d2l
from d2lib.models.kv_cache import KVCache


def recurrent(decoder, bidirectional=False, **options):
    return d2l.EncoderDecoder(
        d2l.Seq2SeqEncoder(6, 4, 8, 2, 0.1, bidirectional=bidirectional),
        decoder(9, 4, 8, 2, 0.1, **options),
    )


def masked(**options):
    return d2l.make_model(6, 9, N=2, d_model=9, d_ff=12, h=3, **options)


def by_lengths(**options):
    return d2l.EncoderDecoder(
        d2l.TransformerEncoder(6, 8, 12, 2, 1, 0.1, **options),
        d2l.TransformerDecoder(9, 8, 12, 2, 1, 0.1, tie=True, **options),
    )


MODELS = {
    "rnn": lambda: d2l.RNNModel(d2l.rnn_layer("rnn", 8), 3),
    "gru": lambda: d2l.RNNModel(d2l.rnn_layer("gru", 8), 20, embed_size=4, dropout=0.1),
    "lstm": lambda: d2l.RNNModel(d2l.rnn_layer("lstm", 8, 2, dropout=0.1), 6),
    "seq2seq": lambda: recurrent(d2l.Seq2SeqDecoder),
    "attention": lambda: recurrent(d2l.Seq2SeqAttentionDecoder),
    "bidirectional": lambda: recurrent(d2l.Seq2SeqAttentionDecoder, True, tie=True),
    "pre-norm": masked,
    "post-norm": lambda: masked(pre_norm=False),
    "by lengths": lambda: by_lengths(norm="rms", use_bias=False),
}


@pytest.mark.parametrize("name", MODELS)
def test_our_models_pass(name):
    report = d2l.audit(MODELS[name](), max_steps=4)
    assert report, report


@pytest.mark.parametrize("build", [masked, by_lengths])
def test_a_cache_that_forgets_its_position_is_caught(build, monkeypatch):
    right = d2l.PositionalEncoding.hybrid_forward
    monkeypatch.setattr(
        d2l.PositionalEncoding, "hybrid_forward", lambda self, F, X, start: right(self, F, X)
    )
    assert d2l.audit(build(), max_steps=3).failed == ["stepwise"]


def test_a_dropped_causal_mask_is_caught(monkeypatch):
    right = KVCache.positions_and_mask
    monkeypatch.setattr(
        KVCache, "positions_and_mask", lambda *args: (right(*args)[0], 1 + 0 * right(*args)[1])
    )
    assert "future" in d2l.audit(by_lengths(), max_steps=3).failed


def test_tanh_before_the_sum_is_caught(monkeypatch):
    def scores(self, query, key):
        pairs = self.W_q(query).tanh().expand_dims(2) + self.W_k(key).tanh().expand_dims(1)
        return self.v(pairs).squeeze(axis=3)

    monkeypatch.setattr(d2l.MLPAttention, "scores", scores)
    report = d2l.audit(MODELS["attention"](), max_steps=3)
    assert report.failed == ["gradients"] and "attention.W_q" in report["gradients"].detail
