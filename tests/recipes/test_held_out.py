"""What is trained on never counts in a held-out figure, for any kind of run."""

from pathlib import Path

import pytest

import d2lib
from d2lib.data.overlap import unseen_text

SMALL = {"epochs": 1, "num_hiddens": 8}
PAIRS = [
    (f"I see {word}.", f"Je vois {len(word) % 2}.")
    for word in ["a", "bb", "c", "dd", "e", "ff", "g", "hh"]
]


@pytest.mark.parametrize("train", [d2lib.train_translator, d2lib.train_classifier])
def test_pairs_and_labelled_texts(train):
    data = {"pairs" if train is d2lib.train_translator else "examples": PAIRS[:6]} | SMALL
    clean = train(**data, valid=PAIRS[6:])
    with pytest.warns(UserWarning, match="1 of the 3 validation examples"):
        leaky = train(**data, valid=[("I SEE a .", PAIRS[0][1]), *PAIRS[6:]])
    assert leaky.valid_losses == clean.valid_losses
    with pytest.warns(UserWarning, match="held out in its place"):
        assert train(**data, valid=PAIRS[:2]).valid_losses == train(**data).valid_losses


def test_a_list():
    Path("valid.txt").write_text("BOB\nbanana\n")
    with pytest.warns(UserWarning, match="1 of the 2 validation examples"):
        lm = d2lib.train_language_model(text="anna\nbob\n", valid="valid.txt", lines=True, **SMALL)
    assert lm.valid_losses == pytest.approx([lm.evaluate("banana\n")["loss"]])


def test_a_text():
    text = d2lib.load_text("python-docs")
    train, new = text[:3000], "Quite other words follow here, about bees and their honey. " * 3
    assert unseen_text(train, new) == new  # it repeats only itself
    with pytest.warns(UserWarning, match="validation characters"):
        left = unseen_text(train, train[500:1500].upper() + new)
    assert left.endswith(new[30:]) and len(left) < len(new) + 60
    Path("valid.txt").write_text(train[500:1500])
    with pytest.warns(UserWarning, match="held out in its place"):
        leaky = d2lib.train_language_model(text=train, valid="valid.txt", **SMALL)
    assert leaky.valid_losses == pytest.approx([leaky.evaluate(train[2700:])["loss"]], rel=1e-3)
