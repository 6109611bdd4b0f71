"""A trained translator: what `d2lib translate` and `evaluate` run."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import mxnet as mx
from mxnet import gluon

from d2lib.data.files import Source
from d2lib.data.pairs.batches import sentence_tokens
from d2lib.data.pairs.files import Pair
from d2lib.data.pairs.loading import checked_pairs, read_pairs
from d2lib.data.tokens.sentences import (
    TextStyle,
    cased_tokens,
    detokenize,
    split_sentences,
    tokenize,
)
from d2lib.data.tokens.subwords import SubwordTokenizer
from d2lib.data.tokens.vocab import Vocab
from d2lib.decoding.translation import Alignment, align, translate_tokens
from d2lib.metrics.bleu import bleu_interval, bleu_tokenizer, text_bleu
from d2lib.recipes.run import (
    Trained,
    load_run,
)
from d2lib.recipes.translation.names import with_source_spellings
from d2lib.recipes.translation.numbers import has_same_numbers, with_source_numbers
from d2lib.recipes.translation.settings import (
    TranslatorSettings,
    make_translator,
)
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import load_checkpoint
from d2lib.training.history import History


@dataclass(repr=False, kw_only=True)
class Translator(Trained):
    """A trained `.model` with its vocabularies. Just after training, it has `.valid_pairs`."""

    kind = "translator"
    src_vocab: Vocab
    tgt_vocab: Vocab
    style: TextStyle
    settings: TranslatorSettings
    source_words: Container[str]  # those that it was trained on
    target_words: Container[str]
    valid_pairs: Sequence[Pair] = ()
    by_sentence: bool = True  # False if it has learned to translate several sentences at once
    keeps_numbers: bool = False  # its pairs copy numbers, so a garbled one is put right

    def blank(self) -> gluon.Block:
        return make_translator(self.settings, len(self.src_vocab), len(self.tgt_vocab))

    def translate(
        self, text: Any, *, beam_size: int = 1, length_penalty: float = 1.0, first_line: int = 1
    ) -> Any:
        """Readable text for a line, or a list of them for a list. A beam of 1 is greedy.

        A line of several sentences is translated one sentence at a time. Unknown words are named in
        a warning, except for the names and numbers that reach the translation. So is a line whose
        numbers do not all reach it, counted from `first_line`.
        """
        lines = [text] if isinstance(text, str) else list(text)
        words = dict.fromkeys(chain.from_iterable(map(cased_tokens, lines)))
        found = self._translate(lines, beam_size=beam_size, length_penalty=length_penalty)
        copied = {word for line in found for word in cased_tokens(line) if not word.islower()}
        new = (word.lower() for word in words if word not in copied)
        if unknown := [word for word in dict.fromkeys(new) if word not in self.source_words]:
            warn(f"The translator does not know {listed(map(repr, unknown), 20)}.")
        for number, (line, translation) in enumerate(zip(lines, found), start=first_line):
            if self.keeps_numbers and not has_same_numbers(translation, line):
                warn(f"The translation of line {number} ({line[:60]!r}) does not have its numbers.")
        return found[0] if isinstance(text, str) else found

    def _translate(self, lines: list[str], **search: Any) -> list[str]:
        parts = [split_sentences(line) if self.by_sentence else [line] for line in lines]
        sentences, limit = list(chain.from_iterable(parts)), self.settings.max_len
        if cut := sum(len(sentence_tokens(s, self.src_vocab)) > limit for s in sentences):
            warn(f"Only the first {limit} tokens of {cut} long sentence(s) are translated.")
        vocabs = self.src_vocab, self.tgt_vocab
        found = iter(translate_tokens(self.model, sentences, *vocabs, limit, **search))
        if self.settings.merges:
            known = self.source_words, self.target_words
            found = (with_source_spellings(*both, *known) for both in zip(found, sentences))
        translations = [
            detokenize(list(chain.from_iterable(islice(found, len(part)))), self.style)
            for part in parts
        ]
        return (
            list(map(with_source_numbers, translations, lines))
            if self.keeps_numbers
            else translations
        )

    def evaluate(self, pairs: Sequence[Pair], *, beam_size: int = 1) -> dict[str, Any]:
        """Lower-cased BLEU with its 95% interval; the shares of exact matches and unknown words."""
        if not checked_pairs(pairs):
            raise InputError("There are no pairs to evaluate on.")
        sentences, references = map(list, zip(*pairs))
        lines = self._translate(sentences, beam_size=beam_size)
        words = list(chain.from_iterable(map(tokenize, sentences)))
        low, high = bleu_interval(lines, references)
        exact = sum(tokenize(line) == tokenize(wanted) for line, wanted in zip(lines, references))
        return {
            "bleu": text_bleu(lines, references),
            "bleu_low": low,
            "bleu_high": high,
            "exact": exact / len(pairs),
            "unknown": sum(word not in self.source_words for word in words) / max(len(words), 1),
            "sentences": len(pairs),
            "tokenizer": bleu_tokenizer(references),
        }

    def align(self, sentence: str) -> Alignment:
        """The attention weights of the sentence's translation, with the tokens of both."""
        return align(self.model, sentence, self.src_vocab, self.tgt_vocab, self.settings.max_len)


def load_translator(folder: Source, ctx: mx.Context | None = None) -> Translator:
    """The translator of a saved run, with the weights of its best epoch."""
    return load_run(folder, load_checkpoint(folder, Translator.kind), build_translator, ctx)


def build_translator(config: dict, vocabs: dict) -> Translator:
    """The translator that a run describes, without its weights."""
    settings, style = TranslatorSettings(**config), TextStyle.from_dict(vocabs["style"])
    source: Vocab
    source_words: Container[str]
    target_words: Container[str]
    if settings.merges:
        source = target = Vocab.from_list(vocabs["pieces"], SubwordTokenizer(vocabs["merges"]))
        source_words, target_words = set(vocabs["source"]), set(vocabs["target"])
    else:
        source_words = source = Vocab.from_list(vocabs["source"])
        target_words = target = Vocab.from_list(vocabs["target"])
    model = make_translator(settings, len(source), len(target))
    return Translator(
        [],
        History(),
        model=model,
        src_vocab=source,
        tgt_vocab=target,
        source_words=source_words,
        target_words=target_words,
        vocabs=vocabs,
        style=style,
        settings=settings,
        by_sentence=vocabs["by_sentence"],
        keeps_numbers=vocabs["keeps_numbers"],
    )


def evaluate_translator(
    folder: Source,
    path: Source,
    *,
    beam_size: int = 1,
    ctx: mx.Context | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`Translator.evaluate` for a saved run, on the pairs of `load_pairs(path, **options)`.

    Unless `columns` says otherwise, it takes those that the run was trained on.
    """
    trained = load_translator(folder, ctx)
    pairs, layout = read_pairs(path, **options, like=trained.layout)
    if layout and layout.indices != [0, 1] and options.get("columns") is None:
        warn(f"{path}: {layout.describe('sentences', 'translations')}.")
    return trained.evaluate(pairs, beam_size=beam_size)
