"""A trained language model: what `d2lib sample` and `evaluate` run."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.files import Source
from d2lib.data.texts.cleaning import clean_text, compose
from d2lib.data.texts.corpus import TEXTS
from d2lib.data.texts.items import LONGEST_ITEM, SeenItems, items_of
from d2lib.data.texts.sources import load_texts
from d2lib.data.tokens.tokenizers import END_OF_LINE
from d2lib.data.tokens.vocab import Vocab
from d2lib.decoding.sampling import Sampler
from d2lib.decoding.text import continue_text, warn_of_unseen, write
from d2lib.metrics.perplexity import evaluate_loss, perplexity
from d2lib.models.lora import with_lora_merged
from d2lib.models.masking import one_row
from d2lib.recipes.language.data import joined, saved_vocab
from d2lib.recipes.language.networks import make_network
from d2lib.recipes.language.own_models import OwnModel, probe
from d2lib.recipes.language.settings import OWN, Settings
from d2lib.recipes.language.tasks import ItemTask
from d2lib.recipes.run import Trained
from d2lib.runtime.console import warn
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.errors import InputError, refuse_unused, whole_number
from d2lib.training.checkpoint import Checkpoint
from d2lib.training.history import History

ROWS_AT_ONCE, ATTEMPTS = 256, 20


@dataclass(repr=False, kw_only=True)
class LanguageModel(Trained):
    """A trained `.model` with its vocabulary, ready to write and to score text.

    For a model of a list, `item in lm.seen` tells whether the list had that item.
    """

    kind = "language-model"
    vocab: Vocab
    as_written: bool = False  # it learned a text that was not cleaned, so it reads others so too
    seen: Container[str] | None = None

    @property
    def tokenizer(self) -> Any:
        return self.vocab.tokenizer

    def describe_loss(self, loss: float) -> str:
        return f"perplexity {perplexity(loss):.3f}"

    def blank(self) -> gluon.Block | None:
        return None if self.settings.is_own else make_network(self.settings, len(self.vocab))

    def checkpoint(self, folder: Path) -> Checkpoint:
        saved = super().checkpoint(folder)
        if self.settings.is_own:
            saved.vocabs["probe"] = probe(with_lora_merged(self.model), len(self.vocab))
        return saved

    def tokenize(self, text: str) -> Any:
        """The tokens of `text`."""
        return self.tokenizer.tokenize(text)

    def encode(self, text: str) -> list[int]:
        """The ids of `text`."""
        return self.vocab[list(self.tokenize(text))]

    def logits(self, ids: Any) -> NDArray:
        """(len(ids), vocab): row t is the prediction of the token after `ids[t]`."""
        X = one_row(ids, len(self.vocab), context_of(self.model))
        return self.model(X, self.model.begin_state(batch_size=1, ctx=X.context))[0]

    def sample(
        self,
        prefix: str | None = None,
        length: int = 300,
        *,
        temperature: float = 0.8,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> str:
        """`prefix` and `length` more tokens. Without a prefix, it writes from a line's start.

        A model of a list writes one item.
        """
        options: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        checked_sampler(**options)
        if self.settings.lines:
            return "".join(self.sample_items(1, prefix or "", **options))
        if prefix is None:
            start = "\n" if "\n" in self.vocab else self.vocab.idx_to_token[1]
            return self.sample(start, length, **options)[len(start) :]
        ctx = context_of(self.model)
        return continue_text(
            prefix if self.as_written or not isinstance(prefix, str) else compose(prefix),
            length,
            self.model,
            self.model.begin_state(batch_size=1, ctx=ctx),
            self.vocab.idx_to_token,
            self.vocab.token_to_idx,
            ctx,
            tokenizer=self.tokenizer,
            **options,
        )

    def sample_items(
        self,
        count: int = 20,
        prefix: str = "",
        *,
        temperature: float = 0.8,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> list[str]:
        """`count` whole items that start with `prefix`, from a model trained with `lines=True`."""
        if self.seen is None:
            raise InputError("This model did not learn a list. Train one with --lines.")
        count, ctx = whole_number("count", count), context_of(self.model)
        sampler = checked_sampler(temperature, top_k, top_p, [self.vocab.unk])
        end = self.vocab[END_OF_LINE]
        start = list(self.tokenize(compose(prefix)))
        warn_of_unseen(start, self.vocab.token_to_idx, "The prefix")
        items: list[str] = []
        failures = 0
        while len(items) < count and failures < ATTEMPTS:
            rows, before = min(count - len(items), ROWS_AT_ONCE), len(items)
            X = nd.array([[end, *self.vocab[start]]] * rows, ctx)
            state = self.model.begin_state(batch_size=rows, ctx=ctx)
            for ids in write(self.model, X, state, LONGEST_ITEM, sampler, stop=end):
                item = self.tokenizer.join(start + self.vocab.to_tokens(ids)).strip()
                if item and len(ids) < LONGEST_ITEM:
                    items.append(item)
            failures = 0 if len(items) > before else failures + 1
        if len(items) < count:
            warn("The model writes items that are empty or never end. Raise the temperature.")
        return items

    def evaluate(self, text: Source, *, encoding: str | None = None) -> dict[str, float]:
        """Score a text, or the file, the folder or the data set that it names.

        Returns the `loss` in nats per token, its `perplexity`, the `loss_per_character`, and the
        share of the characters, or of the words, that are `unknown` to the model.
        """
        text = self._text(text, encoding)
        if self.settings.lines:
            text = END_OF_LINE.join([*items_of(text), ""])
        tokens, is_words = self.tokenize(text), self.settings.words
        if not is_words:  # some words are always new
            warn_of_unseen(tokens, self.vocab.token_to_idx, "The text")
        ids = self.vocab.encode(tokens)
        if self.settings.lines and len(ids):
            ctx, skipped = context_of(self.model), 0
            loss = ItemTask(self.model, ids, self.vocab[END_OF_LINE], 128, ctx).mean_loss()
        else:
            loss, skipped = evaluate_loss(self.model, ids), 1  # nothing predicts the first token
        characters = len(text) - skipped * len(tokens[0])
        return {
            "loss": loss,
            "perplexity": perplexity(loss),
            "loss_per_character": loss * (len(tokens) - skipped) / characters,
            "unknown": np.count_nonzero(ids == self.vocab.unk) / len(ids if is_words else text),
        }

    def chat(self, messages: Any, **options: Any) -> str:
        """The answer to a question, or to a list of `{"role": ..., "content": ...}`.

        Only a `PretrainedLanguageModel` has one. The `options` are those of its `stream_chat`.
        """
        return "".join(self.stream_chat(messages, **options))

    def stream_chat(self, messages: Any, *args: Any, **options: Any) -> Iterator[str]:
        raise InputError("This model only continues a text, as `d2lib sample` shows.")

    def _text(self, text: Source, encoding: str | None) -> str:
        if not isinstance(text, str) or _names_a_text(text):
            return joined(load_texts(text, encoding=encoding, as_written=self.as_written))
        return text if self.as_written else clean_text(text)


def checked_sampler(
    temperature: float, top_k: int | None, top_p: float | None, banned: Sequence[int] = ()
) -> Sampler:
    if temperature == 0:
        why = "without a --temperature above 0, since the likeliest token is always taken"
        refuse_unused(why, top_k=top_k, top_p=top_p)
    return Sampler(temperature, top_k, top_p, banned)


def build_language_model(
    config: dict, vocabs: dict, own: OwnModel | None, ctx: mx.Context
) -> LanguageModel:
    """The model that a run describes, without its weights."""
    if vocabs and not vocabs.keys() & {"tokens", "merges"}:
        raise InputError(
            "This run was saved by a program of its own, so d2lib cannot build its model. "
            "In that program, call load_checkpoint(folder).restore_best(model)."
        )
    settings, vocab = Settings(**config), saved_vocab(vocabs)
    if settings.is_own and not own:
        raise InputError(
            "This run is of a user's own model, and holds none of its code. Name the function "
            f"again: --model FILE.py:{settings.model.partition(':')[2]}, or model= in Python."
        )
    if own and not settings.is_own:
        raise InputError(f"This run is of the built-in {settings.model}. Leave out --model.")
    model = own.build(settings, len(vocab), ctx) if own else make_network(settings, len(vocab))
    if own and vocabs.get("probe"):
        own.require_same(model, len(vocab), vocabs["probe"])
    elif own and settings.model not in (OWN + own.name, OWN + "FUNCTION"):
        warn(f"This run was trained with {settings.model.removeprefix(OWN)}, not {own.name}.")
    return LanguageModel(
        [],
        History(),
        model=model,
        vocab=vocab,
        vocabs=vocabs,
        settings=settings,
        as_written=vocabs["as_written"],
        seen=SeenItems(vocabs["items"]) if settings.lines else None,
    )


def _names_a_text(text: str) -> bool:
    """A file's name is no text to score, not even if there is no such file."""
    if len(text) > 1000 or "\n" in text:
        return False
    is_like_a_name = re.fullmatch(r"\S+\.(txt|text|md|csv|tsv|gz)", text, re.IGNORECASE)
    return bool(text in TEXTS or is_like_a_name or os.path.exists(os.path.expanduser(text)))
