"""The model that you read is the model that runs: use it, change it, and use it again.

Each route is compared with plain eager code, which calls the model one token at a time.
"""

import copy
import gc
import sys
import weakref
from functools import partial, wraps
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd
from mxnet.gluon import nn

import d2lib
from d2lib.recipes.classification.settings import ClassifierSettings, make_classifier
from d2lib.runtime.engine.gluon_internals import blocks_of, eager, named_blocks
from d2lib.runtime.graphs.compiling import Graphs, _kept, compiled

TINY = Path(__file__).parent / "pretrained" / "tiny"
VOCAB = d2lib.Vocab("abcdefghijk")
V = len(VOCAB)
TEXT = np.random.default_rng(0).integers(1, V, 200)
SOURCE, LENGTHS = nd.array([[3, 4, 5, 6, 7], [8, 9, 3, 0, 0]]), nd.array([5, 3])
TARGET = nd.array([[1, 4, 5, 2], [1, 9, 2, 0]])


def values(array):
    return array.asnumpy().ravel().tolist()


def plain_writing(model, ids, state, length, banned):
    """Greedy, with no help from the library."""
    X, written = nd.array([ids]), []
    for _ in range(length):
        logits, state = model(X, state)
        scores = logits.asnumpy().reshape(-1, logits.shape[-1])[-1]
        scores[list(banned)] = -np.inf
        written.append(int(scores.argmax()))
        X = nd.array([written[-1:]])
    return written


def gradient(model, call, *inputs):
    """The norm of each trainable weight's gradient."""
    with autograd.record(train_mode=True):
        result = call(*inputs)
        loss = (result[0] if isinstance(result, tuple | list) else result).square().mean()
    loss.backward()
    params = [p for p in model.collect_params().values() if p.grad_req != "null"]
    return [float(p.grad().norm().asscalar()) for p in params]


class Subject:
    """`routes()` maps each route's name to the library's way, and to the plain way."""

    def __init__(self, model):
        self.model = model
        model.initialize(mx.init.Normal(0.5))


class Language(Subject):
    def routes(self):
        model, tables = self.model, (VOCAB.idx_to_token, VOCAB.token_to_idx)
        X, state = nd.array(TEXT[:12].reshape(2, 6)), partial(model.begin_state, ctx=mx.cpu())

        def sample(prefix, length):
            return VOCAB[list(d2lib.predict_rnn_gluon(prefix, length, model, V, None, *tables))]

        def plain(prefix, length):
            ids = VOCAB[list(prefix)]
            return ids + plain_writing(model, ids, state(1), length, [VOCAB.unk])

        def plain_loss():
            logits, _ = model(nd.array([TEXT[:-1]]), state(1))
            return values(d2lib.token_losses(logits, nd.array([TEXT[1:]])).mean())

        return {
            "call": (lambda: values(model(X, state(2))[0]),) * 2,
            "training": tuple(
                partial(gradient, model, call, X, state(2)) for call in (compiled(model), model)
            ),
            "short sample": (partial(sample, "abc", 7), partial(plain, "abc", 7)),
            "long sample": (partial(sample, "a", 101), partial(plain, "a", 101)),
            "evaluate": (lambda: [d2lib.evaluate_loss(model, TEXT)], plain_loss),
        }


class Pretrained:
    FIRST = [{"role": "user", "content": "Tell me"}]
    SECOND = [*FIRST, {"role": "assistant", "content": "No"}, {"role": "user", "content": "Do"}]

    def __init__(self, family):
        self.lm = d2lib.load_pretrained(TINY / family)
        self.lm.tokenizer.ends, self.model = [], self.lm.model
        self.model.collect_params().setattr("grad_req", "write")

    def routes(self):
        lm, model, tokenizer = self.lm, self.model, self.lm.tokenizer
        lm.model, ids = model, lm.encode(text := "The time of the fourth dimension")

        def plain(ids, length, after=()):
            written = plain_writing(model, ids, model.begin_state(1), length, tokenizer.unused)
            return "".join(tokenizer.stream(written, after=after))

        def chat():
            """The second turn comes first, so its cache is from before any change."""
            return [lm.chat(messages, length=4) for messages in (self.SECOND, self.FIRST)]

        def plain_loss():
            logits, _ = model(nd.array([ids[:-1]]), None)
            return values(d2lib.token_losses(logits, nd.array([ids[1:]])).mean())

        routes = {
            "call": (
                lambda: values(lm.logits(ids)),
                lambda: values(model(nd.array([ids]), None)[0]),
            ),
            "training": (partial(gradient, model, model, nd.array([ids]), None),) * 2,
            "sample": (
                lambda: lm.sample(text, 6, temperature=0),
                lambda: text + plain(ids, 6, ids),
            ),
            "evaluate": (lambda: [lm.evaluate(text)["loss"]], plain_loss),
        }
        if tokenizer.template:
            prompts = [tokenizer.encode_prompt(m) for m in (self.SECOND, self.FIRST)]
            routes["chat"] = chat, lambda: [plain(prompt, 4) for prompt in prompts]
        return routes


