"""Other tokens than characters, and other sources than one file."""

import gzip
import io
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
from mxnet import nd

import d2lib
from d2lib.data.texts.items import split_items
from d2lib.recipes.language.data import split_texts
from d2lib.recipes.language.settings import Settings

SMALL = ["--num-hiddens", 24, "--epochs", 2]
pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")


def sentences(count, seed=0):
    """The verb agrees with a noun that is six words back, too far for a 5-gram."""
    rng = random.Random(seed)
    filler = [f"w{letter}" for letter in "abcdefgh"]
    lines = []
    for _ in range(count):
        noun, verb = rng.choice([("cat", "purrs"), ("dog", "barks"), ("cow", "moos")])
        lines.append(f"The {noun} {' '.join(rng.choices(filler, k=5))} {verb}.\n")
    return "".join(lines)


NAMES = ["".join(parts) for parts in itertools.product("bdklmnrst", "aeio", "lnr", ["a", "ia"])]


def test_a_word_model_beats_kneser_ney_and_writes_spaced_words(ctx):
    lines = []
    trained = d2lib.train_language_model(
        text=sentences(700), words=True, num_hiddens=48, epochs=12, dropout=0, batch_size=8,
        lr=0.02, ctx=ctx, report=lines.append, out="run",
    )  # fmt: skip
    assert d2lib.perplexity(min(trained.valid_losses)) < 0.9 * float(lines[0].split()[-1])
    loaded = d2lib.load_language_model("run", ctx)
    assert loaded.model.dense.weight is loaded.model.embedding.weight
    written = loaded.sample("The dog wa wb wc wd we", 5, temperature=0)
    assert written == "The dog wa wb wc wd we barks.\nThe " + written[-3:]
    assert loaded.evaluate("The cat zebra.\n")["unknown"] == 1 / 5


@pytest.mark.parametrize("model", ["gru", "gpt", "mingru"])
def test_every_word_model_is_tied_and_its_parameters_count_once(model):
    options = {"words": True, "model": model, "num_hiddens": 16, "epochs": 1}
    trained = d2lib.train_language_model(text=sentences(40), out="run", **options)
    assert trained.model.dense.weight is trained.model.embedding.weight
    count = sum(p.data().size for p in trained.model.collect_params().values())
    assert d2lib.compare_runs(["run"]).rows[0]["parameters"] == count


def test_a_pretokenized_file_is_taken_as_it_is(cli):
    # The layout of the Penn Treebank's files: a space at both ends of each line.
    Path("train.txt").write_text(" mr. <unk> is N years old \n Once the u.s. 's <unk> \n" * 20)
    Path("valid.txt").write_text(" the u.s. is <unk> \n is old \n")
    assert (
        cli("train", "train.txt", "--words", "--valid", "valid.txt", "--out", "r", *SMALL)[0] == 0
    )
    trained = d2lib.load_language_model("r")
    assert set(trained.vocab) == {*Path("train.txt").read_text().split(), "\n"}
    ids = trained.vocab[["the", "u.s.", "is", "<unk>", "\n", "is", "old", "\n"]]
    assert d2lib.evaluate_loss(trained.model, ids) == pytest.approx(min(trained.valid_losses))


@pytest.mark.parametrize("split", [str.split, d2lib.tokenize])
def test_the_lesson_functions_space_the_words_of_a_word_vocabulary(split, capsys):
    tokens = split("the time machine ran " * 30)
    vocab = d2lib.Vocab(tokens)
    rnn, get_params, init_state = d2lib.scratch_model("gru", len(vocab), 16)
    d2lib.train_and_predict_rnn(
        rnn, get_params, init_state, 16, vocab[tokens], vocab, None, False, 20, 5, 3, 1, 4,
        ["the time"], pred_len=3,
    )  # fmt: skip
    assert capsys.readouterr().out.endswith(" - the time machine ran the\n")
    model = d2lib.RNNModel(d2lib.rnn_layer("gru", 4), len(vocab))
    model.initialize()
    tables = vocab.idx_to_token, vocab.token_to_idx
    assert (
        len(d2lib.predict_rnn_gluon("the time ", 3, model, len(vocab), None, *tables).split(" "))
        == 5
    )


def test_the_lesson_functions_cut_a_prefix_into_the_byte_pairs_of_their_vocabulary():
    text = "low lower lowest " * 3
    vocab, read = d2lib.BytePairEncoder.train(text, 5).vocab(text), []

    def rnn(inputs, state, params):
        read.extend(vocab.to_tokens(X.argmax(axis=1))[0] for X in inputs)
        return inputs, state

    d2lib.predict_rnn("low lower", 1, rnn, [], lambda *_: (), 1, vocab, None)
    assert read == vocab.tokenizer.tokenize("low lower") and len(read) < 5


def test_files_a_folder_and_standard_input_give_the_same_run(cli, monkeypatch):
    one, two = sentences(60, 1), sentences(30, 2)
    for name in "books/more", "books/.ipynb_checkpoints":
        Path(name).mkdir(parents=True)
    Path("books/a.txt").write_bytes(one.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("books/more/b.txt.gz").write_bytes(gzip.compress(two.encode()))
    Path("books/.ipynb_checkpoints/a-checkpoint.txt").write_text("stale")
    Path("books/cover.png").write_bytes(b"\x89PNG\0")
    assert "cover.png" in cli("train", "books", "--out", "folder", *SMALL)[2]
    cli("train", "books/a.txt", "books/more/b.txt.gz", "books/a.txt", "--out", "files", *SMALL)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(one.encode())))
    cli("train", "-", "books/more", "--out", "piped", *SMALL)
    first, *others = (d2lib.load_checkpoint(r).history.losses for r in ("folder", "files", "piped"))
    assert others == [first, first]

    monkeypatch.chdir("books")
    for run in "../folder", "../files":
        assert cli("train", "--resume", "--out", run, "--epochs", 3)[0] == 0
        assert d2lib.load_checkpoint(run).history.epochs == 3
    assert "standard input" in cli("train", "--resume", "--out", "../piped")[2]


