"""A week of a class: from the LMS's download to its gradebook, and a page for each student."""

import csv
import os
import zipfile
from pathlib import Path

import pytest

from d2lib.book.grading import archives
from d2lib.book.grading.archives import list_files
from d2lib.book.grading.marking import Grade, Grader, Mark
from d2lib.book.grading.students import group_by_student
from tests.book import generated_class as generated


def table(path, **options):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


@pytest.mark.parametrize("lms", ["canvas", "moodle"])
def test_a_download_becomes_a_file_to_import_and_a_page_for_everyone(lms, cli):
    count = len(generated.POINTS)
    getattr(generated, f"write_{lms}")(Path(), count)
    options = ["--roster", f"{lms}.csv", "--gradebook", "book.csv", "--feedback", "out"]
    if lms == "canvas":  # and Moodle's assignment is recognised
        assert "'Week 1 (701)', 'Week 2 (702)'" in cli("grade", "submissions.zip", *options)[2]
        options += ["--column", "week 2", "--assignment", "4"]
    status, out, _ = cli("grade", str(next(Path().glob("*.zip"))), *options)
    assert status == 0 and f"{count - 1} of {count} students handed in, 1 of them late" in out

    book = dict(zip(generated.POINTS, table("book.csv"), strict=True))
    assert {kind: int(row["total"]) for kind, row in book.items()} == generated.POINTS
    assert {row["possible"] for row in book.values()} == {"4"}
    assert [kind for kind, row in book.items() if row["late"]] == ["late"]
    reasons = {
        "missing": "Nothing",
        "broken": "damaged",
        "pdf": ".pdf",
        "doubled": "-1.ipynb counts",
    }
    assert all(words in book[kind]["problem"] for kind, words in reasons.items())

    upload = table(f"{lms}-graded.csv")
    if lms == "canvas":
        assert list(upload[0])[4:] == ["Section", "Week 2 (702)"]
        marks = [row["Week 2 (702)"] for row in upload]
        assert marks[:2] == ["Manual Posting", "10.00"] and marks[-1] == ""
        marks = marks[2:-1]
    else:
        assert list(upload[0]) == list(table("moodle.csv")[0])
        marks = [row["Grade"] for row in upload]
    assert list(map(float, marks)) == [2.5 * points for points in generated.POINTS.values()]
    assert not any(
        cell.startswith("=") for row in (*upload, *book.values()) for cell in row.values()
    )

    pages = {path.name: path.read_text("utf-8") for path in Path("out").rglob("*.html")}
    assert len(pages) == count + 1 and not any("<script" in page for page in pages.values())
    [wrong], [hostile] = ([p for n, p in pages.items() if id in n] for id in ("4002", "4011"))
    assert "Likely mistake" in wrong and "Smallest failing input" in wrong
    assert "ValueError" in hostile and "&lt;script&gt;" in hostile
    assert "perplexity: 6 passed" in pages["summary.html"]


@pytest.fixture
def instant(monkeypatch):
    """Marks without a kernel: a notebook passes whatever it has, unless it says "wrong"."""

    def grade(self, path, label, *_):
        status = "failed" if "wrong" in path.read_text() else "passed"
        return Grade(label, [Mark(name, status) for name in self.due_in(path, label)])

    monkeypatch.setattr(Grader, "grade", grade)


@pytest.fixture
def hand_in(notebook, instant):
    def write(path, *exercises, day=1):
        notebook(*(f'check("{name}", answer)' for name in exercises), path=Path(path))
        os.utime(path, (day * 86400,) * 2)

    return write