class Translation(Subject):
    def routes(self):
        model, is_masked = self.model, isinstance(self.model, d2lib.Transformer)
        real = d2lib.length_mask(SOURCE, LENGTHS).expand_dims(1) if is_masked else LENGTHS
        inputs = SOURCE, TARGET, real

        def greedy(copies):
            many = SOURCE.tile((copies, 1)), nd.concat(*[real] * copies, dim=0)
            return d2lib.greedy_search(model, *many, 9, eos=None)[:2]

        def plain():
            states = (model.begin(SOURCE[i : i + 1], real[i : i + 1]) for i in range(2))
            return [plain_writing(model.decoder, [1], state, 9, []) for state in states]

        def beams():
            found = d2lib.beam_search(model, SOURCE, real, 5, 3)
            return [number for beam in found for h in beam for number in (*h.ids, h.log_prob)]

        def call():
            result = model(*inputs)
            return values(result if is_masked else result[0])

        return {
            "call": (call, call),
            "training": tuple(
                partial(gradient, model, call, *inputs)
                for call in (compiled(model, any_shape=True), model)
            ),
            "greedy": (partial(greedy, 1), plain),
            "many": (partial(greedy, 60), plain),
            "beams": (beams, beams),
        }


class Classification(Subject):
    def routes(self):
        calls = compiled(self.model, any_shape=True), self.model
        return {
            "call": tuple(lambda call=call: values(call(SOURCE, LENGTHS)) for call in calls),
            "training": tuple(partial(gradient, self.model, c, SOURCE, LENGTHS) for c in calls),
        }


class Forecasting(Subject):
    def routes(self):
        model, dtype = self.model, self.model.lstm.l0_i2h_weight.dtype
        inputs = nd.array(TEXT[:16].reshape(2, 8), dtype=dtype), nd.ones((2, 1), dtype=dtype)

        def losses(values, size):
            return model(values, size)[0].nll(values.slice_axis(1, 2, None))

        calls = compiled(model, losses), losses
        return {
            "call": tuple(lambda call=call: values(call(*inputs)) for call in calls),
            "training": tuple(partial(gradient, model, call, *inputs) for call in calls),
        }


def recurrent(decoder):
    encoder = d2lib.Seq2SeqEncoder(V, 6, 8, 2, bidirectional=True)
    return Translation(d2lib.EncoderDecoder(encoder, decoder(V, 6, 8, 2)))


def transformer(whole):
    sizes = V, 8, 8, 2, 1
    return Translation(whole(d2lib.TransformerEncoder(*sizes), d2lib.TransformerDecoder(*sizes)))


def classifier(kind):
    settings = ClassifierSettings(kind, num_hiddens=8, dropout=0)
    return Classification(make_classifier(settings, V, 3, None))


def bert():
    subject = Classification(nn.Sequential())
    encoder = d2lib.load_pretrained(TINY / "bert").model
    encoder.collect_params().setattr("grad_req", "write")
    subject.model = d2lib.TextClassifier(encoder, encoder.architecture.width, 3)
    subject.model.dense.initialize(mx.init.Normal(0.5))
    return subject


