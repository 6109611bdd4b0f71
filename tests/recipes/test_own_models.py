"""A learner's own network with all the tools, fine-tuning, and saving from Python."""

import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from mxnet import gluon, nd

import d2lib
from d2lib.recipes.language.networks import initialize_model, start_from
from d2lib.training.runs import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")

CELL = """
from pathlib import Path
from mxnet import gluon, nd
import d2lib

Path("it-ran").touch()

def leaky(vocab_size, num_hiddens=24):
    def get_params():
        shapes = [(vocab_size, num_hiddens), (num_hiddens, num_hiddens), (num_hiddens, vocab_size)]
        return [nd.random.normal(0, 0.2, shape) for shape in shapes]

    def rnn(inputs, state, params):
        (W_x, W_h, W_out), (H,), outputs = params, state, []
        for X in inputs:
            H = 0.2 * H + nd.tanh(nd.dot(X, W_x) + nd.dot(H, W_h))
            outputs.append(nd.dot(H, W_out))
        return outputs, (H,)

    def init_state(batch_size, num_hiddens, ctx):
        return (nd.zeros((batch_size, num_hiddens), ctx),)

    return d2lib.ScratchBlock(rnn, get_params, init_state, num_hiddens, vocab_size)

class Deferred(gluon.Block):
    def __init__(self, size, outputs):
        super().__init__()
        self.table, self.out = gluon.nn.Embedding(size, 8), gluon.nn.Dense(outputs)
    def begin_state(self, batch_size, ctx):
        return []
    def forward(self, X, state):
        return self.out(self.table(X.T.reshape(-1))), state

def bigram(vocab_size):
    return Deferred(vocab_size, vocab_size)

def misshapen(vocab_size):
    return Deferred(vocab_size, 3)

def broken(vocab_size):
    return undefined_name

def no_block(vocab_size):
    return 3
"""
PHRASES = ["the cat", "a mat", "sat on", "big dog", "we run", "you fly", "I win", "no fur"]
TEXT = " ".join(random.Random(0).choices(PHRASES, k=300))
QUICK = {"batch_size": 8, "num_steps": 8, "lr": 0.02}


@pytest.fixture(autouse=True)
def files():
    Path("cell.py").write_text(CELL)
    Path("book.txt").write_text(TEXT)


@pytest.mark.parametrize("function", ["leaky", "bigram"])
def test_a_cell_in_a_file_trains_resumes_to_the_same_weights_and_samples(cli, function):
    model = f"cell.py:{function}"
    whole = d2lib.train_language_model("book.txt", model=model, epochs=3, out="whole", **QUICK)
    assert whole.valid_losses[-1] < 0.6 * np.log(len(whole.vocab))

    def stop(line):
        if line.startswith("epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        d2lib.train_language_model(
            "book.txt", model=model, epochs=3, out="run", report=stop, **QUICK
        )
    Path("it-ran").unlink()
    for command in (
        ["sample", "run"],
        ["evaluate", "run", "book.txt"],
        ["train", "--resume", "--out", "run"],
    ):
        status, _, err = cli(*command)
        assert status == 1 and f"--model FILE.py:{function}" in err
    assert cli("compare", "run")[0] == 0 and not Path("it-ran").exists()

    assert cli("train", "--resume", "--out", "run", "--model", model)[0] == 0
    resumed, unbroken = (d2lib.load_checkpoint(name).weights for name in ("run", "whole"))
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)
    out = cli(
        "sample", "run", "--model", model, "--prefix", "c", "--length", 2, "--temperature", 0
    )[1]
    assert out == "cat\n"


