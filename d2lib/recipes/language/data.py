"""Texts as the ids that a language model trains on, and those that it is scored on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from d2lib.data.files import STANDARD_INPUT
from d2lib.data.overlap import unseen, unseen_text
from d2lib.data.rows import is_json
from d2lib.data.texts.cleaning import clean_text
from d2lib.data.texts.corpus import split_corpus
from d2lib.data.texts.items import items_of, split_items
from d2lib.data.texts.repeats import TextSplit, hold_out, word_start
from d2lib.data.texts.sorted_lines import is_sorted, split_sorted
from d2lib.data.texts.sources import load_texts
from d2lib.data.tokens.bpe import BytePairEncoder
from d2lib.data.tokens.sentences import TextStyle
from d2lib.data.tokens.tokenizers import END_OF_LINE, CharacterTokenizer, Tokenizer, WordTokenizer
from d2lib.data.tokens.vocab import Vocab
from d2lib.recipes.language.settings import Settings
from d2lib.runtime.console import warn
from d2lib.runtime.errors import InputError
from d2lib.training.runs import RunFolder

LEAST_CHARACTERS = 20
MOST_WORDS = 50_000


def read_texts(where: dict[str, Any], text: str | None) -> tuple[list[str], list[str]]:
    """The texts to train on, which are `text` or those of the source, and any to hold out."""
    if text is None:
        sources = where["source"] if isinstance(where["source"], list) else [where["source"]]
        if chats := [source for source in sources if is_json(source)]:
            warn(f"{chats[0]} is read as plain text. To learn its conversations, add --init MODEL.")
        texts = load_texts(sources, encoding=where["encoding"])
    else:
        texts = [clean_text(text)]
    if where["valid"] is None:
        return texts, []
    if where["valid"] == STANDARD_INPUT:
        raise InputError("--valid takes a file or a folder.")
    valid_texts = load_texts(where["valid"], encoding=where["encoding"])
    # The validation file often lies in the folder that is trained on.
    if not (texts := [text for text in texts if text not in valid_texts]):
        raise InputError("The validation text is the training text. Name another, or none.")
    return texts, valid_texts


def held_out_text(
    run: RunFolder, texts: Sequence[str], valid_texts: Sequence[str], lines: bool = False
) -> str | None:
    """What a user's validation files have that training has not; None if that is nothing."""
    if not valid_texts:
        return None
    train, valid = joined(texts), joined(valid_texts)
    if len(valid.strip()) < (1 if lines else 2):
        raise InputError(f"The validation {'list' if lines else 'text'} is empty.")
    if lines:
        items = run.reader(unseen)(items_of(train), items_of(valid), str.casefold)
        return END_OF_LINE.join(items) or None
    return run.reader(unseen_text)(train, valid) or None


def split_texts(texts: Sequence[str], valid: str | None, settings: Settings) -> TextSplit:
    """What to train on and what to hold out: `valid`, or else about a tenth of each text."""
    if settings.lines:
        items = items_of(joined(texts))
        sides = split_items(items) if valid is None else (items, items_of(valid))
        if not all(sides):
            raise InputError("The list is empty.")
        train, held_out = (END_OF_LINE.join([*side, ""]) for side in sides)
        return TextSplit(train, held_out, repeated=0)
    size = sum(map(len, texts))
    if size < LEAST_CHARACTERS:
        raise InputError(
            f"The text {f'has {size} characters' if size else 'is empty'}, but training needs "
            f"at least {LEAST_CHARACTERS} tokens."
        )
    if valid is not None:
        return TextSplit(joined(texts), valid, repeated=0)
    text, cut = texts[0], None
    if len(texts) > 1 or is_sorted(text):
        # Some of each file is held out, or the last file would never be trained on.
        starts, ends = zip(*map(_split_file, texts))
        start = joined([*starts, ""])
        text, cut = start + joined(ends), len(start)
    least = min(settings.batch_size * settings.num_steps + 1, size // 2)
    split = hold_out(text, least, cut=cut, whole_words=settings.words)
    if not split.held_out:
        warn(
            "The text repeats itself, and too little of it is new to hold any out. It is all "
            "trained on, there is no held-out figure, and the last epoch is kept."
        )
    elif split.repeated:
        warn(
            f"Left out of the held-out text: {split.repeated:,} characters that repeat earlier "
            f"passages. The other {len(split.held_out):,} are scored."
        )
    return split


def _split_file(text: str) -> tuple[str, str]:
    if is_sorted(text):
        return split_sorted(text)
    cut = word_start(text, len(split_corpus(text)[0]))
    return text[:cut], text[cut:]


def joined(texts: Sequence[str]) -> str:
    """One text, in which each of these starts on a new line."""
    *firsts, last = texts
    return "".join(text.removesuffix("\n") + "\n" for text in firsts if text) + last


def learn_vocab(text: str, train: str, settings: Settings, base: Vocab | None = None) -> Vocab:
    """A vocabulary with its tokenizer. That of a `base` model keeps its ids, and gets new ones.

    Every character of `text` has an id. Merges and words come from its part `train` alone.
    """
    tokenizer: Tokenizer = CharacterTokenizer()
    if base is not None and base.tokenizer:
        tokenizer = base.tokenizer
    elif settings.words:
        tokenizer = WordTokenizer.learn(train)
    elif settings.merges:
        tokenizer = BytePairEncoder.train(train, settings.merges)
    text += END_OF_LINE * settings.lines
    if isinstance(tokenizer, WordTokenizer):
        counts = Counter(tokenizer.tokenize(train))
        if tokenizer.pretokenized:  # its makers have chosen the vocabulary
            vocab = Vocab(counts)
        else:
            vocab = Vocab(dict(counts.most_common(MOST_WORDS)), settings.min_freq)
    else:
        vocab = tokenizer.vocab(text) if isinstance(tokenizer, BytePairEncoder) else Vocab(text)
    tokens = dict.fromkeys([*(base or []), *vocab, *[END_OF_LINE] * settings.lines])
    if len(tokens) < 2:
        raise InputError(f"No word occurs {settings.min_freq} times. Use more text, or characters.")
    return Vocab.from_list(list(tokens), tokenizer)


def encode(text: str, vocab: Vocab) -> np.ndarray:
    assert vocab.tokenizer is not None
    return vocab.encode(vocab.tokenizer.tokenize(text))


def describe_vocab(vocab: Vocab) -> dict[str, Any]:
    """The vocabulary and its tokenizer as plain values, for a run."""
    described = {"tokens": vocab.idx_to_token, "merges": getattr(vocab.tokenizer, "merges", [])}
    if isinstance(vocab.tokenizer, WordTokenizer):
        described["words"] = asdict(vocab.tokenizer)
    return described


def saved_vocab(described: dict[str, Any]) -> Vocab:
    """The reverse of `describe_vocab`."""
    tokenizer: Tokenizer = CharacterTokenizer()
    if words := described.get("words"):
        tokenizer = WordTokenizer(words["pretokenized"], TextStyle.from_dict(words["style"]))
    elif described["merges"]:
        tokenizer = BytePairEncoder(described["merges"])
    if not all(isinstance(token, str) for token in described["tokens"]):
        raise ValueError("a token is not text")
    return Vocab.from_list(described["tokens"], tokenizer)