SUBJECTS = {
    "gru": lambda: Language(d2lib.RNNModel(d2lib.rnn_layer("gru", 8), V, embed_size=4)),
    "lstm": lambda: Language(d2lib.RNNModel(d2lib.rnn_layer("lstm", 8, 2), V)),
    "gpt": lambda: Language(d2lib.GPT(V, 8, 1, 2, context=6)),
    "mingru": lambda: Language(d2lib.MinGRUModel(V, 8, 1)),
    "gpt2": partial(Pretrained, "gpt2"),
    "llama": partial(Pretrained, "llama"),
    "seq2seq": partial(recurrent, d2lib.Seq2SeqDecoder),
    "attention": partial(recurrent, d2lib.Seq2SeqAttentionDecoder),
    "transformer": partial(transformer, d2lib.EncoderDecoder),
    "make_model": partial(transformer, d2lib.Transformer),
    **{f"{kind} classifier": partial(classifier, kind) for kind in ("bag", "lstm", "transformer")},
    "bert": bert,
    "deepar": lambda: Forecasting(d2lib.DeepAR(4, lags=(1, 3), context=4)),
}


def output_layer(model):
    """Its owner and its name."""
    return getattr(model, "decoder", model), "head" if isinstance(model, d2lib.DeepAR) else "dense"


def changes(subject):
    """Makes one change after another, and yields the name of each.

    Those that end in "again" give the results of the step before.
    """
    model = subject.model
    for param in model.collect_params().values():
        param.data()[:] = param.data().flip(0)  # no norm would show this
    yield "weights changed in place"
    model.initialize(mx.init.Normal(0.6), force_reinit=True)
    yield "weights drawn anew"

    owner, name = output_layer(model)
    outputs, inputs = getattr(owner, name).weight.shape
    setattr(owner, name, layer := nn.Dense(outputs, in_units=inputs, flatten=False))
    layer.initialize(mx.init.Normal(1))
    yield "a swapped layer"

    if not any(getattr(block, "act", None) for block in blocks_of(model)):
        adapters = d2lib.add_lora(model, 2)
        adapters.initialize()
        for param in adapters.collect_params().values():
            param.set_data(nd.random.normal(0, 0.3, param.shape))
        yield "LoRA"
        d2lib.merge_lora(model)
        model.collect_params().setattr("grad_req", "write")
        yield "LoRA merged, again"

    layer.act = nn.Activation("relu")
    yield "an added layer"
    layer.act._act_type = "softrelu"
    yield "a changed setting"
    layer.act._act_type = "tanh"

    def set_a_bias(block, inputs):
        with autograd.pause():
            block.bias.data()[0] = 3

    hook = layer.register_forward_pre_hook(set_a_bias)
    yield "a hook"
    hook.detach()

    right = nn.Dense.hybrid_forward
    layer.hybrid_forward = lambda *args, **params: -right(layer, *args, **params)
    yield "a method replaced on the layer"
    del layer.hybrid_forward

    class Doubled(nn.Dense):
        def hybrid_forward(self, *args, **params):
            return factor * right(self, *args, **params)

    layer.__class__, factor = Doubled, 2
    yield "a subclass"
    factor = -3
    yield "a variable that the subclass reads"
    layer.__class__ = nn.Dense

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nn.Dense, "hybrid_forward", wraps(right)(lambda *a, **k: right(*a, **k) / 2))
        yield "a method replaced on the class"
    yield "all that undone"

    subject.model = copy.deepcopy(model)
    model.initialize(mx.init.Zero(), force_reinit=True)
    yield "a deep copy, again"
    subject.model.cast("float64")
    yield "float64, again"
    subject.model.hybridize()
    yield "hybridized, again"


def is_same(ours, theirs):
    is_numbers = isinstance(theirs, list) and isinstance(theirs[0], float | int)
    return ours == (pytest.approx(theirs, rel=2e-3, abs=2e-4) if is_numbers else theirs)


def use(subject, when):
    """Take every route, compare it with the plain one, and return the result of a call."""
    found = {}
    for name, (route, plain) in subject.routes().items():
        found[name] = route()
        with eager():
            expected = plain()
        assert is_same(found[name], expected), (when, name, found[name], expected)
    return found["call"]