def test_it_races_on_the_scoreboard():
    ticks = iter(range(10**6))
    models = ["kneser-ney", "cell.py:leaky", lambda size: d2lib.MinGRUModel(size, 8, 1)]
    board = d2lib.scoreboard("book.txt", 30, models=models, seeds=1, clock=lambda: next(ticks))
    assert list(board.entries) == ["kneser-ney", "leaky", "<lambda>"]
    assert board.entries["leaky"].losses[0, -1] < board.entries["leaky"].losses[0, 0]
    assert "| leaky " in repr(board) and len(board.plot().legends[0].get_texts()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cell.py"], "FILE.py:FUNCTION"),
        (["other.py:f"], "no file other.py"),
        (["cell.py:absent"], "no function absent"),
        (
            ["cell.py:broken"],
            f"cell.py, line {CELL.splitlines().index('    return undefined_name') + 1}: NameError",
        ),
        (["cell.py:no_block"], "must return a Gluon block"),
        (["cell.py:misshapen"], "logits of shape (6, 3)"),
        (["cell.py:bigram", "--num-hiddens", 9], "no effect"),
    ],
)
def test_a_mistake_in_it_is_named(cli, arguments, message):
    status, _, err = cli("train", "book.txt", "--out", "run", "--model", *arguments)
    assert status == 1 and message in err.splitlines()[-1] and not Path("run").exists()


def test_a_gpt_takes_another_attention(ctx):
    class Nearest(d2lib.MultiHeadAttention):
        def scores(self, queries, keys):
            assert queries.shape[3] == 4  # arrays, with shapes
            return -(queries.expand_dims(3) - keys.expand_dims(2)).square().sum(axis=4)

    def make(vocab_size, num_steps=8):
        return d2lib.GPT(vocab_size, 16, 1, context=num_steps, attention=Nearest)

    trained = d2lib.train_language_model("book.txt", model=make, epochs=4, ctx=ctx, **QUICK)
    assert isinstance(trained.model.blocks[0].self_attention, Nearest)
    assert trained.sample("the c", 2, temperature=0) == "the cat" and d2lib.audit(trained.model)
    with pytest.raises(d2lib.InputError, match="subclass"):
        d2lib.GPT(5, attention=d2lib.DotProductAttention)


@pytest.mark.parametrize("tokens", [{}, {"merges": 4}, {"words": True}])
def test_fine_tuning_extends_the_vocabulary_and_leaves_the_first_run_alone(tokens, ctx):
    small = {"num_hiddens": 16, "ctx": ctx, "dropout": 0, **QUICK, **tokens}
    base = d2lib.train_language_model("book.txt", epochs=12, out="base", **small)
    before = Path("base/checkpoint.zip").read_bytes()
    new = TEXT[:600].replace("mat", "müt")
    tuned = d2lib.train_language_model(
        text=new, init="base", epochs=1, dropout=0, out="new", ctx=ctx, **QUICK
    )
    alone = d2lib.train_language_model(text=new, epochs=1, **small)
    assert tuned.losses[0] < alone.losses[0]
    assert list(tuned.vocab)[: len(base.vocab)] == list(base.vocab)
    assert list(tuned.vocab)[len(base.vocab) :] in (["ü"], ["müt"])
    assert Path("base/checkpoint.zip").read_bytes() == before
    with pytest.raises(d2lib.InputError, match="has num_hiddens 16, not 32"):
        d2lib.train_language_model(text=new, init="base", num_hiddens=32)
    shutil.rmtree("base")
    assert (
        d2lib.train_language_model(text=new, out="new", resume=True, epochs=2).history.epochs == 2
    )


def test_a_larger_vocabulary_keeps_the_logits_of_the_old_tokens(ctx):
    old, new = (initialize_model(d2lib.RNNModel(d2lib.rnn_layer("gru", 4), n), ctx) for n in (5, 7))
    start_from(old, new)
    before, after = (
        m(nd.array([[1, 4, 2]], ctx), m.begin_state(1, ctx=ctx))[0].asnumpy() for m in (old, new)
    )
    np.testing.assert_allclose(after[:, :5], before, atol=1e-6)
    np.testing.assert_allclose(after[:, 6], before.mean(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda size: d2lib.RNNModel(d2lib.rnn_layer("lstm", 8, 2), size),
        lambda size: d2lib.RNNModel(d2lib.rnn_layer("rnn", 8), size, embed_size=8, tie=True),
        lambda size: d2lib.GPT(size, 8, 1, 2, context=5),
        lambda size: d2lib.MinGRUModel(size, 8, 3),
    ],
)
def test_a_model_from_the_lessons_is_saved_as_a_run(make, cli):
    ids, vocab = d2lib.load_corpus("book.txt")
    tables = vocab.idx_to_token, vocab.token_to_idx
    result = d2lib.train_and_predict_rnn_gluon(
        make(len(vocab)), 8, len(vocab), None, ids, *tables, 1, 8, 1, 1, 16, 1, 1, []
    )
    d2lib.save_language_model("run", result, vocab)
    d2lib.save_language_model("bare", result.model, vocab)
    for folder in "run", "bare":
        loss = d2lib.load_language_model(folder).evaluate("book.txt")["loss"]
        assert loss == pytest.approx(d2lib.evaluate_loss(result.model, ids), rel=1e-5)
    assert "--init" in cli("train", "book.txt", "--resume", "--out", "run")[2]
    assert cli("train", "book.txt", "--init", "run", "--epochs", 1)[0] == 0
    with pytest.raises(d2lib.InputError, match="never overwritten"):
        d2lib.save_language_model("run", result, vocab)


