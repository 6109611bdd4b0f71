"""What a classifier does when it is told nothing, on generated texts."""

import json
import random
from pathlib import Path

import pytest

import d2lib
from d2lib.recipes.classification.stopping import Plateau


def topics(labels, each, seed=0):
    """Texts in which a word is either filler, or one of six that belong to the label."""
    rng = random.Random(seed)
    return [
        (
            " ".join(f"w{label * rng.randint(0, 1)}x{rng.randrange(6)}" for _ in range(8)),
            f"t{label}",
        )
        for label in range(1, labels + 1)
        for _ in range(each)
    ]


@pytest.mark.parametrize("model", ["bag", "lstm", "transformer"])
@pytest.mark.parametrize(("labels", "each"), [(80, 20), (12, 10)])
def test_it_is_as_good_as_its_baseline_on_many_labels_and_on_few_texts(model, labels, each):
    trained = d2lib.train_classifier(examples=topics(labels, each), model=model)
    scores = trained.evaluate(topics(labels, 30, seed=1))
    assert scores["accuracy"] >= scores["naive_bayes"] - 0.02 and trained.model is trained.network


@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_the_deep_models_learn_what_only_the_order_tells(model):
    def examples(seed):
        pairs = [random.Random(seed + i).sample(["good", "bad"], 2) for i in range(1000)]
        fillers = [text for text, _ in topics(10, 100, seed)]
        return [(f"not {a} but {b} {rest}", b) for (a, b), rest in zip(pairs, fillers)]

    trained = d2lib.train_classifier(examples=examples(0), model=model)
    scores = trained.evaluate(examples(1000))
    assert scores["naive_bayes"] < 0.6 and scores["accuracy"] > 0.95
    assert trained.history.epochs < trained.settings.epochs


def test_the_rate_shrinks_and_then_training_ends_when_the_loss_stops_falling():
    plateau = Plateau(1.0, 100, patience=2, least_gain=0.01, valid_losses=[1.0, 0.9])
    assert (plateau(201), plateau(251), plateau.is_reached()) == (1, 0.5, False)
    plateau.valid_losses += [0.895]
    assert (plateau(301), plateau.is_reached()) == (0.5, False)
    plateau.valid_losses += [0.95]
    assert plateau.is_reached()


def test_it_resumes_to_the_same_end_and_goes_further_if_asked():
    options = {"examples": topics(4, 60), "batch_size": 4}
    whole = d2lib.train_classifier(**options)

    def stop(line):
        if line.startswith(f"epoch {whole.history.epochs},"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        d2lib.train_classifier(**options, out="run", report=stop)
    for _ in range(2):
        assert d2lib.train_classifier(**options, out="run", resume=True).losses == whole.losses
    more = whole.history.epochs + 2
    assert (
        len(d2lib.train_classifier(**options, out="run", resume=True, epochs=more).losses) == more
    )


def test_a_network_that_is_clearly_worse_gives_way_to_the_baseline():
    hopeless, test = {"examples": topics(10, 20), "lr": 1e-7}, topics(10, 5, seed=1)
    with pytest.warns(UserWarning, match="answers by naive Bayes"):
        trained = d2lib.train_classifier(**hopeless, out="run")
    for same in trained, d2lib.load_classifier("run"), d2lib.load_classifier(trained.save("copy")):
        scores = same.evaluate(test)
        assert same.model is same.baseline and scores["accuracy"] == scores["naive_bayes"] > 0.9
    with pytest.warns(UserWarning, match="Leave out --epochs"):
        assert d2lib.train_classifier(**hopeless, epochs=1).evaluate(test)["accuracy"] < 0.5


def test_it_names_its_columns_and_remembers_them(cli):
    def write(name, header, row):
        rows = [
            row.format(text, label, f"t{i % 2 + 1}")
            for i, (text, label) in enumerate(topics(2, 30))
        ]
        Path(name).write_text("\n".join([header, *rows]))

    write("train.csv", "text,target,mood", "{0},{2},{1}")
    write("moved.csv", "Mood,text,target", "{1},{0},{2}")
    write("bare.csv", "", "{0},{2},{1}")
    write("lacking.csv", "text,target", "{0},{2}")
    assert "could be target or mood" in cli("train-classifier", "train.csv")[2]
    out = cli("train-classifier", "train.csv", "--columns", "text,mood", "--out", "run")[1]
    assert "labels from column 3 ('mood')" in out
    for name in "train.csv", "moved.csv", "bare.csv":
        _, out, err = cli("evaluate", "run", name, "--json")
        assert json.loads(out)["accuracy"] > 0.95 and "labels from column" in err
    assert "no column 'mood'" in cli("evaluate", "run", "lacking.csv")[2]