def test_a_late_student_changes_only_their_own_row(cli, hand_in):
    options = "--gradebook", "book.csv", "--csv", "marks.csv", "--feedback", "out"
    for student in "ana", "bob":
        hand_in(f"in/{student}/hw.ipynb", "perplexity")
    cli("grade", "in", *options, "--weight", "perplexity=2")
    rows = [row | {"bonus": "=B2+1"} for row in table("book.csv")]
    rows[0]["total"] = "4,5"  # by the teacher's hand, in a German Excel
    with open("book.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writerows([dict(zip(rows[0], rows[0])), *rows])

    hand_in("late/cy/04_ngrams.ipynb", "perplexity")
    hand_in("late/Bob/hw.ipynb", "perplexity", "wrong")
    assert [cli("grade", f"late/{name}", *options)[0] for name in ("cy", "Bob")] == [0, 0]
    ana, bob, cy = table("book.csv", delimiter=";")
    assert ana == rows[0] and (bob["total"], bob["bonus"]) == ("0", "=B2+1")
    assert (cy["student"], cy["total"], cy["perplexity (2)"]) == ("cy", "5", "2")
    assert {row["student"] for row in table("marks.csv")} == {"ana", "bob", "Bob", "cy"}
    assert "3 of 3 students" in Path("out/summary.html").read_text()

    cli("grade", "late/cy", *options, "--weight", "perplexity=5")
    assert [row["total"] for row in table("book.csv", delimiter=";")] == ["8", "0", "8"]
    hand_in("next/ana.ipynb", "grad_clipping")
    assert "other exercises" in cli("grade", "next", "--gradebook", "book.csv")[2]
    assert "other exercises" in cli("grade", "next", "--feedback", "out")[2]


def test_two_assignments_add_up_and_a_later_part_keeps_the_earlier_marks(cli, hand_in):
    options = "--assignment", "4", "--assignment", "7", "--gradebook", "book.csv"
    hand_in("ana/one.ipynb", "perplexity")
    cli("grade", "ana", *options)
    [before] = table("book.csv")
    assert before["total"] == "4" and "Not handed in: grad_clipping" in before["problem"]
    hand_in("late/ana/two.ipynb", "grad_clipping")
    cli("grade", "late", *options)
    assert [row["percent"] for row in table("book.csv")] == ["100"]


def test_the_newest_version_counts_even_if_it_is_worse(cli, hand_in):
    hand_in("in/ana/hw.ipynb", "perplexity", day=1)
    hand_in("in/ana/hw (1).ipynb", "perplexity", "wrong", day=2)
    cli("grade", "in", "--gradebook", "book.csv")
    assert [(row["student"], row["total"]) for row in table("book.csv")] == [("ana", "0")]


def test_the_import_keeps_excuses_and_marks_and_guesses_no_name(cli, hand_in):
    header = ["First name", "Last name", "Email address", "Assignment: HW (Real)"]
    people = ["Zoë,Ng,z@x.org,-", "Al,Bo,al@x.org,EX", "Cy,Du,c@x.org,3", "Ed,Fu,e@x.org,-"]
    Path("r.csv").write_text("\n".join([",".join(header), *people]), "utf-8")

    def marks(*names):
        for name in names:
            hand_in(f"{names[0]}/{name}.ipynb", "perplexity")
        errors = cli("grade", names[0], "--roster", "r.csv")[2]
        return [row[header[-1]] for row in table("r-graded.csv")], errors

    found, errors = marks("ng_zoe", "al", "stranger")
    assert found == ["4", "EX", "3", "-"] and "stranger" in errors
    assert marks("Cy Du")[0] == ["4", "EX", "4", "0"]
    os.utime("r-graded.csv", (0, 0))  # since then, the teacher has changed Cy's mark in the LMS
    assert marks("Ed Fu")[0] == ["4", "EX", "3", "4"]


def test_a_roster_that_a_spreadsheet_has_saved_again(cli, hand_in):
    rows = ["My class", "ID ; Student;Section;HW (7) ", ";Points Possible;;10,00", "41.0;Zoë Ng;A;"]
    Path("r.csv").write_text("\r\n".join([*rows, ";Total;;"]), "cp1252")
    hand_in("in/ngzoe_41_100_hw.ipynb", "perplexity")
    assert "--encoding" in cli("grade", "in", "--roster", "r.csv")[2]
    assert cli("grade", "in", "--roster", "r.csv", "--encoding", "cp1252")[0] == 0
    assert [row["HW (7)"] for row in table("r-graded.csv", delimiter=";")] == ["10,00", "10", ""]


@pytest.mark.parametrize(
    ("files", "students"),
    [
        ("ana bob", "ana bob"),
        ("ana/1 ana/2 bob/1", "ana ana bob"),
        ("week1/ana week1/bob week2/ana", "ana ana bob"),
        ("ana/hw bob/04_ngrams bob/final", "ana bob bob"),
        ("monday/ana monday/bob monday/cy", "ana bob cy"),
        ("ana_04_ngrams ana_final 04_ngrams-bob", "ana ana bob"),
        ("student-1 student-2 20261/hw", "20261 student-1 student-2"),
        ("1/hw 2/hw 2/final", "1 2 2"),
        ("1 2 ana", "1 2 ana"),
        ("1/ana 2/ana 2/bob", "ana ana bob"),
        ("ana/hw_1_101_x bob/hw_1_101_x", "ana bob"),
        ("li_7_100_a li_LATE_7_101_b li_8_102_a anon_aB3xY_103_a", "anon_aB3xY li7 li7 li8"),
        ("A_7_assignsubmission_file_a A_7_assignsubmission_file_/b", "A7 A7"),
    ],
)
def test_files_are_grouped_by_student(files, students, tmp_path):
    for name in files.split():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", f"{name}.ipynb").touch()
    found = group_by_student(list_files([Path("in")], tmp_path), ["04_ngrams"])
    names = [s.student.name + s.student.id.lstrip(s.student.name) for s in found for _ in s.files]
    assert names == students.split()


def test_a_zip_writes_nothing_outside_and_its_limits_cost_only_its_student(monkeypatch, cli):
    deep = b"x"
    for _ in range(4):
        deep = generated.zipped([("more.zip", deep, 1)])
    big = generated.zipped([("a.ipynb", b" " * 10**5, 1)])
    names = "../../out.ipynb", "/root.ipynb", "deep.zip", "big.zip", "bad.zip"
    contents = b"{}", b"{}", deep, big, b"PK"
    Path("all.zip").write_bytes(generated.zipped([(*file, 1) for file in zip(names, contents)]))
    with zipfile.ZipFile("all.zip", "a") as archive:
        archive.writestr("C:\\win\\cy.ipynb", "{}")
    monkeypatch.setattr(archives, "MOST_BYTES", 150_000)
    Path("scratch").mkdir()
    files = list_files([Path("all.zip")], Path("scratch"))
    assert all(file.path.parent == Path("scratch") for file in files)
    problems = " ".join(file.problem for file in files)
    assert all(words in problems for words in ("too many zips", "big.zip holds too", "bad.zip is"))
    assert sum(file.is_notebook for file in files) == 3
    monkeypatch.setattr(archives, "MOST_FILES", 5)
    assert "all.zip holds too much" in cli("grade", "all.zip")[2]
