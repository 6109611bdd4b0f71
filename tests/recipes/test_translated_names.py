import itertools
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import d2lib
from d2lib.data.tokens.subwords import SubwordTokenizer
from d2lib.recipes.translation.names import RenamingBatches, with_source_spellings

COUNTS = {"tom": 9, "sees": 9, "voit": 9, "cats": 5, "chats": 5, "12": 50}


@given(st.text())
def test_the_pieces_of_any_sentence_join_to_its_words(sentence):
    subwords = SubwordTokenizer.train(COUNTS, 30)
    assert subwords.join(subwords.tokenize(sentence)).split() == d2lib.tokenize(sentence)


def test_made_up_pairs_have_the_same_new_word_on_both_sides():
    subwords = SubwordTokenizer.train(COUNTS, 30)
    vocab = subwords.vocab(COUNTS)
    pairs = [("Tom sees 12 cats", "Tom voit 12 chats")] * 200
    batches = RenamingBatches(pairs, vocab, {"tom"}, {"tom", "sees", "cats"}, 16, 30)
    rows = [
        [subwords.join(vocab.to_tokens(ids[ids > 2])).split() for ids in (x, y)]
        for X, _, Y, _ in batches
        for x, y in zip(X.asnumpy(), Y.asnumpy())
    ]
    assert len(rows) == 224 and len(batches) == len(list(batches))
    assert all(
        source[::2] == target[::2] and target[1::2] == ["voit", "chats"] for source, target in rows
    )
    assert len({source[0] for source, _ in rows}) > 8 and len({source[2] for source, _ in rows}) > 2


@pytest.mark.parametrize(
    ("sentence", "written", "wanted"),
    [
        ("I see Priya", "je vois prya", "je vois Priya"),
        ("I see McCoy and 4071", "je vois mccoy et 471", "je vois McCoy et 4071"),
        ("I see Vois", "je vois", "je Vois"),
        ("I see Voisy", "je vois", "je vois"),  # a real word is never taken for a slip
        ("I see giraffes", "je vois girafes", "je vois girafes"),
        ("I see Anna and Anne", "je vois anna et ann", "je vois Anna et Anne"),
    ],
)
def test_names_are_spelled_as_in_the_source(sentence, written, wanted):
    known = {"i", "see", "and"}, {"je", "vois", "et"}
    assert with_source_spellings(written.split(), sentence, *known) == wanted.split()


def test_an_unseen_number_comes_through_and_a_validation_file_is_held_out(cli):
    things = [("cats", "chats"), ("dogs", "chiens"), ("books", "livres")]
    numbers = random.Random(0).sample(range(10, 100), 90)
    pairs = [
        (f"Tom has {n} {a}.", f"Tom a {n} {b}.") for n, (a, b) in itertools.product(numbers, things)
    ]
    for name, part in ("train.tsv", pairs[30:]), ("valid.tsv", pairs[:30]):
        Path(name).write_text("".join(f"{a}\t{b}\n" for a, b in part))
    options = [
        "--epochs",
        8,
        "--batch-size",
        12,
        "--num-hiddens",
        32,
        "--num-layers",
        1,
        "--lr",
        0.02,
    ]
    status, out, err = cli(
        "train-translator", "train.tsv", "--valid", "valid.tsv", "--out", "run", *options
    )
    assert (status, err) == (0, "") and "240 pairs to train on, 30 held out" in out
    translator = d2lib.load_translator("run")
    assert translator.model.encoder.stack.embedding is translator.model.decoder.stack.embedding
    assert translator.evaluate(pairs[:30])["exact"] >= 0.8
    assert cli("train-translator", "--resume", "--out", "run", "--epochs", 9)[0] == 0
    assert (
        "also trained on"
        in cli("train-translator", "valid.tsv", "--valid", "valid.tsv", "--epochs", 1)[2]
    )
