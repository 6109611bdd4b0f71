"""Runs that each format version really saved, on generated text. Never save them anew."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from mxnet import gluon

import d2lib

VERSION_1 = Path(__file__).with_name("version1")
TEXT = "the cat sat on a mat. " * 40


@pytest.mark.parametrize(("name", "loss"), [("gru", 0.91655), ("gpt", 1.29484), ("mingru", 0.7549)])
def test_a_language_model_scores_as_it_did_and_trains_on(name, loss):
    shutil.copytree(VERSION_1 / name, "run")
    saved = d2lib.load_language_model("run")
    assert saved.evaluate(TEXT[:100])["loss"] == pytest.approx(loss, abs=1e-4)
    resumed = d2lib.train_language_model(text=TEXT, out="run", resume=True, epochs=3)
    assert resumed.losses[:2] == saved.losses and resumed.losses[2] < saved.losses[1]


@pytest.mark.parametrize(
    ("name", "output", "weight"),
    [("transformer", "Je vois le chat.", 0.69882), ("attention", "Je vois le..", 0.30472)],
)
def test_a_translator_answers_as_it_did(name, output, weight):
    translator = d2lib.load_translator(VERSION_1 / name)
    assert translator.translate("I see the cat.") == output
    strongest = translator.align("I see the cat.").weights.max().asscalar()
    assert strongest == pytest.approx(weight, abs=1e-4)


PAIRS = [
    (f"I see the {colour} {noun}.", f"Je vois le {nom} {couleur}.")
    for colour, couleur in [("red", "rouge"), ("black", "noir"), ("green", "vert")]
    for noun, nom in [("cat", "chat"), ("dog", "chien"), ("bed", "lit")]
]
MARKER = "*** {} OF THE PROJECT GUTENBERG EBOOK CATS ***\n"
BOOK = (
    MARKER.format("START")
    + "the cafe\u0301 cat sat on a mat.\n" * 30
    + MARKER.format("END")
    + "Licence\n"
)


def train_network(**options):
    X = np.sin(np.arange(96.0)).reshape(24, 4)
    y = X[:, 0] > 0
    net = gluon.nn.Sequential()
    net.add(gluon.nn.Dense(5, activation="tanh"), gluon.nn.Dense(2))
    net.initialize()
    data = d2lib.Minibatches(X, y, 4, shuffle=True), d2lib.Minibatches(X, y, 24)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05})
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    return d2lib.train(*data, net, loss, trainer, None, 2, clip=0.5, accumulate=2, **options)


# Each was stopped after its first epoch. The figures are where d2lib 0.1.0 then took it: the
# training loss, the held-out loss, and the sum of the weights' absolute values.
@pytest.mark.parametrize(
    ("name", "train", "figures"),
    [
        ("muon", partial(d2lib.train_language_model, text=TEXT), (1.887411, 1.848605, 207.6999)),
        (
            "as-written",
            partial(d2lib.train_language_model, text=BOOK),
            (2.616408, 3.203476, 1936.297),
        ),
        (
            "transformer",
            partial(d2lib.train_translator, pairs=PAIRS),
            (3.143685, 3.364232, 446.7803),
        ),
        ("attention", partial(d2lib.train_translator, pairs=PAIRS), (2.623059, 2.621402, 216.5126)),
        ("network", train_network, (0.2052515, 0.1574776, 15.53322)),
    ],
)
def test_a_stopped_run_resumes_to_where_it_would_have_gone(name, train, figures):
    shutil.copytree(VERSION_1 / f"stopped-{name}", "run")
    result = train(out="run", resume=True)
    size = sum(np.abs(array).sum() for array in d2lib.load_checkpoint("run").weights.values())
    assert (result.losses[1], result.valid_losses[1], size) == pytest.approx(figures, rel=1e-5)


def test_a_translator_resumes_on_its_file_as_that_was_read_then():
    # Today the line with a third column is refused.
    lines = [f"{sentence}\t{translation}" for sentence, translation in PAIRS]
    Path("pairs.tsv").write_text("\n".join([lines[0] + "\tmine", *lines[1:]]))
    shutil.copytree(VERSION_1 / "stopped-attention", "run")
    resumed = d2lib.train_translator("pairs.tsv", out="run", resume=True)
    assert resumed.losses[1] == pytest.approx(2.623059, rel=1e-5)


NAMES = ["the", "cat", "dog", "saw", "my", "red", "bed", "ran.", "on", "a", "mat."]
WORDS = " ".join(NAMES[pow(3, i, 1009) % 11] for i in range(200))
language = partial(d2lib.train_language_model, text=WORDS)
classifier = partial(
    d2lib.train_classifier, examples=[(text, str(i % 2)) for i, (text, _) in enumerate(PAIRS * 2)]
)
SMALL = {"num_hiddens": 8, "dropout": 0.2}
# The kinds of run that d2lib 0.2.0 added or changed, with the settings that it saved them with.
KINDS = {
    "words": (language, {"words": True, **SMALL}),
    "gpt": (language, {"model": "gpt", "num_heads": 2, "num_layers": 1, "merges": 5, **SMALL}),
    "mingru": (language, {"model": "mingru", "num_layers": 1, **SMALL}),
    "lines": (
        partial(d2lib.train_language_model, text=WORDS.replace(".", "\n")),
        {"lines": True, **SMALL},
    ),
    "lora": (language, {"init": "llama", "lora": 1, "num_steps": 32}),
    "fine-tune": (language, {"init": "gpt2", "num_steps": 32}),
    **{
        f"{model}-translator": (
            partial(d2lib.train_translator, pairs=PAIRS),
            {"model": model, **SMALL},
        )
        for model in ("transformer", "attention")
    },
    **{
        f"{model}-classifier": (classifier, {"model": model, **SMALL})
        for model in ("bag", "lstm", "transformer")
    },
    "bert-classifier": (classifier, {"init": "bert", "dropout": 0.2}),
}
# Where d2lib 0.2.0 took each from its first epoch: the same three figures as above.
FIGURES = {
    "words": (2.538003, 2.544806, 113.1307),
    "gpt": (3.009457, 3.014301, 298.8351),
    "mingru": (2.662271, 2.629802, 239.4456),
    "lines": (2.523967, 2.52905, 1092.747),
    "lora": (6.620213, 6.898057, 28.82432),
    "fine-tune": (6.792266, 6.700447, 5090.373),
    "transformer-translator": (5.152261, 4.411862, 1368.458),
    "attention-translator": (4.538935, 4.546582, 673.1826),
    "bag-classifier": (0.6935505, 0.6931575, 58.01773),
    "lstm-classifier": (0.6949189, 0.6932038, 175.2082),
    "transformer-classifier": (0.7807985, 0.7217058, 236.3587),
    "bert-classifier": (1.09124, 0.7797764, 2627.53),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_run_of_0_2_0_opens_and_resumes_to_where_it_would_have_gone(name):
    train, settings = KINDS[name]
    shutil.copytree(VERSION_1 / "stopped-by-0.2.0" / name, "run")
    if base := settings.get("init"):
        shutil.copytree(VERSION_1.parents[1] / "pretrained" / "tiny" / base, base)
    loaders = {"translator": d2lib.load_translator, "classifier": d2lib.load_classifier}
    opened = loaders.get(name.partition("-")[2], d2lib.load_language_model)("run")
    result = train(out="run", resume=True)
    size = sum(np.abs(array).sum() for array in d2lib.load_checkpoint("run").weights.values())
    assert (
        opened.losses == result.losses[:1]
        and settings.items() <= (vars(opened.settings) | {"init": base}).items()
    )
    assert (result.losses[1], result.valid_losses[1], size) == pytest.approx(
        FIGURES[name], rel=1e-4
    )


def test_an_old_run_still_reads_as_it_began_when_it_is_resumed_a_second_time():
    shutil.copytree(VERSION_1 / "stopped-as-written", "run")
    d2lib.train_language_model(text=BOOK, out="run", resume=True)
    assert d2lib.train_language_model(text=BOOK, out="run", resume=True, epochs=3).losses[2] < 2.6
    with pytest.raises(d2lib.InputError, match="weight_decay 0.1"):
        d2lib.train_language_model(text=BOOK, out="run", resume=True, weight_decay=0.3)


def write_misread_files():
    """Files that d2lib 0.2.0 read in another way than today's does."""
    rows = [f"{text},{['a', 'b', '#N/A'][i % 3]},{i % 2}" for i, (text, _) in enumerate(PAIRS)]
    Path("train.csv").write_text("\n".join(["text,topic,stars", *rows]))
    Path("valid.csv").write_text("\n".join(["text,topic,stars", *rows[:2], "A bed.,a,1"]))
    line = '{{"prompt": "{}", "completion": "{}", "context": "Translate."}}\n'
    Path("train.jsonl").write_text("".join(line.format(*pair) for pair in PAIRS[:6]))
    Path("valid.jsonl").write_text("".join(line.format(*pair) for pair in PAIRS[4:]))
    shutil.copytree(VERSION_1.parents[1] / "pretrained" / "tiny" / "llama", "llama")


@pytest.mark.parametrize(
    ("name", "train", "figures"),
    [
        ("misread-labels", d2lib.train_classifier, (1.081014, 1.145511)),
        ("misread-chats", d2lib.train_language_model, (6.212479, 6.104226)),
    ],
)
def test_a_run_of_0_2_0_resumes_on_its_files_as_they_were_read_then(name, train, figures):
    write_misread_files()
    shutil.copytree(VERSION_1 / "stopped-by-0.2.0" / name, "run")
    result = train(out="run", resume=True)
    assert (result.losses[1], result.valid_losses[1]) == pytest.approx(figures, rel=1e-4)