def test_every_file_is_both_trained_on_and_held_out():
    letters = np.random.default_rng(0).choice
    big, small = (
        "".join(letters(list(kind), n)) for kind, n in (("abcdefgh ", 5000), ("stuvwxyz ", 300))
    )
    train, held_out, _ = split_texts([big, small], None, Settings())
    assert train.count("z") + held_out.count("z") == small.count("z")
    assert train.count("z") > held_out.count("z") > 0 and "a" in held_out


def random_lines(count):
    rng = random.Random(0)
    return ["".join(rng.choices("abcdefghij", k=rng.randint(5, 60))) for _ in range(count)]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("key", [len, str], ids=["by length", "by the alphabet"])
def test_a_sorted_file_is_held_out_from_its_start_to_its_end(key, reverse):
    lines = sorted(random_lines(3000), key=key, reverse=reverse)
    train, held_out, _ = split_texts(["\n".join(lines)], None, Settings())
    places = [lines.index(line) for line in held_out.split()]
    assert len(places) == 300 and places[0] < 300 and places[-1] > 2700
    assert train.split() == [line for i, line in enumerate(lines) if i not in places]


@pytest.mark.parametrize("start", ["", "{:05} ", "2020-01-01 00:00:{:04} INFO "])
def test_lines_that_are_unsorted_or_only_numbered_keep_their_last_tenth(start):
    text = "\n".join(start.format(i) + line for i, line in enumerate(random_lines(3000)))
    assert split_texts([text], None, Settings()) == (*d2lib.split_corpus(text), 0)


def test_a_validation_file_in_the_folder_is_not_trained_on(cli):
    Path("data").mkdir()
    Path("data/train.txt").write_text(sentences(40))
    Path("data/valid.txt").write_text(sentences(5, 1))
    cli("train", "data", "--valid", "data/valid.txt", "--out", "a", *SMALL)
    cli("train", "data/train.txt", "--valid", "data/valid.txt", "--out", "b", *SMALL)
    a, b = (d2lib.load_checkpoint(run).history for run in "ab")
    assert a.losses == b.losses
    scores = json.loads(cli("evaluate", "a", "data/valid.txt", "--json")[1])
    assert scores["loss"] == pytest.approx(min(a.valid_losses))
    assert cli("train", "--resume", "--out", "b", "--epochs", 3)[0] == 0


@pytest.mark.parametrize("model", ["gru", "gpt"])
def test_a_list_of_a_hundred_names_trains_and_whole_new_ones_are_written(cli, model):
    names = random.Random(0).sample(NAMES, 100)
    Path("names.txt").write_text("\r\n".join(sorted(names)) + "\r\n\r\n")
    options = ["--model", model, "--num-hiddens", 32, "--epochs", 12]
    assert cli("train", "names.txt", "--lines", "--out", "run", *options)[0] == 0
    status, out, err = cli("sample", "run", "--count", 20, "--seed", 0, "--temperature", 0.6)
    written = out.splitlines()
    assert status == 0 and len(written) == 20 and sum(name in NAMES for name in written) >= 15
    assert err.startswith(f"{sum(name not in names for name in written)} of 20 are new")
    assert all(name.startswith("ka") for name in cli("sample", "run", "--prefix", "ka")[1].split())
    assert names[0] not in json.dumps(d2lib.load_checkpoint("run").vocabs)


def test_an_item_is_scored_alone_with_its_end(ctx):
    trained = d2lib.train_language_model(
        text="\n".join(NAMES), lines=True, num_hiddens=8, epochs=1, ctx=ctx
    )
    total = 0
    for name in "bala", "k", "tonia":
        ids = trained.encode(f"\n{name}\n")
        total -= (
            nd.pick(nd.log_softmax(trained.logits(ids[:-1])), nd.array(ids[1:], ctx))
            .sum()
            .asscalar()
        )
    scores = trained.evaluate("bala\n\nk\n  tonia")
    assert scores["loss"] == scores["loss_per_character"] == pytest.approx(total / 13, rel=1e-5)


def test_no_item_is_on_both_sides_of_the_split():
    train, held_out = split_items(NAMES + [name.title() for name in NAMES])
    assert len(held_out) == 2 * round(len(NAMES) / 10)
    assert not {name.lower() for name in train} & {name.lower() for name in held_out}
    assert len({name[0].lower() for name in held_out}) > 5  # not the end of the sorted list


@pytest.mark.parametrize("length", [20, 33, 150, 1000])
def test_a_short_text_gets_smaller_batches(length):
    trained = d2lib.train_language_model(text=sentences(40)[:length], num_hiddens=8, epochs=2)
    assert trained.losses[1] < trained.losses[0] and trained.valid_losses


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.txt", "--words", "--merges", 5], "--words or --merges"),
        (["a.txt", "--lines"], "over 1,000 characters"),
        (["a.txt", "--valid", "a.txt"], "is the training text"),
        (["a.txt", "--valid", "nothing.txt"], "no file nothing.txt"),
        (["a.txt", "--lora", 4], "pretrained model"),
        (["a.txt", "--init", "runs/typo"], "not the folder of a saved run"),
        (["empty"], "holds no file"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_run(cli, arguments, message):
    Path("a.txt").write_text(sentences(50).replace("\n", " "))
    Path("empty").mkdir()
    status, _, err = cli("train", *arguments, "--out", "run")
    assert status == 1 and message in err and err.count("\n") == 1 and not Path("run").exists()
