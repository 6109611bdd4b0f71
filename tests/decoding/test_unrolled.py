"""The graphs that write give what the plain loop gives, from the same seed."""

import functools
import itertools
import os
import subprocess
import sys

import mxnet as mx
import pytest
from mxnet import nd

import d2lib
from d2lib.runtime.graphs.compiling import eager

VOCAB = d2lib.Vocab("abcdefghij")
TABLES = VOCAB.idx_to_token, VOCAB.token_to_idx
OPTIONS = [{}, {"temperature": 0.8}, {"temperature": 1.2, "top_k": 5, "top_p": 0.8}]


def both_ways(write):
    d2lib.set_seed(1)
    quick = write()
    d2lib.set_seed(1)
    with eager():
        return quick, write()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kind", ["rnn", "relu", "gru", "lstm", "gpt", "mingru"])
def test_a_long_text_is_that_of_the_plain_loop(kind, options, ctx):
    if kind == "gpt":
        model = d2lib.GPT(len(VOCAB), 16, 2, 2, context=6)
    elif kind == "mingru":
        model = d2lib.MinGRUModel(len(VOCAB), 8, 2, dropout=0.5)
    elif kind == "relu":
        model = d2lib.RNNModel(mx.gluon.rnn.RNN(8), len(VOCAB))
    else:
        layer = d2lib.rnn_layer(kind, 8, 1 + (kind == "lstm"), dropout=0.5)
        model = d2lib.RNNModel(layer, len(VOCAB), embed_size=4, dropout=0.5)
    for _ in range(2):  # the second time, the same graph has other weights
        model.initialize(mx.init.Normal(0.3), ctx, force_reinit=True)
        quick, plain = both_ways(
            lambda: d2lib.predict_rnn_gluon("abc", 110, model, len(VOCAB), ctx, *TABLES, **options)
        )
        assert quick == plain and len(quick) == 113 and model.unrolled.graph.graphs


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_so_is_that_of_a_scratch_network_with_any_weights(kind, ctx):
    rnn, get_params, init_state = d2lib.scratch_model(kind, len(VOCAB), 8, ctx)
    for params in get_params(), get_params():
        network = rnn, params, init_state, 8, VOCAB, ctx
        quick, plain = both_ways(lambda n=network: d2lib.predict_rnn("ab", 110, *n, temperature=1))
        assert quick == plain and rnn.unrolled.graph.graphs


def test_a_wrapper_around_a_scratch_network_is_not_passed_by():
    rnn, get_params, init_state = d2lib.scratch_model("gru", len(VOCAB), 8)
    params = get_params()

    def write(function):
        return d2lib.predict_rnn("a", 100, function, params, init_state, 8, VOCAB, None)

    plain = write(rnn)

    @functools.wraps(rnn)
    def only_b(*arguments):
        return [nd.one_hot(nd.array([VOCAB["b"]]), len(VOCAB))], rnn(*arguments)[1]

    assert write(only_b) == "a" + "b" * 100
    assert write(d2lib.trace(rnn)) == plain


def test_a_subclass_and_a_replaced_layer_are_honoured():
    class OnlyB(d2lib.RNNModel):
        def hybrid_forward(self, F, X, state):
            logits, state = super().hybrid_forward(F, X, state)
            return F.one_hot(F.zeros_like(logits.sum(1)) + VOCAB["b"], len(VOCAB)), state

    def write(model):
        return d2lib.predict_rnn_gluon("a", 100, model, len(VOCAB), None, *TABLES)

    own, usual = (kind(d2lib.rnn_layer("gru", 8), len(VOCAB)) for kind in (OnlyB, d2lib.RNNModel))
    own.initialize(), usual.initialize()
    assert write(own) == "a" + "b" * 100
    write(usual)
    usual.dense = mx.gluon.nn.Dense(len(VOCAB), in_units=8)
    usual.dense.initialize(mx.init.Zero())
    usual.dense.bias.data()[VOCAB["c"]] = 1
    usual.hybridize()
    assert write(usual) == "a" + "c" * 100


