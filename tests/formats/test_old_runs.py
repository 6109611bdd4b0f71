"""Runs that each format version really saved, on generated text. Never save them anew."""

import shutil
from pathlib import Path

import pytest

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
