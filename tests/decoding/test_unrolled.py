"""The graphs that write give what the plain loop gives, from the same seed."""

import functools
import itertools

import mxnet as mx
import pytest
from mxnet import nd

import d2lib
from d2lib.runtime.engine.gluon_internals import eager
from d2lib.runtime.graphs.compiling import _kept

VOCAB = d2lib.Vocab("abcdefghij")
TABLES = VOCAB.idx_to_token, VOCAB.token_to_idx
OPTIONS = [{}, {"temperature": 0.8}, {"temperature": 1.2, "top_k": 5, "top_p": 0.8}]


def has_graphs(owner):
    graphs = _kept[owner][1].values()
    return graphs and None not in graphs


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
        assert quick == plain and len(quick) == 113 and has_graphs(model)


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_so_is_that_of_a_scratch_network_with_any_weights(kind, ctx):
    rnn, get_params, init_state = d2lib.scratch_model(kind, len(VOCAB), 8, ctx)
    for params in get_params(), get_params():
        network = rnn, params, init_state, 8, VOCAB, ctx
        quick, plain = both_ways(lambda n=network: d2lib.predict_rnn("ab", 110, *n, temperature=1))
        assert quick == plain and has_graphs(rnn)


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


def test_a_scratch_block_writes_by_a_graph_and_in_float64():
    model = d2lib.ScratchBlock(*d2lib.scratch_model("lstm", len(VOCAB), 8), 8, len(VOCAB))
    write = functools.partial(d2lib.predict_rnn_gluon, "a", 100, model, len(VOCAB), None, *TABLES)
    quick, plain = both_ways(write)
    assert quick == plain and has_graphs(model)
    model.cast("float64")
    assert write() == plain


def test_dropout_stays_on_in_training_mode():
    model = d2lib.RNNModel(d2lib.rnn_layer("gru", 8), len(VOCAB), dropout=0.5)
    model.initialize(mx.init.Normal(1))
    write = functools.partial(d2lib.predict_rnn_gluon, "a", 100, model, len(VOCAB), None, *TABLES)
    assert write() == write()
    with mx.autograd.train_mode():
        assert write() != write()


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
    assert has_graphs(model)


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
    assert quick == plain and has_graphs(model)
    quick, plain = both_ways(lambda: d2lib.beam_search(model, X, lengths, 9, 3, banned=[0]))
    assert has_graphs(model)
    for ours, theirs in zip(itertools.chain(*quick), itertools.chain(*plain), strict=True):
        assert ours.ids == theirs.ids and ours.log_prob == pytest.approx(theirs.log_prob, 1e-4)


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_a_graph_refuses_what_a_call_refuses(kind):
    model, X = translator(kind, mx.cpu()), nd.ones((2, 3))
    for _ in range(2):  # while it is traced, and when it is kept
        for arguments, options, words in [
            ((X * 20, None), {}, "outside the vocabulary"),
            ((X, nd.array([1, -1])), {}, "0 or more"),
            ((X, nd.array([1])), {}, "must have the shape"),
            ((X, None), {"bos": 20}, "outside the vocabulary"),
        ]:
            for search in d2lib.greedy_search, d2lib.beam_search:
                with pytest.raises(d2lib.InputError, match=words):
                    search(model, *arguments, 4, **options)
    narrow = (
        d2lib.Seq2SeqDecoder(20, 6, 4, 2)
        if kind == "lstm"
        else d2lib.TransformerDecoder(20, 8, 8, 2, 1)
    )
    narrow.initialize()
    with pytest.raises(d2lib.InputError, match="Give both the same"):
        d2lib.greedy_search(d2lib.EncoderDecoder(model.encoder, narrow), X, None, 4)


@pytest.mark.parametrize("kind", ["attention", "transformer"])
def test_lengths_may_be_a_list_or_on_another_context(kind, ctx):
    model, X = translator(kind, ctx), nd.random.randint(3, 20, (2, 5), ctx=ctx)
    expected = d2lib.greedy_search(model, X, nd.array([5, 2], ctx), 6)
    for lengths in [5, 2], nd.array([5, 2], mx.cpu(0)), nd.array([5, 2], ctx, "int32"):
        assert d2lib.greedy_search(model, X, lengths, 6) == expected