@pytest.mark.filterwarnings("ignore:.*HybridSequential", "ignore:.*input to HybridBlock")
@pytest.mark.parametrize("kind", SUBJECTS)
def test_every_route_follows_every_change(kind):
    subject = SUBJECTS[kind]()
    before = use(subject, "at first")
    for change in changes(subject):
        after = use(subject, change)
        assert is_same(after, before) == change.endswith("again"), change
        before = after


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_hook_on_any_block_fires_on_every_route(kind):
    subject, fired = SUBJECTS[kind](), set()
    use(subject, "at first")
    for path, block in named_blocks(subject.model):
        if not isinstance(block, nn.Sequential | nn.HybridSequential):  # these are only lists
            block.register_forward_hook(lambda *_, path=path: fired.add(path))
    paths = {path for path, block in named_blocks(subject.model) if block._forward_hooks}
    for name, (route, _) in subject.routes().items():
        fired.clear()
        route()
        is_search = name in ("greedy", "many", "beams")  # it calls the two halves
        assert paths - fired == ({""} if is_search else set()), name


@pytest.mark.parametrize("kind", [kind for kind in SUBJECTS if kind != "bert"])
def test_the_loops_use_graphs_which_the_model_neither_holds_nor_outlives(kind):
    subject = SUBJECTS[kind]()
    attributes = [set(vars(block)) for block in blocks_of(subject.model)]
    use(subject, "at first")
    graphs = list(_kept[subject.model][1].values())
    assert graphs and None not in graphs
    assert attributes == [set(vars(block)) for block in blocks_of(subject.model)]
    assert not any(getattr(block, "_active", False) for block in blocks_of(subject.model))
    use(subject, "a second time")
    assert set(_kept[subject.model][1].values()) == set(graphs)  # none was traced anew
    model, graph = weakref.ref(subject.model), weakref.ref(graphs[0])
    del subject, graphs
    gc.collect()
    assert model() is None and graph() is None


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_debugger_stops_in_the_model_on_every_route(kind):
    subject, stops = SUBJECTS[kind](), []
    use(subject, "at first")
    for name, (route, _) in subject.routes().items():
        stops.clear()
        sys.settrace(lambda frame, *_: stops.append(frame.f_code))
        try:
            route()
        finally:
            sys.settrace(None)
        assert nn.Dense.hybrid_forward.__code__ in stops, name


@pytest.mark.parametrize(
    ("kind", "path", "setting", "value"),
    [
        ("gpt", "", "context", 3),
        ("gpt", "blocks.0", "pre_norm", False),
        ("gpt", "norm", "eps", 10.0),
        ("llama", "blocks.0.self_norm", "eps", 10.0),
        ("make_model", "decoder.stack.blocks.0", "cross", False),
    ],
)
def test_the_models_own_settings_are_followed(kind, path, setting, value):
    subject = SUBJECTS[kind]()
    before = use(subject, "at first")
    setattr(dict(named_blocks(subject.model))[path], setting, value)
    assert not is_same(use(subject, setting), before)


@pytest.mark.parametrize("kind", ["gru", "seq2seq"])
def test_a_recurrent_layers_own_forward_is_called(kind):
    subject = SUBJECTS[kind]()
    before = use(subject, "at first")
    layer = subject.model.rnn if kind == "gru" else subject.model.decoder.layers[0]
    right = layer.hybrid_forward
    layer.hybrid_forward = lambda F, X, *args, **params: right(F, -X, *args, **params)
    assert not is_same(use(subject, "overridden"), before)


def test_a_function_that_is_replaced_in_its_module_or_given_a_print_runs(monkeypatch, capsys):
    subject = SUBJECTS["gpt"]()
    before = use(subject, "at first")
    with monkeypatch.context() as patch:
        patch.setattr("d2lib.models.attention.rotate", lambda X, *_: X * float(len(X) > 0))
        assert not is_same(use(subject, "without RoPE"), before)
    right = d2lib.Rotary.__init__
    with monkeypatch.context() as patch:
        patch.setattr(d2lib.Rotary, "__init__", lambda *args, **options: right(*args, 2, **options))
        assert not is_same(use(subject, "with another base"), before)
    edited = dict(vars(sys.modules["d2lib.models.layers"]))
    exec("def hybrid_forward(self, F, X): return print(X) or X", edited)
    monkeypatch.setattr(d2lib.RMSNorm, "hybrid_forward", edited["hybrid_forward"])
    subject.routes()["short sample"][0]()
    assert capsys.readouterr().out.count("<NDArray") == 3 * 7