def test_a_recipe_s_result_is_saved_afterwards():
    trained = d2lib.train_language_model("book.txt", epochs=1, num_hiddens=8)
    loaded = d2lib.load_language_model(trained.save("run"))
    assert loaded.evaluate("a cat") == trained.evaluate("a cat") and loaded.losses == trained.losses


@pytest.mark.parametrize("kind", ["my-experiment", "language-model"])
def test_a_run_of_one_s_own_program_is_not_called_damaged(kind, cli):
    model = initialize_model(d2lib.MinGRUModel(4, 4, 1), d2lib.try_gpu())
    run = RunFolder("run", kind)
    run.configure({"epochs": 1}, {"seed": 0}, {"source": None, "digest": ""})
    run.track(model, {"text": list("abcd")})
    task = d2lib.NextTokenTask(model, model.begin_state, np.arange(40) % 4, 2, 4, None)
    d2lib.fit(
        task.loss,
        task.batches,
        d2lib.FusedAdamW([p.data() for p in model.collect_params().values()], 0.1),
        1,
        run=run,
    )
    status, _, err = cli("sample", "run")
    assert (
        status == 1 and "damaged" not in err and ("my-experiment" in err or "restore_best" in err)
    )
    assert cli("compare", "run")[0] == 0


def recurrent(vocab_size, activation="tanh", **options):
    return d2lib.RNNModel(gluon.rnn.RNN(8, activation=activation, **options), vocab_size)


def test_a_model_that_reads_the_next_token_is_refused_before_training():
    peeks = partial(recurrent, bidirectional=True)
    with pytest.raises(d2lib.InputError, match="reads the future.*bidirectional"):
        d2lib.train_language_model(text=d2lib.load_text()[:500], model=peeks, out="run")
    assert not Path("run").exists()


def test_a_run_opens_with_the_same_network_under_any_name_and_with_no_other():
    text = d2lib.load_text()[:500]
    trained = d2lib.train_language_model(text=text, model=recurrent, epochs=1, out="run")
    for folder in "run", trained.save("copy"):
        renamed = d2lib.load_language_model(folder, model=lambda size: recurrent(size))
        assert renamed.evaluate(text) == trained.evaluate(text)
        with pytest.raises(d2lib.InputError, match="builds another model"):
            d2lib.load_language_model(folder, model=partial(recurrent, activation="relu"))


def test_save_merges_adapters_and_refuses_what_could_not_be_opened():
    lm = d2lib.train_language_model(text=d2lib.load_text()[:500], num_hiddens=8, epochs=1)
    adapters = d2lib.add_lora(lm.model, 2)
    with pytest.raises(d2lib.InputError, match="no values yet"):
        lm.save("run")
    adapters.initialize()
    lm.model.dense.up.weight.set_data(nd.random.normal(shape=lm.model.dense.up.weight.shape))
    for folder in lm.save("run"), d2lib.save_language_model("block", lm.model, lm.vocab):
        saved = d2lib.load_language_model(folder).logits([1, 2]).asnumpy()
        np.testing.assert_allclose(saved, lm.logits([1, 2]).asnumpy(), atol=1e-5)
    del lm.model.dense
    lm.model.dense = gluon.nn.Dense(len(lm.vocab), in_units=8, use_bias=False)
    lm.model.dense.initialize()
    with pytest.raises(d2lib.InputError, match="dense.bias is no longer"):
        lm.save("other")
    assert not Path("other").exists()
