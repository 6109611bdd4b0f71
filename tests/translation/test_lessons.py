"""`train_ch7`, `translate_ch7`, `make_model` and `run_epoch`."""

import re

import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon, nd
from numpy.testing import assert_allclose

import d2lib as d2l
from d2lib import seq2seq, training

PAIRS = [("I run.", "Moi, je cours."), ("Go!", "Va !"), ("You don't run.", "Tu ne cours pas.")]
VOCABS = d2l.build_vocabs(PAIRS)


def lstm_model(decoder=d2l.Seq2SeqAttentionDecoder):
    sizes = [len(vocab) for vocab in VOCABS]
    return d2l.EncoderDecoder(d2l.Seq2SeqEncoder(sizes[0], 8, 16, 1), decoder(sizes[1], 8, 16, 1))


def batches(copies=1, max_len=8):
    return d2l.PairBatches(PAIRS * copies, *VOCABS, 100, max_len, bucket=False)


def test_train_ch7_learns_and_translation_prepares_text_as_training_did(ctx, capsys):
    model = lstm_model()
    result = seq2seq.train_ch7(model, batches(), 0.05, 41, ctx, decay=True, valid_iter=batches())
    assert re.search(r"epoch 41, loss \d\.\d{3}, time \d+\.\d sec", capsys.readouterr().out)
    assert result.valid_losses[-1] < 0.3 and model.decoder.dense.weight.list_ctx() == [ctx]
    for beam_size in 1, 3:
        text = d2l.translate_ch7(model, " YOU  don’t run.", *VOCABS, 8, ctx, beam_size=beam_size)
        assert text == "tu ne cours pas ."
    assert d2l.translate_ch7(model, "", *VOCABS, 8, ctx) == ""

    weights, source, target = d2l.align(model, "Go!", *VOCABS, 8)
    assert (source, target, weights.shape) == (["go", "!"], ["va", "!", "<eos>"], (3, 2))
    assert_allclose(weights.sum(axis=1).asnumpy(), 1, atol=1e-5)
    assert seq2seq.train_ch7(model, batches(), 1e-4, 1, ctx).losses[0] < 0.3  # it trains on
    assert seq2seq.train_ch7(model, batches(), 1e-4, 1, ctx, reinit=True).losses[0] > 2
    with pytest.raises(d2l.InputError, match="swapped"):
        d2l.translate_ch7(model, "Go!", *VOCABS[::-1], 8, ctx)


def test_loss_and_clipping_are_for_a_token_at_any_padding_and_batch_size(monkeypatch):
    norms, losses = [], []
    monkeypatch.setattr(training, "clip_factor", lambda norm, theta: norms.append(norm) or 1.0)
    for data in batches(), batches(copies=20, max_len=30):
        d2l.set_seed(0)
        losses += seq2seq.train_ch7(lstm_model(d2l.Seq2SeqDecoder), data, 0.01, 1).losses
    assert losses == pytest.approx([np.log(len(VOCABS[1]))] * 2, rel=0.03)
    assert norms[0] == pytest.approx(norms[1], rel=1e-3)


def small_transformer(ctx=None):
    return d2l.make_model(7, 7, N=1, d_model=9, d_ff=8, h=3, ctx=ctx)


def padded_batch(extra=0, dtype="float32"):
    ids = np.pad([[1, 4, 5, 6], [1, 3, 0, 0]], ((0, 0), (0, extra)))
    return d2l.Batch(nd.array(ids, dtype=dtype), nd.array(ids, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_batch_masks_padding_and_the_future(dtype):
    batch = padded_batch(dtype=dtype)
    assert batch.src_mask.asnumpy().tolist() == [[[1, 1, 1, 1]], [[1, 1, 0, 0]]]
    assert batch.trg_mask[1].asnumpy().tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 0]]
    assert batch.ntokens.shape == (1,) and batch.ntokens.asscalar() == 4


def test_make_model_gives_the_log_softmax_of_the_same_encoder_decoder():
    model, batch = small_transformer(), padded_batch()
    scores, _ = d2l.EncoderDecoder(model.encoder, model.decoder)(batch.src, batch.trg, [4, 2])
    ours = model(batch.src, batch.trg, batch.src_mask, batch.trg_mask)
    assert_allclose(ours[:, :2].asnumpy(), nd.log_softmax(scores)[:, :2].asnumpy(), atol=1e-5)
    looks = model.encoder.self_attention_weights(batch.src, nd.array([4, 2]))
    assert looks.shape == (2, 1, 3, 4, 4) and not looks[1, :, :, :, 2:].asnumpy().any()


@pytest.mark.parametrize(
    "loss_fn",
    [d2l.LabelSmoothing(7, 0), gluon.loss.SoftmaxCrossEntropyLoss(), gluon.loss.KLDivLoss()],
)
def test_run_epoch_counts_no_padding(loss_fn):
    model, batch = small_transformer(), padded_batch()
    picked = model(batch.src, batch.trg, batch.src_mask, batch.trg_mask).pick(batch.trg_y)
    expected = -(picked * (batch.trg_y != 0)).sum().asscalar() / 4
    empty = d2l.Batch(batch.src, batch.src * 0)
    for data in [batch], [padded_batch(3, "int32"), empty]:
        assert d2l.run_epoch(0, data, model, None, loss_fn) == pytest.approx(expected, rel=1e-4)


def test_run_epoch_steps_by_the_mean_over_tokens():
    weights = []
    for ids in padded_batch().src, padded_batch(2).src.tile((3, 1)):
        d2l.set_seed(0)
        model = d2l.make_model(7, 7, N=1, d_model=8, d_ff=8, h=2, dropout=0)
        trainer = gluon.Trainer(model.collect_params(), "sgd", {"learning_rate": 1})
        d2l.run_epoch(0, [d2l.Batch(ids, ids)], model, trainer, d2l.LabelSmoothing(7, 0))
        weights.append(model.decoder.dense.bias.data().asnumpy())
    assert abs(weights[0]).max() > 0.05
    assert_allclose(*weights, atol=1e-5)


def test_greedy_decode_follows_the_full_pass(ctx):
    model, batch = small_transformer(ctx), padded_batch()
    ids = d2l.greedy_decode(model, batch.src, batch.src_mask, 6, 1)
    src, mask = batch.src.as_in_context(ctx), batch.src_mask.as_in_context(ctx)
    best = model(src, ids[:, :-1], mask, d2l.subsequent_mask(5, ctx=ctx)).argmax(axis=2)
    assert ids.context == ctx and (ids[:, 0] == 1).min() and (ids[:, 1:] == best).min()


def test_run_epoch_teaches_the_copy_task(capsys):
    model = d2l.make_model(11, 11, N=1, d_model=32, d_ff=64, h=4, dropout=0)
    adam = mx.optimizer.Adam(
        None, beta2=0.98, lr_scheduler=d2l.CosineSchedule(0.01, 200, warmup=30)
    )
    trainer, loss = gluon.Trainer(model.collect_params(), adam), d2l.LabelSmoothing(11, 0, 0.1)
    d2l.run_epoch(1, d2l.data_gen(11, 64, 200), model, trainer, loss)
    assert capsys.readouterr().out.count("tokens/sec") == 4
    [batch] = d2l.data_gen(11, 300, 1)
    copies = d2l.greedy_decode(model, batch.src, batch.src_mask, 10, 1)
    assert (copies == batch.src).min(axis=1).mean().asscalar() >= 0.99
