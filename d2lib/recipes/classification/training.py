"""A classifier from labelled texts, in one call: what `d2lib train-classifier` runs."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.data.files import Source
from d2lib.data.pairs.loading import warn_of_overlap
from d2lib.data.texts.labelled import LABELLED_SETS, Example, load_labelled, split_examples
from d2lib.data.tokens.sentences import tokenize
from d2lib.data.tokens.vocab import Vocab
from d2lib.metrics.losses import mean_loss
from d2lib.optimizers.adam import FusedAdamW
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.bases import describe_base, open_base
from d2lib.recipes.classification.bert import settings_for, start_from
from d2lib.recipes.classification.model import Classifier, build_classifier, checked_examples
from d2lib.recipes.classification.settings import WARM_UP, ClassifierSettings, default_settings
from d2lib.recipes.run import check_size, choices, configure, find_source, rise_and_fall, train_run
from d2lib.runtime.console import listed, say, warn
from d2lib.runtime.engine.contexts import (
    initialize,
    own_random_numbers,
    set_seed,
    size_of,
    trainable_arrays,
    try_gpu,
)
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.compiling import compiled
from d2lib.training.runs import RunFolder

MOST_WORDS, MOST_LABELS = 50_000, 1000
Batch = tuple[NDArray, NDArray, NDArray]  # ids (batch, steps), their lengths, and the classes


@own_random_numbers()
def train_classifier(
    source: Source | None = None,
    *,
    examples: Sequence[Example] | None = None,
    valid: Source | Sequence[Example] | None = None,
    init: Source | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Sequence[int] | None = None,
    out: Source | None = None,
    save: bool = False,
    resume: bool = False,
    ctx: mx.Context | None = None,
    report: Callable[[str], object] = say,
    progress: bool = False,
    plot: bool = True,
    **chosen: Any,
) -> Classifier:
    """Train on labelled texts, and keep the epoch with the lowest held-out loss.

    Args:
        source: As in `load_labelled`, with `encoding`, `header` and `columns`. By default `sst2`,
            or the run's own on resume.
        examples: The (text, label) pairs themselves, in place of a source.
        valid: A file, or examples, to hold out in place of a tenth. `sst2` has its own.
        init: A pretrained BERT's name or folder, to fine-tune in place of a `model`.
        **chosen: Any of `model` ("bag", "lstm" or "transformer"), `epochs`, `seed`, `num_hiddens`,
            `num_layers`, `dropout`, `word_dropout`, `batch_size`, `lr` and `max_len`.

    The other arguments are those of `train_language_model`.
    """
    chosen = choices(ClassifierSettings, chosen)
    run, ctx = RunFolder(out, Classifier.kind, resume=resume), ctx or try_gpu()
    if run.saved:
        base = (
            open_base(run.saved.vocabs["base"], run.folder) if "base" in run.saved.vocabs else None
        )
    elif base := None if init is None else Pretrained(init):
        chosen = settings_for(base, chosen)
    if chosen.get("model") == "pretrained" and not base:
        raise InputError("Name the pretrained model with --init or init=.")
    layout = {
        "encoding": encoding,
        "header": header,
        "columns": columns and list(map(int, columns)),
    }
    where, examples, held_out = _read(run, source, examples, valid, layout)
    chosen = configure(
        run, ClassifierSettings, chosen, where, chain(*examples, *held_out), LABELLED_SETS
    )
    labels, words_of = _labels(examples), cache(tokenize)
    if held_out:
        warn_of_overlap(examples, held_out)
    else:
        examples, held_out = split_examples(examples, words_of)
    words = [words_of(text) for text, _ in examples]
    counts = dict(Counter(chain.from_iterable(words)).most_common(MOST_WORDS))
    vocabs: dict[str, Any] = {
        "tokens": list(Vocab(counts, use_special_tokens=True)),
        "labels": labels,
    }
    if base:
        vocabs["base"] = run.saved.vocabs["base"] if run.saved else describe_base(base, run.folder)
    settings = default_settings(chosen, len(examples))

    set_seed(settings.seed)
    trained = build_classifier(asdict(settings), vocabs, base)
    trained.valid_examples, model = held_out, trained.model
    word_ids = [trained.vocab.encode(tokens) for tokens in words]
    rows = None if base else [ids[: settings.max_len] for ids in word_ids]
    batches, valid_batches = (
        _Batches(trained, examples, ctx, rows),
        _Batches(trained, held_out, ctx),
    )
    steps, size = max(map(len, batches.rows)), settings.num_layers * settings.batch_size
    check_size(run, trained.stored, size * steps * (32 * settings.num_hiddens + 48 * steps))
    if base:
        start_from(base, model.encoder, ctx)
    initialize(model, mx.init.Xavier(), ctx)
    initialize(trained.baseline, mx.init.Zero(), ctx)
    trained.baseline.fit(word_ids, batches.classes)
    report(f"{len(examples):,} texts to train on, {len(held_out):,} held out; {len(labels)} labels")
    if cut := sum(len(row) == settings.max_len for row in batches.rows):
        warn(f"Only the first {settings.max_len} tokens of {cut:,} texts are read: see --max-len.")

    def loss(batch: Batch) -> tuple[NDArray, int]:
        X, lengths, classes = batch
        logits = compiled(model, any_shape=True)(X, lengths)
        return -nd.pick(nd.log_softmax(logits), classes), len(classes)

    epoch_steps = math.ceil(len(examples) / settings.batch_size)
    lr = rise_and_fall(settings.lr, settings.epochs * epoch_steps + 1, WARM_UP)
    tokens_per_batch = sum(map(len, batches.rows)) / epoch_steps
    with threads_for(size_of(model), tokens_per_batch, ctx):
        return train_run(
            trained,
            run,
            loss,
            lambda: batches.draw(training=True),
            FusedAdamW(trainable_arrays(model), lr),
            save=save,
            report=report,
            validate=lambda: mean_loss(map(loss, valid_batches.draw(training=False))),
            progress=epoch_steps if progress else None,
            plot=plot,
        )


def _read(
    run: RunFolder, source: Source | None, examples: Any, valid: Any, layout: dict[str, Any]
) -> tuple[dict[str, Any], list[Example], list[Example]]:
    """Where the data is, the examples to train on, and any that come held out."""
    where = {
        "source": source,
        "valid": None if isinstance(valid, list | tuple) else valid,
        **layout,
    }
    if examples is None:
        where = find_source(run, "sst2", LABELLED_SETS, **where)
        layout = {key: where[key] for key in layout}
        examples = load_labelled(where["source"], **layout)
    elif source is not None:
        raise InputError("Give a source or examples, not both.")
    if where["valid"] is not None:
        valid = load_labelled(where["valid"], **layout)
    elif valid is None and where["source"] == "sst2":
        valid = load_labelled("sst2-dev")
    return where, checked_examples(examples), [] if valid is None else checked_examples(valid)


def _labels(examples: Sequence[Example]) -> list[str]:
    counts = Counter(label for _, label in examples)
    if not 2 <= len(counts) <= min(MOST_LABELS, len(examples) // 2):
        raise InputError(
            f"The {len(examples):,} texts have {len(counts):,} different label(s): "
            f"{listed((repr(label[:20]) for label in counts), 3)}. A classifier needs from 2 to "
            f"{MOST_LABELS:,}, with several texts for each. Are these the right --columns?"
        )
    if rare := [repr(label) for label, count in counts.items() if count == 1]:
        warn(f"Only one text has the label {listed(rare)}. Is it misspelled, or a header?")
    return sorted(counts, key=lambda label: (len(label) if label.isdigit() else 0, label))


class _Batches:
    """Examples as padded batches of like lengths. `rows` are their ids, if already known."""

    def __init__(
        self,
        trained: Classifier,
        examples: Sequence[Example],
        ctx: mx.Context,
        rows: list[np.ndarray] | None = None,
    ) -> None:
        texts, self.classes = trained.texts_and_classes(examples)
        self.rows = rows or [np.array(trained.encode(text), int) for text in texts]
        vocab = trained.base.tokenizer.vocab if trained.base else trained.vocab
        self.settings, self.unk, self.ctx = trained.settings, vocab.unk, ctx

    def draw(self, training: bool) -> Iterator[Batch]:
        lengths, share = list(map(len, self.rows)), self.settings.word_dropout * training
        size = self.settings.batch_size
        for batch in batch_rows(len(lengths), size, shuffle=training, lengths=lengths):
            rows: list[Any] = [self.rows[i] for i in batch]
            if share:  # so that the model cannot lean on one word, and has met <unk>
                ids, ends = np.concatenate(rows), accumulate(map(len, rows), initial=0)
                ids[np.random.random(len(ids)) < share] = self.unk
                rows = [ids[start:end] for start, end in pairwise(ends)]
            yield *padded(rows, 0, self.ctx), from_numpy(self.classes[batch], self.ctx)
