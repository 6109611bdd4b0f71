"""Fine-tuning a pretrained language model, whole or with LoRA: `d2lib train --init MODEL`."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import mxnet as mx

from d2lib.data.files import Source
from d2lib.data.overlap import sources_without, unseen
from d2lib.data.texts.conversations import (
    Record,
    has_records,
    questions,
    read_records,
    split_records,
)
from d2lib.data.texts.sources import NAMES, Sources
from d2lib.metrics.losses import mean_loss
from d2lib.metrics.perplexity import perplexity
from d2lib.models.lora import add_lora, merge_lora
from d2lib.optimizers.adam import FusedAdamW
from d2lib.pretrained.source import Pretrained
from d2lib.pretrained.templates import PLAIN_TEMPLATE
from d2lib.recipes.bases import describe_base, open_base, resumed_base
from d2lib.recipes.language.data import held_out_text, read_texts, split_texts
from d2lib.recipes.language.pretrained import PretrainedLanguageModel, open_language_model
from d2lib.recipes.language.settings import Settings
from d2lib.recipes.language.targets import Row, TargetTask, answers, text_ids, windows
from d2lib.recipes.run import (
    check_size,
    choices,
    configure,
    find_source,
    load_run,
    make_whole,
    rise_and_fall,
    train_run,
)
from d2lib.runtime.engine.contexts import initialize, set_seed, trainable_arrays
from d2lib.runtime.errors import InputError, positive_number, refuse_unused
from d2lib.training.checkpoint import Checkpoint
from d2lib.training.runs import RunFolder

WARM_UP = 0.1  # of the whole training
UPDATES, MAX_EPOCHS = 40, 8  # little data is read as often as it takes to make that many updates
BATCH_TOKENS, LONGEST_CONVERSATION = 512, 2048
MIXED = (
    "Fine-tune on texts or on conversations, all in files of one kind, and validate on the same."
)


@dataclass(frozen=True)
class FineTuneSettings:
    """What decides a run's result, besides its data and its base model."""

    lora: int = 0  # the adapters' rank; with 0, every weight is trained
    epochs: int = 1
    seed: int = 0
    batch_size: int = 4
    num_steps: int = 128  # of a text's windows; a conversation is a row of its own
    lr: float = 1e-4

    def __post_init__(self) -> None:
        make_whole(self, lora=0, seed=0, epochs=1, batch_size=1, num_steps=1)
        positive_number("lr", self.lr)


def fine_tune(
    init: Source | None,
    source: Sources | None,
    text: str | None,
    valid: Source | None,
    encoding: str | None,
    run: RunFolder,
    ctx: mx.Context,
    chosen: dict[str, Any],
    *,
    report: Callable[[str], object],
    progress: bool,
    **options: Any,
) -> PretrainedLanguageModel:
    """`train_language_model` from the pretrained model `init`, or on from the resumed `run`."""
    names = [setting.name for setting in fields(FineTuneSettings)]
    for name in (n for n, value in chosen.items() if value is not None and n not in names):
        raise InputError(
            f"{name} does not apply to a pretrained model. These do: {', '.join(names)}."
        )
    chosen = choices(FineTuneSettings, {name: chosen.get(name) for name in names})
    base, num_steps = resumed_base(run, init) or Pretrained(init or ""), chosen.get("num_steps")
    where, data, (train, held_out) = _read(run, source, text, valid, encoding)
    chosen = configure(run, FineTuneSettings, chosen, where, data, NAMES)
    vocabs: dict[str, Any] = (
        run.saved.vocabs if run.saved else {"base": describe_base(base, run.folder)}
    )
    if _are_conversations(train):
        refuse_unused("on conversations, each of which is one row", num_steps=num_steps)
        if not base.tokenizer.template:
            vocabs["template"] = base.tokenizer.template = PLAIN_TEMPLATE
    chosen.setdefault("num_steps", min(FineTuneSettings.num_steps, base.architecture.context))
    rows, valid_rows = (_rows(part, base, chosen["num_steps"]) for part in (train, held_out))
    if not rows:
        raise InputError("There is too little text to fine-tune on: it needs 2 tokens or more.")
    longest = max(len(row.ids) for row in rows)
    settings = _default_settings(chosen, len(rows), longest)

    set_seed(settings.seed)
    trained = _build(base, asdict(settings), vocabs, ctx)
    a = base.architecture
    per_token = a.num_layers * (40 * a.width + 10 * a.ffn_width + 8 * a.num_heads * longest)
    check_size(run, trained.stored, settings.batch_size * longest * (per_token + 4 * a.vocab_size))
    initialize(trained.stored, mx.init.Zero(), ctx)
    trained.stored.collect_params().setattr("grad_req", "write")
    task = TargetTask(trained.model, rows, settings.batch_size, ctx)
    scoring = TargetTask(trained.model, valid_rows, settings.batch_size, ctx)

    def validate() -> float:
        return mean_loss(map(scoring.loss, scoring.batches(shuffle=False)))

    weights = trainable_arrays(trained.stored)
    count = sum(array.size for array in weights)
    before = (
        f"; held-out perplexity {perplexity(validate()):.3f}"
        if valid_rows and not run.saved
        else ""
    )
    report(f"{task.num_targets:,} tokens to learn, {count:,} weights to train{before}")
    lr = rise_and_fall(settings.lr, settings.epochs * len(task) + 1, WARM_UP)
    train_run(
        trained,
        run,
        task.loss,
        task.batches,
        FusedAdamW(weights, lr),
        validate=validate if valid_rows else None,
        report=report,
        progress=len(task) if progress else None,
        **options,
    )
    return _finished(trained)


