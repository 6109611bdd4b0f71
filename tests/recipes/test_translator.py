import io
import json
import os
import subprocess
import sys
import threading
from itertools import product

import pytest
import sacrebleu
from numpy.testing import assert_array_equal

import d2lib as d2l
from d2lib.recipes.translation.settings import default_settings

NOUNS = {
    "cat": "le chat",
    "dog": "le chien",
    "tree": "l'arbre",
    "bird": "l'oiseau",
    "bed": "le lit",
}
COLOURS = {"red": "rouge", "black": "noir", "green": "vert", "blue": "bleu"}
PEOPLE = {
    "I see": "Je vois",
    "We see": "Nous voyons",
    "I want": "Je veux",
    "We want": "Nous voulons",
}
PAIRS = [
    (f"{who} the {colour} {noun}!", f"{PEOPLE[who]} {NOUNS[noun]} {COLOURS[colour]} !")
    for who, colour, noun in product(PEOPLE, COLOURS, NOUNS)
]
SMALL = {"num_hiddens": 32, "num_layers": 1, "batch_size": 16, "lr": 0.02}


@pytest.fixture(scope="module", params=["transformer", "attention"])
def trained(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("translator") / "run"
    return d2l.train_translator(
        pairs=PAIRS, model=request.param, epochs=30, dropout=0, out=out, **SMALL
    )


@pytest.fixture
def translate(cli, monkeypatch):
    def call(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), "ascii"))
        return cli("translate", *arguments)

    return call


def write_pairs(path, pairs):
    path.write_text("".join(f"{a}\t{b}\n" for a, b in pairs), "utf-8")
    return path


def test_unseen_sentences_become_readable_text(trained, ctx):
    sentences, references = map(list, zip(*trained.valid_pairs))
    loaded = d2l.load_translator(trained.folder, ctx)
    assert loaded.translate(sentences) == loaded.translate(sentences, beam_size=3) == references
    weights, source, target = loaded.align(sentences[0])
    assert weights.context == ctx and weights.shape[-2:] == (len(target), len(source))


def test_each_line_in_gives_one_line_out(trained, translate):
    lines = ["\ufeffI see the red tree!", "", "Zoë flibbers\u2028on", "cat " * 5000, "  ", "dog"]
    status, out, err = translate("\r\n".join(lines).encode(), trained.folder, "--beam", 2)
    found = out.split("\n")[:-1]
    assert status == 0 and found[0] == "Je vois l'arbre rouge !" and "<" not in out
    assert len(found) == 6 and found[1] == found[4] == "" and "first 64 tokens" in err
    assert translate(b"", trained.folder)[:2] == (0, "")


def test_input_in_another_encoding_needs_its_name(trained, translate):
    data = "I see the red tree!\n".encode("utf-16")
    status, out, err = translate(data, trained.folder)
    assert (status, out) == (1, "") and "--encoding" in err
    assert translate(data, trained.folder, "--encoding", "utf-16")[1] == "Je vois l'arbre rouge !\n"
    assert "not a text encoding" in translate(data, trained.folder, "--encoding", "nope")[2]


def test_evaluate_is_sacrebleu_of_what_translate_prints(trained, translate, cli, tmp_path):
    pairs = [(a, b.replace("rouge", "Rouge vif")) for a, b in PAIRS[:30]]
    lines = translate("\n".join(a for a, _ in pairs).encode(), trained.folder)[1].splitlines()
    expected = sacrebleu.corpus_bleu(lines, [[b for _, b in pairs]], lowercase=True).score
    out = cli("evaluate", trained.folder, write_pairs(tmp_path / "test.tsv", pairs), "--json")[1]
    assert 0 < expected < 100 and json.loads(out)["bleu"] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["transformer", "attention"])
