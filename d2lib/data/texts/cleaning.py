"""What is taken out of a text before a model reads it: the traces of how it was saved."""

import hashlib
import re
import unicodedata

from d2lib.runtime.console import warn

# Project Gutenberg's markers have had several wordings. The old ones have no stars.
_NAMED = r"(?:THE |THIS )?(?:COPYRIGHTED )?PROJECT GUTENBERG"
START = re.compile(
    rf"(?im)^[ *]*(?:\*\*\* ?START OF {_NAMED}[^*\n]*(?:\n[^*\n]+\*\*\*)?"
    r"|\*END\*? ?THE SMALL PRINT).*\n?"
)
END = re.compile(rf"(?im)^[ *]*END OF {_NAMED}")
HEADER = re.compile(r"(?im)^\W*(?:The )?Project Gutenberg(?:'s| e-?book| e-?text)")
SHAKESPEARE = 1_115_394, "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"


def compose(text: str) -> str:
    """Accents joined to their letters (NFC), and plain spaces for no-break ones."""
    return re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", text))


def clean_text(text: str, name: object = "The text") -> str:
    r"""`text` composed, without spaces at line ends, and without Project Gutenberg's own words.

    >>> clean_text("Cafe\u0301 \r\n\n") == "Caf\u00e9\n"
    True
    """
    if is_benchmark(text):
        return text
    text = compose(text).replace("\r\n", "\n").replace("\ufeff", "")
    if " \n" in text or "\t\n" in text:
        text = re.sub(r"(?<![ \t])[ \t]+\n", "\n", text)
    if re.search("G(?:UTENBERG|utenberg)|SMALL PRINT", text):
        books = _without_gutenberg(text)
        if len(books) < len(text):
            count = f"{len(text) - len(books):,} characters"
            warn(f"{name}: left out Project Gutenberg's header and licence ({count}).")
        text = books
    return text.rstrip("\n") + "\n" if text.endswith("\n\n") else text


def is_benchmark(text: str) -> bool:
    """Whether this is Tiny Shakespeare, whose published losses are for the text as it is."""
    length, sha256 = SHAKESPEARE
    return (
        len(text) == length and hashlib.sha256(text.encode(errors="replace")).hexdigest() == sha256
    )


def _without_gutenberg(text: str) -> str:
    """The books between the markers. A file may hold several downloads, one after another."""
    pieces = START.split(text)
    books = []
    for i, piece in enumerate(pieces):
        # After a book comes its licence, or at least the header of the next one.
        end = END.search(piece) or (HEADER.search(piece) if i < len(pieces) - 1 else None)
        is_header = i == 0 and len(pieces) > 1 and not end and len(piece) < 20_000
        books.append("" if is_header else piece[: end.start() if end else None])
    if books == [text]:
        return text
    return "\n\n".join(filter(None, (book.strip("\n") for book in books))) + "\n"