@pytest.mark.parametrize("kind", ["gpt", "make_model", "attention"])
def test_attention_weights_are_those_of_the_last_call_or_none(kind):
    subject = SUBJECTS[kind]()
    routes = subject.routes()
    attentions = [b for b in blocks_of(subject.model) if "attention_weights" in vars(b)]
    routes["training"][1]()
    expected = [values(attention.attention_weights) for attention in attentions]
    routes["long sample" if kind == "gpt" else "greedy"][0]()
    assert all(attention.attention_weights is None for attention in attentions)
    routes["training"][0]()
    for attention, weights in zip(attentions, expected):
        assert is_same(values(attention.attention_weights), weights)


@pytest.mark.parametrize("kind", ["gru", "gpt", "mingru", "llama", "attention", "transformer"])
def test_a_state_that_is_continued_twice_gives_two_right_results(kind):
    model = SUBJECTS[kind]().model
    is_translator = hasattr(model, "decoder")
    step = model.decoder if is_translator else model

    def begin():
        return model.begin(SOURCE[:1], LENGTHS[:1]) if is_translator else model.begin_state(1)

    _, shared = step(nd.array([[1, 3]]), begin())
    branches = [step(nd.array([[token]]), shared)[1] for token in (4, 5)]
    for token, state in zip((4, 5), branches):
        whole = values(step(nd.array([[1, 3, token, 6]]), begin())[0])
        last = values(step(nd.array([[6]]), state)[0])
        assert is_same(last, whole[-len(last) :])


def test_two_streams_that_are_read_in_turns_each_answer_as_alone():
    lm = Pretrained("llama").lm
    questions = "My name is Ada.", "What is my name?"
    alone = [lm.chat(question, length=12) for question in questions]
    pieces = zip_longest(*(lm.stream_chat(q, length=12) for q in questions), fillvalue="")
    assert list(map("".join, zip(*pieces))) == alone and alone[0] != alone[1]


def test_one_switch_turns_the_graphs_off(monkeypatch):
    model = SUBJECTS["gru"]().model
    assert Graphs(model)
    monkeypatch.setenv("D2LIB_TUNING", "0")
    assert not Graphs(model)


def test_an_own_model_whose_state_is_a_bare_array_writes_and_is_scored():
    class Bigram(nn.Block):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(V, V)

        def begin_state(self, batch_size, ctx=None):
            return nd.zeros((batch_size, 3), ctx)

        def forward(self, X, state):
            return self.table(X.T.reshape(-1)), state

    for name, (route, plain) in Language(Bigram()).routes().items():
        assert is_same(route(), plain()), name


def test_a_debugger_that_only_listens_leaves_the_graphs_on(monkeypatch):
    model, found = SUBJECTS["gru"]().model, []
    debugger = SimpleNamespace(breakpoints={})  # as debugpy's is, with a dictionary for each file
    monkeypatch.setitem(
        sys.modules, "pydevd", SimpleNamespace(get_global_debugger=lambda: debugger)
    )
    sys.settrace(lambda *_: None)
    try:
        for debugger.breakpoints["cell.py"] in {}, {3: "a breakpoint"}:
            found.append(bool(Graphs(model)))
    finally:
        sys.settrace(None)
    assert found == [True, False]


def test_an_own_cell_in_the_librarys_scratch_network_runs_at_every_step(monkeypatch):
    steps = []
    cell = lambda *args: steps.append(0) or d2lib.cells.rnn_cell(*args)  # noqa: E731
    with monkeypatch.context() as patch:
        patch.setitem(d2lib.cells.CELLS, "rnn", (cell, 1, 1))
        rnn, get_params, init_state = d2lib.scratch_model("rnn", V, 4)
    d2lib.predict_rnn("a", 120, rnn, get_params(), init_state, 4, VOCAB, None)
    assert len(steps) == 120


def test_a_chat_goes_on_in_a_deep_copy():
    subject = Pretrained("llama")
    subject.lm.chat(subject.FIRST, length=4)
    answers = [lm.chat(subject.SECOND, length=4) for lm in (copy.deepcopy(subject.lm), subject.lm)]
    assert answers[0] == answers[1]
