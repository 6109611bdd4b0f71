"""A pretrained language model: what `d2lib chat` runs, and `sample` and `evaluate` on a name."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.data.files import Source
from d2lib.data.texts.chat_layouts import Messages
from d2lib.data.texts.conversations import checked_messages, has_records, read_records
from d2lib.decoding.sampling import Sampler
from d2lib.decoding.translation import Alignment
from d2lib.metrics.losses import mean_loss
from d2lib.metrics.perplexity import perplexity
from d2lib.models.kv_cache import KVCache
from d2lib.models.lora import add_lora, merge_lora
from d2lib.models.masking import one_row
from d2lib.pretrained.encoder import PretrainedEncoder, attention_maps
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.bases import place_of
from d2lib.recipes.language.model import LanguageModel, checked_sampler
from d2lib.recipes.language.targets import TargetTask, answers, text_ids, windows
from d2lib.recipes.language.writer import Writer
from d2lib.recipes.run import Trained
from d2lib.runtime.console import warn
from d2lib.runtime.engine.contexts import context_of, try_gpu
from d2lib.runtime.engine.gluon_internals import eager, named_parameters
from d2lib.runtime.errors import InputError, whole_number
from d2lib.training.checkpoint import Arrays, Checkpoint, get_weights, set_weights
from d2lib.training.history import History

SCORED_STEPS = 512


class Turn(NamedTuple):
    """A conversation up to its last question, and what the model had read once it had answered."""

    asked: Messages
    ids: list[int]
    cache: KVCache
    model: object  # its `fingerprint` at the time


@dataclass(repr=False, kw_only=True)
class PretrainedLanguageModel(LanguageModel):
    """A GPT-2 or a Llama, as it was published or as a run has fine-tuned it."""

    kind = "fine-tune"
    base: Pretrained
    adapters: gluon.Block | None = None  # of a LoRA run; the model has them merged in
    cache: Turn | None = None  # of the last conversation, whose next turn starts with it

    @property
    def stored(self) -> gluon.Block:
        return self.model if self.adapters is None else self.adapters

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, as the model's own tokenizer gives them."""
        return self.tokenizer.encode(text)

    def logits(self, ids: Any) -> NDArray:
        """(len(ids), vocab): row t is the prediction of the token after `ids[t]`."""
        return self.model(one_row(ids, len(self.vocab), context_of(self.model)), None)[0]

    def attention(self, text: str) -> Alignment:
        """The weights (layers, heads, tokens, tokens), and the tokens, for `show_attention`."""
        ids = self.encode(text)
        with eager():
            self.model.features(one_row(ids, len(self.vocab), context_of(self.model)))
        return attention_maps(self.model.blocks, [self.tokenizer.decode([i]) for i in ids])

    def sample(
        self,
        prefix: str | None = None,
        length: int = 300,
        *,
        temperature: float = 0.8,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> str:
        """`prefix` and `length` more tokens, or fewer if the model ends its text before that."""
        ids = self.encode(prefix or "") or self.tokenizer.ends[:1] or [0]
        self.base.architecture.require_room(len(ids) + whole_number("The length", length, least=0))
        written = self._write(
            Writer(self.model), ids, length, checked_sampler(temperature, top_k, top_p)
        )
        return (prefix or "") + "".join(self.tokenizer.stream(written, after=ids))

    def stream_chat(
        self,
        messages: Any,
        length: int = 300,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> Iterator[str]:
        """`chat`'s answer, piece by piece as it is written. It has at most `length` tokens.

        The KV cache is kept, so the next turn of the same conversation reads only what is new,
        unless the model has changed in between. A conversation that outgrows the model's context
        loses its oldest turns, with a warning.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        messages, length = checked_messages(messages), whole_number("The length", length)
        ids = self._prompt_that_fits(messages, length)
        length = min(length, self.base.architecture.context - len(ids))
        sampler = checked_sampler(temperature, top_k, top_p)

        def answer() -> Iterator[int]:
            writer, last = Writer(self.model), self.cache
            model = writer.fingerprint()
            if last and (last.asked, last.model) == (messages[:-2], model):
                writer.ids, writer.cache = last.ids, last.cache
            yield from self._write(writer, ids, length, sampler)
            self.cache = Turn(messages, writer.ids, writer.cache, model)

        return self.tokenizer.stream(answer())

    def _prompt_that_fits(self, messages: Messages, length: int) -> list[int]:
        """The ids of the system prompt, and of as many last turns as leave room for an answer."""
        context = self.base.architecture.context
        system = list(takewhile(lambda message: message["role"] == "system", messages))
        starts = [len(system)]
        starts += [i for i, m in enumerate(messages) if m["role"] == "user" and i > len(system)]
        for start in starts:
            ids = self.tokenizer.encode_prompt(system + messages[start:])
            if len(ids) + min(length, context // 4) <= context:
                break
        self.base.architecture.require_room(len(ids) + 1)
        if dropped := start - len(system):
            warn(
                f"The chat has outgrown the model's context of {context:,} tokens, so its oldest "
                f"{dropped} turns are dropped."
            )
        return ids

    def _write(
        self, writer: Writer, ids: list[int], length: int, sampler: Sampler
    ) -> Iterator[int]:
        """Up to `length` ids after `ids`, until one that ends the text or the turn."""
        written = writer.write(ids, replace(sampler, banned=self.tokenizer.unused))
        return takewhile(lambda i: i not in self.tokenizer.ends, islice(written, int(length)))

    def evaluate(self, text: Source, *, encoding: str | None = None) -> dict[str, float]:
        """Score a text in windows of 512 tokens, or the answers in a file of conversations."""
        context, tokenizer = self.base.architecture.context, self.tokenizer
        is_file = has_records(text) and "\n" not in str(text)
        records = read_records(text, encoding) if is_file else []
        if records and not isinstance(records[0].content, str):
            fitting = answers(records, tokenizer, context)
            rows, turns = list(fitting.values()), (t for i in fitting for t in records[i].content)
            size = sum(
                len(t["content"]) * t.get("weight", 1) for t in turns if t["role"] == "assistant"
            )
        else:
            texts = [record.content for record in records] or [self._text(text, encoding)]
            ids = text_ids(records, tokenizer) if records else tokenizer.encode_long(texts[0])
            rows = windows(ids, min(SCORED_STEPS, context))
            size = sum(map(len, texts)) - len(tokenizer.inner.decode(ids[:1].tolist()))
        task = TargetTask(self.model, rows, 1, context_of(self.model))
        loss = mean_loss(map(task.loss, task.batches(shuffle=False)))
        per_character = loss * task.num_targets / max(size, 1)
        return {"loss": loss, "perplexity": perplexity(loss), "loss_per_character": per_character}

    def blank(self) -> gluon.Block:
        return self.base.network()

    def checkpoint(self, folder: Path) -> Checkpoint:
        """A LoRA run is saved as its adapters, unless its model has been changed since."""
        if self.settings is None:
            raise InputError(
                "This model is not a run. Fine-tune it with train_language_model(init=)."
            )
        whole = replace(self, adapters=None, settings=replace(self.settings, lora=0))
        saved = Trained.checkpoint(whole, folder)
        saved.vocabs["base"] = saved.vocabs["base"] | place_of(self.base, folder)
        if self.adapters is not None and self._adapters_give(saved.weights):
            saved.config, saved.weights = asdict(self.settings), get_weights(self.adapters)
            saved.best = saved.weights
        return saved

    def _adapters_give(self, weights: Arrays) -> bool:
        model = self.base.fill(self.blank(), mx.cpu())
        adapters = add_lora(model.blocks, self.settings.lora)
        adapters.initialize(mx.init.Zero(), mx.cpu())
        set_weights(adapters, get_weights(self.stored))
        merge_lora(model.blocks)
        return all(
            np.allclose(param.data().asnumpy(), weights[name], rtol=1e-6, atol=1e-8)
            for name, param in named_parameters(model).items()
        )

    def __repr__(self) -> str:
        return f"PretrainedLanguageModel({self.base.files.name}, epochs={self.history.epochs})"


def load_pretrained(name: Source, ctx: mx.Context | None = None) -> Any:
    """A model from Hugging Face, such as "openai-community/gpt2", or from a folder.

    A GPT-2 or a Llama gives a `PretrainedLanguageModel`, and a BERT a `PretrainedEncoder`. The
    weights are frozen: `model.collect_params().setattr("grad_req", "write")` lets them train.
    """
    base = Pretrained(name)
    if base.architecture.family == "bert":
        return PretrainedEncoder(base.fill(base.network(), ctx or try_gpu()), base.tokenizer)
    return open_language_model(base, ctx or try_gpu())


def open_language_model(base: Pretrained, ctx: mx.Context, **more: Any) -> PretrainedLanguageModel:
    if base.architecture.family == "bert":
        raise InputError(
            f"{base.files.name} is a BERT, which reads texts and does not write them. "
            "Fine-tune it with `d2lib train-classifier --init`."
        )
    model, more = base.fill(base.network(), ctx), {"settings": None} | more
    return PretrainedLanguageModel(
        [], History(), model=model, vocab=base.tokenizer.vocab, base=base, **more
    )
