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
    "fasttext.tsv": ("", "__label__{l}\t{t}"),
    "form.csv": ("What did you think of the film that you saw?,Would you go again?\n", '"{t}",{l}'),
    "unnamed.csv": ("0,1\n", '"{t}",{l}'),
    "spare-first.csv": (",,v2,v1\n", ',,"{t}",{l}'),
    "two-headers.csv": ("Survey of May\nAnswers,Coding\nv1,v2\n", '"{t}",{l}'),
    "commas.txt": ("", "__label__{l},{t}"),
    "spare.csv": ("v1,v2,,,\n", '{l},"{t}",,,'),
    "joined.csv": ("", 'text,label\n"{t}",{l}'),
    "named-twice.csv": ("text,class,code\n", '"{t}",{l},c{l}'),
    "rows.jsonl": ("\n", '{{"id": {i}, "text": "{t}", "label": {l}}}'),
}


@pytest.mark.filterwarnings("ignore:.*(header|took the label)")
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_examples(name):
    header, row = LAYOUTS[name]
    rows = [row.format(i=i, t=text, l=label) for i, (text, label) in enumerate(EXAMPLES)]
    Path(name).write_bytes((header + "\n".join(rows) + "\n\n").encode())
    assert d2lib.load_labelled(name) == EXAMPLES


@pytest.mark.filterwarnings("ignore:.*(taken as a header|took the label)")
@pytest.mark.parametrize(("written", "read"), [("7", "7"), ("\uff11", "1")])
def test_a_first_example_with_a_label_of_its_own_is_no_second_header(written, read):
    rows = [f"This is text {i}.,{i % 2 if i else written}" for i in range(12)]
    Path("a.csv").write_text("\n".join(["v1,v2", *rows]), "utf-8")
    assert d2lib.load_labelled("a.csv")[0] == ("This is text 0.", read)


def test_labels_that_differ_in_case_are_one():
    Path("a.tsv").write_text("win cash\tspam\nfree pills\tspam\nact now\tSpam\nsee you\tham\n")
    with pytest.warns(UserWarning, match="Spam as spam"):
        assert [label for _, label in d2lib.load_labelled("a.tsv")] == ["spam"] * 3 + ["ham"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\ngood,1\nbad, dull,0\n", "line 3 has 3 columns"),
        ("a.csv", "text,label\ngood,\nbad,#N/A\n", "No row .* both a text and a label"),
        ("a.txt", "__label__a good\n__label__a __label__b bad\n", "line 2 has more than one label"),
        (
            "a.tsv",
            "__label__a __label__b\tgood\n__label__a\tbad\n__label__a\tdull",
            "line 1 has more",
        ),
        ("a.jsonl", '{"text": "good", "label": ["a", "b"]}', "line 1 has more than one label"),
        (
            "a.csv",
            "topic,stars,review\n" + "".join(f"t{i % 2},{i % 3},Text {i}.\n" for i in range(12)),
            "could be topic or stars.*--columns review,topic",
        ),
        ("a.csv", "id,label\n1,a\n2,b\n", "not clear which"),
        ("a.csv", "text,label\n", "no labelled texts"),
        ("a.txt", "good film\nbad film\n", "one column"),
        ("a.txt", "1 good film\n0 bad film\nodd film\n", "line 3 is not a label and a text"),
        ("a.csv", "title,plot,label\nA b,c d,1\nE f,g h,0\n", "--columns"),
        ("a.jsonl", json.dumps([{"text": "a", "label": 1}, 2]), "item 2 is not a JSON object"),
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


def table(header="text,label", rows=EXAMPLES, name="a.csv"):
    lines = [header, *(",".join(f'"{cell}"' for cell in row) for row in rows)]
    Path(name).write_text("\n".join(lines), "utf-8")
    return name


@pytest.mark.parametrize("mark", ["", "#N/A", "NaN", "NA", "null", "#VALUE!", "None"])
def test_a_row_without_a_label_is_left_out_and_named(mark):
    with pytest.warns(UserWarning, match=r"line 14 \(1 in all"):
        assert d2lib.load_labelled(table(rows=[*EXAMPLES, ("So-so", mark)])) == EXAMPLES


@pytest.mark.parametrize("labels", [("None", "mild"), ("NA", "EU")])
def test_a_word_like_a_missing_mark_can_be_a_label(labels):
    rows = [(text, labels[int(label)]) for text, label in EXAMPLES]
    assert d2lib.load_labelled(table(rows=rows)) == rows


def test_a_text_that_spilled_into_unnamed_columns_is_whole_again():
    rows = [(label, text) for text, label in EXAMPLES]
    rows[3] = (rows[3][0], *rows[3][1].split(", "))
    with pytest.warns(UserWarning) as said:
        assert d2lib.load_labelled(table("v1,v2,,", rows)) == EXAMPLES
    assert "more of the text, on line 5" in str(said[-1].message)


def test_a_cell_may_hold_a_whole_article():
    rows = [("word " * 40_000 + "end", "1"), *EXAMPLES]
    assert d2lib.load_labelled(table(rows=rows)) == rows


def test_columns_are_taken_by_name_in_any_case():
    path = table("Body,first,Second", [(t, "xy"[i // 6], l) for i, (t, l) in enumerate(EXAMPLES)])
    assert d2lib.load_labelled(path, columns=["body", "second"]) == EXAMPLES
    with pytest.raises(d2lib.InputError, match="no column 'third'.*'Body', 'first'"):
        d2lib.load_labelled(path, columns=["body", "third"])


def test_a_json_array_and_a_folder_for_each_label():
    records = [{"text": text, "label": label} for text, label in EXAMPLES]
    Path("a.json").write_text(json.dumps(records, indent=2))
    assert d2lib.load_labelled("a.json") == EXAMPLES
    for i, (text, label) in enumerate(EXAMPLES):
        Path("texts", label).mkdir(parents=True, exist_ok=True)
        Path("texts", label, f"{i}.txt").write_text(text + "\n", "utf-8-sig")
    Path("texts/README.txt").write_text("About these")
    Path("texts/1/.DS_Store").write_bytes(bytes(9))
    with pytest.warns(UserWarning, match="left out README.txt, which"):
        assert sorted(d2lib.load_labelled("texts")) == sorted(EXAMPLES)
