import json
from pathlib import Path

import pytest

import d2lib
from d2lib.data.texts.labelled import split_examples

EXAMPLES = [(f"Café no. {i}, {'fine' if i % 2 else 'poor'} film", str(i % 2)) for i in range(12)]
LAYOUTS = {
    "plain.tsv": ("", "{t}\t{l}"),
    "label-first.tsv": ("", "{l}\t{t}"),
    "glue.tsv": ("sentence\tlabel\n", "{t}\t{l}"),
    "sheet.csv": ("\ufeffReview,Sentiment\r\n", '"{t}",{l}\r'),
    "titled.csv": ("sep=,\nFilm reviews\n\ntext,label\n", '"{t}",{l}'),
    "german.csv": ("Kritik;Urteil\n", "{t};{l}"),
    "pandas.csv": (",text,label\n", '{i},"{t}",{l}.0'),
    "ids.csv": ("id,stars,words\n", 'r{i},{l},"{t}"'),
    "stsa.binary.train": ("", "{l} {t}"),
    "fasttext.txt": ("", "__label__{l} {t}"),
    "rows.jsonl": ("\n", '{{"id": {i}, "text": "{t}", "label": {l}}}'),
}


@pytest.mark.filterwarnings("ignore:.*(header|took the label)")
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_examples(name):
    header, row = LAYOUTS[name]
    rows = [row.format(i=i, t=text, l=label) for i, (text, label) in enumerate(EXAMPLES)]
    Path(name).write_bytes((header + "\n".join(rows) + "\n\n").encode())
    assert d2lib.load_labelled(name) == EXAMPLES


def test_labels_that_differ_in_case_are_one():
    Path("a.tsv").write_text("win cash\tspam\nfree pills\tspam\nact now\tSpam\nsee you\tham\n")
    with pytest.warns(UserWarning, match="Spam as spam"):
        assert [label for _, label in d2lib.load_labelled("a.tsv")] == ["spam"] * 3 + ["ham"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\ngood,1\nbad, dull,0\n", "line 3 has 3 columns"),
        ("a.csv", "text,label\ngood,1\nbad,\n", "line 3 has no label"),
        ("a.csv", "text,label\n", "no labelled texts"),
        ("a.txt", "good film\nbad film\n", "one column"),
        ("a.txt", "1 good film\n0 bad film\nodd film\n", "line 3 is not a label and a text"),
        ("a.csv", "title,plot,label\nA b,c d,1\nE f,g h,0\n", "--columns"),
        ("a.jsonl", json.dumps([{"text": "a", "label": 1}]), "line 1 is not a JSON object"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(d2lib.InputError, match=message):
        d2lib.load_labelled(name)


def test_the_split_keeps_every_label_and_leaks_no_text():
    examples = [(f"text {i}", "a") for i in range(50)] * 2 + [("rare", "b"), ("x", "c"), ("y", "c")]
    train, held_out = split_examples(examples)
    assert {label for _, label in train} == set("abc")
    assert len(held_out) == 11 and not set(train) & set(held_out)
