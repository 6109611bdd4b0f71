"""A generated class that hands in chapter 4, as Canvas and Moodle would pack it.

`python tests/book/generated_class.py FOLDER` writes both downloads and both rosters.
"""

import csv
import io
import json
import re
import sys
import zipfile
from itertools import cycle, islice
from pathlib import Path

from d2lib.book.chapters import chapter_paths, read_json_notebook, select_chapters
from d2lib.book.solutions import fill_in

FILE = "04_ngrams.ipynb"
HOSTILE = "=1+1<script>alert(1)</script>"
# What each kind of student gets of the four exercises. Further students are right or wrong.
POINTS = {"right": 4, "wrong": 3, "late": 4, "doubled": 4, "renamed": 4, "zipped": 4}
POINTS |= {"missing": 0, "broken": 0, "pdf": 0, "extra": 4, "hostile": 3}
MISTAKES = ["-sum(map(math.log, probs)) / len(probs)", "nd.array(probs).log().mean(dim=0)"]


def chapter(name="ngrams", perplexity=None, solved=True):
    notebook = read_json_notebook(select_chapters([name], chapter_paths())[0])
    if solved:
        fill_in(notebook["cells"])
    for cell in notebook["cells"]:
        if perplexity and 'check("perplexity"' in cell["source"]:
            cell["source"] = (
                "import math\nfrom mxnet import nd\ndef perplexity(probs):\n"
                f'    return {perplexity}\nd2l.check("perplexity", perplexity)'
            )
    return json.dumps(notebook).encode()


def zipped(files):
    """`files` are (name, bytes, day of the month)."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data, day in files:
            archive.writestr(zipfile.ZipInfo(name, (2026, 10, day, 12, 0, 0)), data)
    return packed.getvalue()


def handed_in(kind, number):
    """A student's files, the oldest first."""
    right, wrong = chapter(), chapter(perplexity=MISTAKES[number % 3 == 0])
    inner = [(f"work/{FILE}", right, 1), (f"work/.ipynb_checkpoints/{FILE}", wrong, 2)]
    return {
        "wrong": [(FILE, wrong)],
        "doubled": [(FILE, wrong), ("04_ngrams-1.ipynb", right)],
        "renamed": [("my homework é.IPYNB", right)],
        "zipped": [("work.zip", zipped([*inner, (f"__MACOSX/work/._{FILE}", b"\0", 3)]))],
        "missing": [],
        "broken": [(FILE, right[:999])],
        "pdf": [("04_ngrams.pdf", b"%PDF")],
        "extra": [(FILE, right), ("07_bptt.ipynb", chapter("bptt", solved=False))],
        "hostile": [(FILE, chapter(perplexity=f"int({HOSTILE!r})"))],
    }.get(kind, [(FILE, right)])


def students(count):
    """The id, the first and last name, and the kind of each."""
    kinds = [*POINTS, *islice(cycle(["right", "wrong", "right", "late"]), count)][:count]
    return [
        (4001 + i, HOSTILE if kind == "hostile" else "Pupil", f"No{i + 1:02}", kind)
        for i, kind in enumerate(kinds)
    ]


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def write_canvas(folder, count):
    files, marks = [], ["Week 1 (701)", "Week 2 (702)", "Current Score"]
    rows = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *marks]]
    rows += [[*[""] * 5, "Manual Posting", "Manual Posting", ""]]
    rows += [["    Points Possible", *[""] * 4, "10.00", "10.00", "(read only)"]]
    for id, first, last, kind in students(count):
        rows.append([f"{last}, {first}", id, "", last.lower(), "A", "7.00", "", "70.00"])
        prefix = re.sub(r"\W", "", f"{last}{first}".lower()) + "_LATE" * (kind == "late")
        for name, data in handed_in(kind, id):
            files.append((f"{prefix}_{id}_{90001 + len(files)}_{name}", data, 20))
    (folder / "submissions.zip").write_bytes(zipped(files))
    write_table(folder / "canvas.csv", [*rows, ["Student, Test", 9999, "", "x", "A", "", "", ""]])


def write_moodle(folder, count):
    files = []
    rows = [["Identifier", "Full name", "Email address", "Status", "Grade", "Maximum Grade"]]
    rows[0] += ["Grade can be changed", "Last modified (submission)", "Last modified (grade)"]
    for id, first, last, kind in students(count):
        status = "No submission" if kind == "missing" else "Submitted for grading"
        status += " - 2 hours late" * (kind == "late")
        person = [f"Participant {id}", f"{first} {last}", f"{last.lower()}@example.org"]
        rows.append([*person, status, "", "10.00", "Yes", "-", "-"])
        prefix = re.sub(r"[<>/]", "", f"{first} {last}_{id}_assignsubmission_file")
        for day, (name, data) in enumerate(handed_in(kind, id), 10):
            files.append((f"{prefix}/{name}", data, day))
    (folder / "NLP-Week 2-88.zip").write_bytes(zipped(files))
    write_table(folder / "moodle.csv", rows)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for write in write_canvas, write_moodle:
        write(Path(sys.argv[1]), 30)
