"""An option that cannot apply is refused, never ignored."""

from pathlib import Path

import pytest

import d2lib

SMALL = {"epochs": 1, "num_hiddens": 8, "plot": False}
PAIRS = [(f"word {i}", "ab"[i % 2]) for i in range(8)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "a.txt").write_text("".join(f"{text}\n" for text, _ in PAIRS))
    (folder / "a.tsv").write_text("".join(f"{text}\t{label}\n" for text, label in PAIRS))
    d2lib.train_language_model(folder / "a.txt", lines=True, out=folder / "list", **SMALL)
    d2lib.train_classifier(examples=PAIRS, out=folder / "classifier", **SMALL)
    d2lib.train_translator(pairs=PAIRS, out=folder / "translator", **SMALL)
    (folder / "a.jsonl").write_text('{"prompt": "a", "completion": "b"}')
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "train a.txt --num-heads 2",
        "train a.txt --min-freq 3",
        "train a.txt --lines --num-steps 9",
        "train --resume --out list --init list",
        "train a.jsonl --init LLAMA --num-steps 9",
        "sample list --length 5",
        "sample list --temperature 0 --top-p 0.5",
        "sample LLAMA --model a.py:f",
        "chat LLAMA --top-k 3",
        "evaluate list a.txt --columns 1,2",
        "evaluate classifier a.tsv --model a.py:f",
        "train-classifier a.tsv --num-layers 2",
        "train-classifier a.tsv --resume --out classifier --init LLAMA",
        "train-translator a.tsv --merges 9 --min-freq 2",
        "train-translator phrasebook --columns 2,1",
        "translate translator --length-penalty 2",
        "forecast sunspots --by store",
        "forecast a.tsv --ignore-dates --date-format %Y",
    ],
)
def test_it_is_refused_by_name(cli, folder, monkeypatch, command):
    monkeypatch.chdir(folder)
    llama, words = Path(__file__).parents[1] / "pretrained/tiny/llama", command.split()
    status, out, err = cli(*(llama if word == "LLAMA" else word for word in words))
    assert (status, out) == (1, "") and err.startswith(f"error: {words[-2]} ")
    assert "has no effect" in err and err.count("\n") == 1
