"""Numbers reach a translation as they were, or their line is named."""

import io
from pathlib import Path

import pytest

import d2lib
from d2lib.recipes.translation.numbers import keeps_numbers, with_source_numbers


@pytest.mark.parametrize(
    ("sentence", "written", "mended"),
    [
        ("8", "888.", "8"),
        ("31 pens in 4 bags", "4 sacs, 331 stylos", "4 sacs, 31 stylos"),
        ("1,500.25 euros", "1 500,25 euros", "1 500,25 euros"),
        ("We sold 3,400,117 pens", "On a vendu 34, 17 stylos", "On a vendu 3,400,117 stylos"),
        ("Two pens", "2 stylos", "2 stylos"),
    ],
)
def test_a_garbled_number_is_put_back(sentence, written, mended):
    assert with_source_numbers(written, sentence) == mended


def test_a_task_that_changes_numbers_is_left_alone():
    assert keeps_numbers([("I have 1,200", "J'ai 1 200"), ("Hello", "Salut")])
    assert not keeps_numbers([("3 + 4", "7"), ("2 + 9", "11")])
    assert not keeps_numbers([("3 May 2020", "2020-05-03")])
    assert not keeps_numbers([("3 cats", "trois chats")])


def test_a_line_that_loses_a_number_is_named(cli, monkeypatch):
    pairs = [(f"Take {n} pens.", f"Prends {n} stylos.") for n in range(100, 220)]
    options = {"epochs": 8, "num_hiddens": 32, "num_layers": 1, "lr": 0.02}
    d2lib.train_translator(pairs=pairs, out="run", **options)
    lines = b"Take 7 pens.\n55\nTake 1 pens and 2 pens and 3 pens and 4 pens."
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines)))
    _, out, err = cli("translate", "run")
    assert out.splitlines()[:2] == ["Prends 7 stylos.", "55"]
    assert "line 3 " in err and err.count("does not have its numbers") == 1


def test_a_translator_says_what_it_chose_and_remembers_its_columns(cli):
    rows = "".join(f"le {word}\tthe {word}\n" for word in "abcdefgh")
    Path("a.tsv").write_text("Français\tEnglish\n" + rows, "utf-8")
    small = "train-translator", "a.tsv", "--epochs", 1, "--num-hiddens", 8
    _, out, err = cli(*small, "--columns", "english,français", "--min-freq", 1, "--out", "run")
    assert "sentences from column 2 ('English')" in out and "whole words, not byte pairs" in err
    assert d2lib.evaluate_translator("run", "a.tsv")["unknown"] == 1 / 16  # the held-out letter
    assert "--max-len" in cli(*small, "--max-len", 3)[2]