@pytest.mark.parametrize("options", [{}, {"pre_norm": False, "norm": "rms"}], ids=str)
@pytest.mark.parametrize(("steps", "max_len"), [(1, 2), (7, 17), (16, 18), (19, 40)])
def test_a_transformer_writes_what_the_plain_loop_does(steps, max_len, options, ctx):
    model = d2lib.make_model(20, 20, N=2, d_model=16, d_ff=16, h=2, ctx=ctx, **options)
    src = nd.random.randint(1, 20, (3, steps), ctx=ctx).astype("float32")
    if steps > 2:
        src[0, steps // 2 :] = 0
    mask = d2lib.Batch(src).src_mask
    quick, plain = both_ways(lambda: d2lib.greedy_decode(model, src, mask, max_len, 1))
    assert quick.asnumpy().tolist() == plain.asnumpy().tolist() and quick.context == ctx
    assert model.decoder.unrolled.graph.graphs


def translator(kind, ctx):
    if kind == "transformer":
        sizes = 20, 16, 16, 2, 2, 0.5
        parts = d2lib.TransformerEncoder(*sizes), d2lib.TransformerDecoder(*sizes)
    else:
        decoder = d2lib.Seq2SeqAttentionDecoder if kind == "attention" else d2lib.Seq2SeqDecoder
        parts = d2lib.Seq2SeqEncoder(20, 6, 8, 2, 0.5), decoder(20, 6, 8, 2, 0.5)
    model = d2lib.EncoderDecoder(*parts)
    model.initialize(mx.init.Normal(0.7), ctx)
    return model


@pytest.mark.parametrize("steps", [3, 16, 19])
@pytest.mark.parametrize("kind", ["lstm", "attention", "transformer"])
def test_both_searches_find_what_the_plain_loop_does(kind, steps, ctx):
    model = translator(kind, ctx)
    X, lengths = nd.random.randint(3, 20, (3, steps), ctx=ctx), nd.array([steps, 2, 0], ctx)
    quick, plain = both_ways(lambda: d2lib.greedy_search(model, X, lengths, 9, banned=[0]))
    assert quick == plain and model.decoder.unrolled.graph.graphs
    quick, plain = both_ways(lambda: d2lib.beam_search(model, X, lengths, 9, 3, banned=[0]))
    assert model.decoder.unrolled.single.graphs
    for ours, theirs in zip(itertools.chain(*quick), itertools.chain(*plain), strict=True):
        assert ours.ids == theirs.ids and ours.log_prob == pytest.approx(theirs.log_prob, 1e-4)


def test_a_replaced_layer_of_a_decoder_is_honoured(ctx):
    model, X = translator("transformer", ctx), nd.random.randint(3, 20, (3, 5), ctx=ctx)
    before = d2lib.greedy_search(model, X, None, 9)
    attention = model.decoder.stack.blocks[0].cross_attention
    attention.W_v = mx.gluon.nn.Dense(16, in_units=16, flatten=False)
    attention.W_v.initialize(mx.init.Normal(5), ctx)
    quick, plain = both_ways(lambda: d2lib.greedy_search(model, X, None, 9))
    assert quick == plain != before


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the count changed")
def test_the_second_thread_is_back_afterwards_and_results_do_not_depend_on_it():
    program = """
import ctypes, d2lib, mxnet as mx, numpy as np
from d2lib.runtime.engine import threads
from d2lib.runtime.engine.gluon_internals import run_in_worker
seen = []
count = lambda: run_in_worker(lambda: seen.append(gomp.omp_get_max_threads()), mx.cpu())
gomp, model = ctypes.CDLL("libgomp.so.1"), d2lib.RNNModel(d2lib.rnn_layer("lstm", 256), 50)
model.initialize()
run = lambda: model(mx.nd.ones((1, 1)), model.begin_state(1))[0].asnumpy()
try:
    with threads.threads_for(10, 1, mx.cpu()):
        count()
        first = run()
        1 / 0
except ZeroDivisionError:
    count()
with threads.threads_for(1e9, 1, mx.cpu()):
    count()
print(seen, np.allclose(first, run(), atol=1e-6))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output == "[1, 2, 2] True\n"