def load_fine_tuned(folder: Source, saved: Checkpoint, ctx: mx.Context) -> PretrainedLanguageModel:
    def build(config: dict, vocabs: dict) -> PretrainedLanguageModel:
        return _build(open_base(vocabs["base"], folder), config, vocabs, ctx)

    return _finished(load_run(folder, saved, build, ctx))


def _read(
    run: RunFolder, source: Any, text: str | None, valid: Source | None, encoding: str | None
) -> tuple[dict[str, Any], list[str], Sequence[Any]]:
    """Where the data is, all of it as texts, and its two parts: each a text, or records."""
    if source is None and text is None and not run.resumes:
        raise InputError("Name a text, or a file of conversations, to fine-tune on.")
    where = {"source": source, "valid": valid, "encoding": encoding}
    where = find_source(run, "", NAMES, **where) if text is None else where
    files = where["source"] if isinstance(where["source"], list) else [where["source"]]
    kinds = {run.reader(has_records)(file) for file in [*files, where["valid"]] if file is not None}
    if len(kinds) > 1 or (text is not None and True in kinds):
        raise InputError(MIXED)
    if kinds != {True}:
        texts, valid_texts = read_texts(where, text)
        split = split_texts(texts, held_out_text(run, texts, valid_texts), Settings())
        return where, texts + valid_texts, split[:2]
    read = partial(run.reader(read_records), encoding=where["encoding"])
    files = run.reader(sources_without)(where["valid"], files)
    train = [record for file in files for record in read(file)]
    held_out = read(where["valid"]) if where["valid"] else []
    if len({type(record.content) for record in train + held_out}) > 1:
        raise InputError(MIXED)
    data = [json.dumps(record.content) for record in train + held_out]
    held_out = run.reader(unseen)(train, held_out, questions)
    return where, data, (train, held_out) if held_out else split_records(train)


def _are_conversations(part: str | list[Record]) -> bool:
    return not isinstance(part, str) and not any(isinstance(r.content, str) for r in part[:1])


def _rows(part: str | list[Record], base: Pretrained, num_steps: int) -> list[Row]:
    base.architecture.require_room(num_steps)
    if isinstance(part, str):
        ids = base.tokenizer.encode_long(part)
    elif _are_conversations(part):
        most_tokens = min(LONGEST_CONVERSATION, base.architecture.context)
        return list(answers(part, base.tokenizer, most_tokens).values())
    else:
        ids = text_ids(part, base.tokenizer)
    return windows(ids, num_steps) if len(ids) > 1 else []


def _default_settings(chosen: dict[str, Any], num_rows: int, longest: int) -> FineTuneSettings:
    batch_size = chosen.get("batch_size", min(max(BATCH_TOKENS // (longest - 1), 1), 4))
    epochs = min(math.ceil(UPDATES / math.ceil(num_rows / batch_size)), MAX_EPOCHS)
    lr = 1e-3 if chosen.get("lora") else FineTuneSettings.lr  # adapters start from nothing
    return FineTuneSettings(**({"batch_size": batch_size, "epochs": epochs, "lr": lr} | chosen))


def _build(
    base: Pretrained, config: dict, vocabs: dict, ctx: mx.Context
) -> PretrainedLanguageModel:
    settings = FineTuneSettings(**config)
    base.tokenizer.template = vocabs.get("template", base.tokenizer.template)
    trained = open_language_model(base, ctx, settings=settings, vocabs=vocabs)
    if settings.lora:
        trained.adapters = add_lora(trained.model.blocks, settings.lora)
    return trained


def _finished(trained: PretrainedLanguageModel) -> PretrainedLanguageModel:
    """Merged and frozen, it is as quick and as small as its base model."""
    merge_lora(trained.model.blocks)
    trained.stored.collect_params().setattr("grad_req", "null")
    return trained