def test_a_resumed_run_equals_an_unbroken_one(model, tmp_path):
    source = write_pairs(tmp_path / "pairs.tsv", PAIRS)
    options = {"model": model, "epochs": 2, "dropout": 0.2, **SMALL}

    def interrupt(line):
        if line.startswith("epoch 2"):
            raise KeyboardInterrupt

    d2l.train_translator(source, out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        d2l.train_translator(source, out="broken", report=interrupt, **options)
    d2l.train_translator(out="broken", resume=True)
    whole, resumed = (d2l.load_checkpoint(name).weights for name in ("whole", "broken"))
    for name in whole:
        assert_array_equal(whole[name], resumed[name])


def test_the_command_trains_on_two_files_and_counts_long_pairs(cli, tmp_path):
    for name, lines in zip(("en", "fr"), zip(*PAIRS[:12], ("go " * 70, "va"))):
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    status, out, err = cli(
        "train-translator", "en", "--target", "fr", "--epochs", 1, "--num-hiddens", 8
    )
    assert status == 0 and "held-out BLEU" in out and "1 of 13 pairs are longer" in err
    assert d2l.load_translator("runs/transformer-1").settings.num_hiddens == 8


@pytest.mark.parametrize(
    "options",
    [("--model", "gru"), ("--epochs", 0), ("--num-hiddens", 30), ("--max-len", 3), ("--resume",)],
)
def test_a_mistake_is_one_line_and_leaves_no_run(options, cli, tmp_path):
    status, out, err = cli("train-translator", write_pairs(tmp_path / "pairs.tsv", PAIRS), *options)
    assert (status, out, len(err.splitlines())) == (1, "", 1) and not (tmp_path / "runs").exists()


def test_a_small_file_gets_small_batches_more_epochs_and_dropout():
    small, large = default_settings({}, 300, 400), default_settings({}, 50_000, 6000)
    assert small.batch_size < large.batch_size and small.epochs > large.epochs
    assert small.dropout > large.dropout


def test_a_large_file_trades_epochs_for_a_layer_unless_the_layers_are_chosen():
    deep, chosen = (default_settings(c, 160_000, 20_000) for c in ({}, {"num_layers": 2}))
    assert (deep.num_layers, deep.epochs, chosen.num_layers, chosen.epochs) == (3, 3, 2, 5)


def test_a_line_of_several_sentences_is_translated_whole(trained, translate):
    data = b"I see the\rred tree! We want the blue bed!\nI see the red zebra!\n"
    status, out, err = translate(data, trained.folder)
    assert out.splitlines()[0] == "Je vois l'arbre rouge ! Nous voulons le lit bleu !"
    assert (status, len(out.splitlines())) == (0, 2) and "does not know 'zebra'." in err


@pytest.mark.parametrize("penalty", [1000, "nan", -1])
def test_a_wild_length_penalty_is_one_line(trained, translate, penalty):
    status, out, err = translate(b"I see!\n", trained.folder, "--length-penalty", penalty)
    assert (status, out, err.count("\n")) == (1, "", 1) and "length_penalty" in err


def test_each_line_of_a_pipe_that_stays_open_is_answered(trained):
    command = [sys.executable, "-m", "d2lib", "translate", trained.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(240, process.kill)  # if no answer comes
        watchdog.start()
        answers = []
        for sentence, _ in PAIRS[:2]:
            process.stdin.write(f"{sentence}\n".encode())
            process.stdin.flush()
            answers.append(process.stdout.readline().decode())
        watchdog.cancel()
    assert answers == [translation + os.linesep for _, translation in PAIRS[:2]]


def test_a_run_remembers_how_its_file_is_laid_out(cli, tmp_path, monkeypatch):
    write_pairs(tmp_path / "pairs.tsv", [("Theirs", "Ours"), *((b, a) for a, b in PAIRS)])
    options = "--header", "--columns", "2,1", "--num-hiddens", 8, "--epochs", 1, "--out", "run"
    assert cli("train-translator", "pairs.tsv", *options)[0] == 0
    monkeypatch.chdir(tmp_path / "run")
    resumed = d2l.train_translator(out=".", resume=True, epochs=2)
    assert "cat" in resumed.source_words and "ours" not in resumed.source_words
