"""Encoder-decoders in d2lib, through its public calls."""

import time

import mxnet as mx
import workloads
from mxnet import gluon, nd
from workloads import SENTENCE, WORDS, random_ids

import d2lib
from d2lib.recipes.translation.settings import default_settings, make_translator


def _sentences(count, batch_size):
    X = nd.array(random_ids(count * SENTENCE, WORDS, 4)).reshape(count, SENTENCE)
    return [X[start : start + batch_size] for start in range(0, count, batch_size)]


def _model():
    return d2lib.make_model(WORDS, WORDS, N=2, d_model=128, d_ff=256, h=4, dropout=0.1)


def run_epoch():
    model, loss = _model(), gluon.loss.SoftmaxCrossEntropyLoss(from_logits=True)
    trainer = gluon.Trainer(model.collect_params(), "adam")
    return lambda count: d2lib.run_epoch(
        1, (d2lib.Batch(X, X) for X in _sentences(count, 32)), model, trainer, loss
    )


def greedy_decode(batch_size):
    model = _model()
    return lambda count: [
        d2lib.greedy_decode(model, X, None, 30, 1).asnumpy() for X in _sentences(count, batch_size)
    ]


def translate(batch_size, beam_size=1, recurrent=False):
    """What `Translator.translate` runs. Untrained, both contenders write to the full length."""
    vocab = d2lib.Vocab([f"w{i}" for i in range(WORDS - 4)], 0, True)
    settings = default_settings({"model": "attention" if recurrent else "transformer"}, 1, WORDS)
    model = make_translator(settings, WORDS, WORDS)
    model.initialize(mx.init.Xavier())

    def work(count):
        for X in _sentences(count, batch_size):
            texts = [" ".join(vocab.to_tokens(row)) for row in X.asnumpy().astype(int).tolist()]
            d2lib.translate_tokens(model, texts, vocab, vocab, SENTENCE, beam_size=beam_size)

    return work


def good_translator(train_path, test_path, epochs):
    def work(seed):
        start = time.perf_counter()
        trained = d2lib.train_translator(train_path, seed=seed, epochs=epochs)
        seconds = time.perf_counter() - start
        sources, references = zip(*d2lib.load_pairs(test_path))
        return {"seconds": seconds, "bleu": d2lib.text_bleu(trained.translate(sources), references)}

    return work


if __name__ == "__main__":
    workloads.serve(globals())
