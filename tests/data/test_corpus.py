import gzip
import hashlib
import tracemalloc
from pathlib import Path

import pytest

import d2lib
from d2lib import InputError
from d2lib.data.files import MAX_FILE_BYTES


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        ("é a\nb\n".encode("utf-8-sig"), None),
        ("é a\nb\n".encode("utf-8-sig"), "utf-8"),
        ("é a\r\nb\r\n".encode(), None),
        ("é a\rb\r".encode(), None),
        ("é a\r\nb\r\n".encode("utf-16"), "utf-16"),
        ("é a\nb\n".encode("cp1252"), "cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, saved, encoding):
    (tmp_path / "book.txt").write_bytes(saved)
    ids, vocab = d2lib.load_corpus(tmp_path / "book.txt", encoding=encoding)
    assert "".join(vocab.to_tokens(ids)) == "é a\nb\n"


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="200 MB"):
        d2lib.load_corpus("huge.txt")


def test_a_corpus_takes_a_few_bytes_a_character(tmp_path):
    (tmp_path / "long.txt").write_text("abcdefghi\n" * 50_000)
    load = d2lib.load_corpus
    tracemalloc.start()
    load("long.txt")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * 500_000


def test_python_docs_repeats_no_paragraph():
    paragraphs = d2lib.load_text().strip().split("\n\n")
    assert len(paragraphs) == len(set(paragraphs)) > 1000


def test_a_file_in_the_data_folder_is_used_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "timemachine.txt").write_text("The  TIME\n\nMachine, again")
    monkeypatch.setenv("D2LIB_DATA", str(tmp_path))
    ids, vocab = d2lib.load_data_time_machine(17)
    assert "".join(vocab.to_tokens(ids)) == "the time machine,"


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (
            "*** START OF THE PROJECT GUTENBERG EBOOK CATS ***",
            "  *** END OF THE PROJECT GUTENBERG EBOOK CATS ***",
        ),
        (
            "*** START OF THIS PROJECT GUTENBERG EBOOK A LONG\nTITLE ***",
            "*** END OF THIS PROJECT GUTENBERG EBOOK",
        ),
        (
            "***START OF THE PROJECT GUTENBERG EBOOK CATS***",
            "End of the Project Gutenberg EBook of Cats",
        ),
        (
            "*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*Ver.04.29.93*END*",
            "End of Project Gutenberg's Cats",
        ),
    ],
)
def test_project_gutenbergs_own_words_are_left_out(tmp_path, start, end):
    download = f"The Project Gutenberg eBook of Cats\nTerms.\n{start}\n\n{{}}\n\n{end}\nLicence.\n"
    (tmp_path / "books.txt").write_text(download.format("One.") + download.format("Two."))
    with pytest.warns(UserWarning, match="left out Project Gutenberg's header and licence"):
        assert d2lib.load_text("books.txt") == "One.\n\nTwo.\n"
    assert "Licence" in d2lib.load_text("books.txt", as_written=True)


def test_a_text_about_gutenberg_is_whole(tmp_path):
    (tmp_path / "book.txt").write_text(text := "Project Gutenberg's founder typed it in.\nMore.\n")
    assert d2lib.load_text("book.txt") == text


def test_how_a_text_was_saved_leaves_no_trace(tmp_path):
    (tmp_path / "book.txt.gz").write_bytes(
        gzip.compress("e\u0301te\u0301\u00a0! \t\r\nb\n\n\n".encode())
    )
    assert d2lib.load_text("book.txt.gz") == "\u00e9t\u00e9 !\nb\n"


def test_a_packed_file_has_the_same_limit_and_may_be_damaged(tmp_path, monkeypatch):
    packed = gzip.compress(b"a" * 3_000_000)
    monkeypatch.setattr("d2lib.data.files.MAX_FILE_BYTES", 2_000_000)
    for content, message in (
        (packed, "limit of 2 MB"),
        (packed[:99], "Cannot read"),
        (b"ab", "gzip"),
    ):
        (tmp_path / "book.gz").write_bytes(content)
        with pytest.raises(InputError, match=message):
            d2lib.load_text("book.gz")


def test_the_benchmark_text_is_known_by_its_hash_and_left_whole(monkeypatch):
    text = "a line that repeats, and ends in a space \n" * 99
    known = len(text), hashlib.sha256(text.encode()).hexdigest()
    monkeypatch.setattr("d2lib.data.texts.cleaning.SHAKESPEARE", known)
    Path("plays.txt").write_text(text)
    assert d2lib.hold_out(d2lib.load_text("plays.txt")) == (*d2lib.split_corpus(text), 0)
