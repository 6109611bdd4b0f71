"""Language models in d2lib, through its public calls and with its default settings."""

import json

import mxnet as mx
import numpy as np
import workloads
from mxnet import nd
from workloads import BATCH_SIZE, NUM_STEPS, RECIPE, VOCAB, generated_text, random_ids

import d2lib

CPU = mx.cpu()
LETTERS = d2lib.Vocab("abcdefghijklmnopqrstuvwxyz")
GPT = {"model": "gpt", "num_hiddens": RECIPE.width, "num_layers": RECIPE.layers}
GPT |= {"num_heads": RECIPE.heads, "num_steps": RECIPE.context, "batch_size": RECIPE.batch_size}


def matrix_products():
    X = nd.ones((1024, 1024))

    def work(count):
        for _ in range(count):
            nd.FullyConnected(X, X, num_hidden=1024, no_bias=True).wait_to_read()

    return work


def fused(kind, num_hiddens):
    model = d2lib.RNNModel(d2lib.rnn_layer(kind, num_hiddens), VOCAB)
    tables = LETTERS.idx_to_token, LETTERS.token_to_idx
    settings = 1, NUM_STEPS, 1, 1, BATCH_SIZE, 1, 0, []
    return lambda tokens: d2lib.train_and_predict_rnn_gluon(
        model, num_hiddens, VOCAB, CPU, random_ids(tokens + 1), *tables, *settings
    )


def _train_from_scratch(network, num_hiddens):
    rnn, get_params, init_state = network
    params, settings = get_params(), (CPU, False, 1, NUM_STEPS, 1, 1, BATCH_SIZE, [])
    return lambda tokens: d2lib.train_and_predict_rnn(
        rnn, lambda: params, init_state, num_hiddens, random_ids(tokens + 1), LETTERS, *settings
    )


def scratch(kind, num_hiddens):
    return _train_from_scratch(d2lib.scratch_model(kind, VOCAB, num_hiddens), num_hiddens)


def own_cell(num_hiddens, traced):
    """A network as a learner writes it."""

    def get_params():
        shapes = (VOCAB, num_hiddens), (num_hiddens, num_hiddens), (num_hiddens, VOCAB)
        params = [nd.random.normal(0, 0.01, shape) for shape in shapes]
        params += [nd.zeros(num_hiddens), nd.zeros(VOCAB)]
        for param in params:
            param.attach_grad()
        return params

    def rnn(inputs, state, params):
        W_xh, W_hh, W_hq, b_h, b_q = params
        (H,), outputs = state, []
        for X in inputs:
            H = nd.tanh(nd.dot(X, W_xh) + nd.dot(H, W_hh) + b_h)
            outputs.append(nd.dot(H, W_hq) + b_q)
        return outputs, (H,)

    def init_state(batch_size, num_hiddens, ctx):
        return (nd.zeros((batch_size, num_hiddens), ctx),)

    network = d2lib.trace(rnn) if traced else rnn, get_params, init_state
    return _train_from_scratch(network, num_hiddens)


def _train(kind, text):
    settings = GPT | {"optimizer": "adamw"} if kind == "gpt" else {"model": kind}
    return d2lib.train_language_model(text=text, epochs=1, dropout=0, ctx=CPU, **settings)


def training(kind):
    """The whole recipe: splitting the text, an epoch, and scoring the held-out tenth."""
    return lambda size: _train(kind, generated_text(size))


def sampling(kind, top_p):
    trained = _train(kind, generated_text(20_000))
    return lambda length: trained.sample("e", length, top_p=top_p)


def predicting(kind):
    rnn, get_params, init_state = d2lib.scratch_model(kind, VOCAB, 256)
    network = rnn, get_params(), init_state, 256, LETTERS, CPU
    return lambda length: d2lib.predict_rnn("e", length, *network, temperature=0.8)


def scoring(kind):
    trained = _train(kind, generated_text(20_000))
    return lambda size: trained.evaluate(generated_text(size))


def byte_pairs(spaced):
    return lambda size: d2lib.BytePairEncoder.train(generated_text(size, spaced), 2000)


def good_model(path, settings):
    def work(seed):
        trained = d2lib.train_language_model(path, seed=seed, ctx=CPU, **json.loads(settings))
        return {"loss": min(trained.valid_losses)}

    return work


def quick_gpt(path, settings):
    """Scored as the peer is, in separate windows, which gives a token half the context."""

    def work(seed):
        trained = d2lib.train_language_model(path, seed=seed, ctx=CPU, **json.loads(settings))
        ids, steps = trained.encode(d2lib.split_corpus(d2lib.load_text(path))[1]), RECIPE.context
        windows = np.lib.stride_tricks.sliding_window_view(ids, steps + 1)[::steps]
        losses = [
            d2lib.token_losses(trained.model(rows[:, :-1], None)[0], rows[:, 1:]).asnumpy()
            for rows in map(nd.array, np.array_split(windows, 32))
        ]
        return {"loss": float(np.concatenate(losses).mean())}

    return work


if __name__ == "__main__":
    workloads.serve(globals())
