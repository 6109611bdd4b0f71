"""Texts to train a language model on."""

from pathlib import Path
from typing import TypeVar

import numpy as np

from d2lib.data.downloads import fetch
from d2lib.data.files import Source, read_text
from d2lib.data.texts.cleaning import clean_text
from d2lib.data.tokens.vocab import Vocab
from d2lib.runtime.errors import InputError, fraction, whole_number

TEXTS = ("python-docs", "time-machine", "shakespeare", "names")
HELD_OUT = 0.1

Corpus = TypeVar("Corpus", str, list, np.ndarray)


def load_text(
    source: Source = "python-docs", *, encoding: str | None = None, as_written: bool = False
) -> str:
    """The text of `python-docs` (offline), `time-machine`, `shakespeare`, `names`, or a file.

    Unless `as_written`, a file's accents are composed, and it loses the spaces at its line ends and
    Project Gutenberg's header and licence.
    """
    if source == "python-docs":
        return _python_docs()
    if source in TEXTS:
        return read_text(fetch(str(source)), encoding)
    if not Path(source).expanduser().exists():
        raise InputError(f"There is no file {source}. The named texts are {', '.join(TEXTS)}.")
    text = read_text(source, encoding)
    return text if as_written else clean_text(text, source)


def _python_docs() -> str:
    from pydoc_data.topics import topics

    paragraphs = (p.strip("\n") for name in sorted(topics) for p in topics[name].split("\n\n"))
    # Topics quote each other. A paragraph kept twice could land on both sides of the split.
    return "\n\n".join(dict.fromkeys(filter(None, paragraphs))) + "\n"


def load_corpus(
    source: Source = "python-docs", *, encoding: str | None = None
) -> tuple[np.ndarray, Vocab]:
    """The character ids (int32) and vocabulary of a named text or a file: see `load_text`."""
    text = load_text(source, encoding=encoding)
    if not text:
        raise InputError(f"{source} is empty. Training needs batch_size * num_steps + 1 tokens.")
    vocab = Vocab(text)
    return vocab.encode(text), vocab


def load_data_time_machine(num_examples: int | None = 10000) -> tuple[np.ndarray, Vocab]:
    """The first `num_examples` characters of *The Time Machine*, lower case, spaces collapsed."""
    if num_examples is not None:
        num_examples = whole_number("num_examples", num_examples)
    text = " ".join(load_text("time-machine").lower().split())[:num_examples]
    vocab = Vocab(text)
    return vocab.encode(text), vocab


def split_corpus(corpus: Corpus, held_out: float = HELD_OUT) -> tuple[Corpus, Corpus]:
    """The start of a text or of its ids to train on, and the last `held_out` of it to test on."""
    cut = int(len(corpus) * (1 - fraction("held_out", held_out)))
    return corpus[:cut], corpus[cut:]
