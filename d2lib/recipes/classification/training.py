"""A classifier from labelled texts, in one call: what `d2lib train-classifier` runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from itertools import chain
from typing import Any

import mxnet as mx

from d2lib.data.columns import Columns, Layout, checked_columns
from d2lib.data.files import Source
from d2lib.data.overlap import sources_without, unseen
from d2lib.data.texts.labelled import LABELLED_SETS, Example, read_labelled, split_examples
from d2lib.data.tokens.sentences import tokenize
from d2lib.data.tokens.vocab import Vocab
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.bases import describe_base, resumed_base
from d2lib.recipes.classification.bert import fit_head, settings_for, start_from
from d2lib.recipes.classification.fitting import Batches, fit_classifier
from d2lib.recipes.classification.model import Classifier, build_classifier, checked_examples
from d2lib.recipes.classification.settings import ClassifierSettings, default_settings
from d2lib.recipes.run import check_size, choices, configure, find_source
from d2lib.runtime.console import listed, say, warn
from d2lib.runtime.engine.contexts import (
    initialize,
    own_random_numbers,
    set_seed,
    try_gpu,
)
from d2lib.runtime.errors import InputError, refuse_unused
from d2lib.training.runs import RunFolder

MOST_WORDS, MOST_LABELS = 50_000, 1000


@own_random_numbers()
def train_classifier(
    source: Source | None = None,
    *,
    examples: Sequence[Example] | None = None,
    valid: Source | Sequence[Example] | None = None,
    init: Source | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
    out: Source | None = None,
    save: bool = False,
    resume: bool = False,
    ctx: mx.Context | None = None,
    report: Callable[[str], object] = say,
    progress: bool = False,
    plot: bool = True,
    **chosen: Any,
) -> Classifier:
    """Train on labelled texts, until the held-out loss stops falling, and keep the best epoch.

    If that network is clearly worse than naive Bayes, the classifier answers by naive Bayes and
    says so. With `epochs`, it trains for just that long, and the network always answers.

    Args:
        source: As in `load_labelled`, with `encoding`, `header` and `columns`. By default `sst2`,
            or the run's own on resume.
        examples: The (text, label) pairs themselves, in place of a source.
        valid: A file, or examples, to hold out in place of a tenth. `sst2` has its own.
        init: A pretrained BERT's name or folder, to fine-tune in place of a `model`.
        **chosen: Any of `model` ("bag", "lstm" or "transformer"), `epochs`, `patience`,
            `seed`, `num_hiddens`, `num_layers`, `dropout`, `word_dropout`, `batch_size`, `lr`,
            `smoothing` and `max_len`.

    The other arguments are those of `train_language_model`.
    """
    chosen = choices(ClassifierSettings, chosen)
    run, ctx = RunFolder(out, Classifier.kind, resume=resume), ctx or try_gpu()
    if run.saved:
        base = resumed_base(run, init)
        if "epochs" in chosen and run.saved.config.get("patience"):  # now the user says how long
            run.saved.config |= {"epochs": run.saved.history.epochs, "patience": 0}
    elif base := None if init is None else Pretrained(init):
        chosen = settings_for(base, chosen)
    if chosen.get("model") == "pretrained" and not base:
        raise InputError("Name the pretrained model with --init or init=.")
    if ((run.saved.config if run.saved else {}) | chosen).get("model", "bag") == "bag":
        refuse_unused("on a bag of words, which has no layers", num_layers=chosen.get("num_layers"))
    how = {"encoding": encoding, "header": header, "columns": checked_columns(columns)}
    where, layout, examples, held_out = _read(run, source, examples, valid, how)
    chosen = configure(
        run, ClassifierSettings, chosen, where, chain(*examples, *held_out), LABELLED_SETS
    )
    labels, words_of = _labels(examples), cache(tokenize)
    if not (held_out := run.reader(unseen)(examples, held_out, lambda e: tuple(words_of(e[0])))):
        examples, held_out = split_examples(examples, words_of)
    words = [words_of(text) for text, _ in examples]
    counts = dict(Counter(chain.from_iterable(words)).most_common(MOST_WORDS))
    vocabs: dict[str, Any] = {
        "tokens": list(Vocab(counts, use_special_tokens=True)),
        "labels": labels,
        "layout": layout,
    }
    if run.saved:
        vocabs = run.saved.vocabs
    elif base:
        vocabs["base"] = describe_base(base, run.folder)
    settings = default_settings(chosen, len(examples))

    set_seed(settings.seed)
    trained = build_classifier(asdict(settings), vocabs, base)
    trained.valid_examples, model = held_out, trained.model
    word_ids = [trained.vocab.encode(tokens) for tokens in words]
    rows = None if base else [ids[: settings.max_len] for ids in word_ids]
    batches, valid_batches = (
        Batches(trained, examples, ctx, rows),
        Batches(trained, held_out, ctx),
    )
    steps, size = max(map(len, batches.rows)), settings.num_layers * settings.batch_size
    check_size(run, trained.stored, size * steps * (32 * settings.num_hiddens + 48 * steps))
    if base:
        start_from(base, model.encoder, ctx)
    initialize(model, mx.init.Xavier(), ctx)
    initialize(trained.baseline, mx.init.Zero(), ctx)
    trained.baseline.fit(word_ids, batches.classes)
    if layout:
        report(layout.describe("texts", "labels"))
    report(f"{len(examples):,} texts to train on, {len(held_out):,} held out; {len(labels)} labels")
    if cut := sum(len(row) == settings.max_len for row in batches.rows):
        warn(f"Only the first {settings.max_len} tokens of {cut:,} texts are read: see --max-len.")

    if base and not run.saved:
        fit_head(model, batches.draw(training=True))
    fit_classifier(
        trained, run, batches, valid_batches, save=save, report=report, progress=progress, plot=plot
    )
    return trained


def _read(
    run: RunFolder, source: Source | None, examples: Any, valid: Any, how: dict[str, Any]
) -> tuple[dict[str, Any], Layout | None, list[Example], list[Example]]:
    """Where the data is, its columns, the examples to train on, and any that come held out."""
    where = {"source": source, "valid": None if isinstance(valid, list | tuple) else valid, **how}
    read, layout = run.reader(read_labelled), None
    if examples is None:
        where = find_source(run, "sst2", LABELLED_SETS, **where)
        how = {key: where[key] for key in how}
        examples, layout = read(where["source"], **how)
    elif source is not None:
        raise InputError("Give a source or examples, not both.")
    elif where["valid"] is None:
        refuse_unused("on examples that are in no file", **how)
    if where["valid"] is not None:
        run.reader(sources_without)(where["valid"], [where["source"] or ""])
        valid = read(where["valid"], **how, like=layout).examples
    elif valid is None and where["source"] == "sst2":
        valid = read_labelled("sst2-dev").examples
    held_out = [] if valid is None else checked_examples(valid)
    return where, layout, checked_examples(examples), held_out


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
