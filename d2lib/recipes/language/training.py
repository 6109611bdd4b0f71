"""A language model from a text, in one call: what `d2lib train` runs."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import mxnet as mx
import numpy as np

from d2lib.data.batches.windows import count_batches
from d2lib.data.files import Source
from d2lib.data.texts.cleaning import is_benchmark
from d2lib.data.texts.corpus import TEXTS
from d2lib.data.texts.items import SeenItems, items_of
from d2lib.data.texts.sources import NAMES, Sources
from d2lib.data.tokens.tokenizers import END_OF_LINE
from d2lib.metrics.perplexity import evaluate_loss, perplexity
from d2lib.models.ngram import KneserNey
from d2lib.pretrained.files import is_pretrained, no_model
from d2lib.recipes.language.data import (
    describe_vocab,
    encode,
    held_out_text,
    joined,
    learn_vocab,
    read_texts,
    saved_vocab,
    split_texts,
)
from d2lib.recipes.language.fine_tuning import fine_tune
from d2lib.recipes.language.model import LanguageModel, build_language_model
from d2lib.recipes.language.networks import activations, build_updater, initialize_model, start_from
from d2lib.recipes.language.own_models import ModelChoice, OwnModel, own_model, probe
from d2lib.recipes.language.pretrained import PretrainedLanguageModel
from d2lib.recipes.language.saving import load_language_model
from d2lib.recipes.language.settings import (
    ARCHITECTURE,
    WARM_UP,
    Settings,
    check_applicable,
    default_settings,
)
from d2lib.recipes.language.tasks import ItemTask, next_token_task
from d2lib.recipes.run import check_size, choices, configure, find_source, rise_and_fall, train_run
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import own_random_numbers, set_seed, try_gpu
from d2lib.runtime.errors import InputError, refuse_unused
from d2lib.training.checkpoint import is_run, run_kind
from d2lib.training.runs import RunFolder

BASELINE_ORDER = 5


@own_random_numbers()
def train_language_model(
    source: Sources | None = None,
    *,
    text: str | None = None,
    valid: Source | None = None,
    init: Source | LanguageModel | None = None,
    model: ModelChoice | None = None,
    encoding: str | None = None,
    out: Source | None = None,
    save: bool = False,
    resume: bool = False,
    ctx: mx.Context | None = None,
    report: Callable[[str], object] = say,
    progress: bool = False,
    plot: bool = True,
    **chosen: Any,
) -> LanguageModel:
    """Train on the first 90% of a text, and keep the epoch that does best on the rest.

    Passages of the rest that repeat earlier ones are not scored: see `hold_out`.

    Args:
        source: A named text, a file, a folder, "-" for standard input, or a list of them.
            `python-docs` by default, or the run's own on resume.
        text: The text itself, in place of a source.
        valid: A file to hold out, in place of the last tenth.
        init: Fine-tune: start from the weights of this run or `LanguageModel`, which is not
            changed. For a pretrained model's name or folder, `source` may be conversations, as
            `load_conversations` reads them, and `lora=RANK` trains only adapters.
        model: "gru", "lstm", "rnn", "mingru" or "gpt"; or a function from the vocabulary's size to
            a block with `RNNModel`'s interface; or such a function as "FILE.py:FUNCTION".
        out: Save the run in this folder, after every epoch.
        save: Without `out`, save it in a new folder under `runs/`.
        resume: Continue the run in `out`.
        report: Gets a line for each epoch.
        progress: Show a progress bar on a terminal.
        plot: In a notebook, draw the curves while training.
        **chosen: `words=True` or `merges=N` for other tokens than characters, `lines=True` for a
            list, and any of `epochs`, `seed`, `min_freq`, `num_hiddens`, `num_layers`, `num_heads`,
            `embed_size`, `tie`, `dropout`, `batch_size`, `num_steps`, `optimizer`, `lr` and
            `weight_decay`. The others suit the model and the length of the text.
    """
    if source is not None and text is not None:
        raise InputError("Give a source or a text, not both.")
    if isinstance(source, list | tuple):
        source = source[0] if len(source) == 1 else list(source)
    ctx = ctx or try_gpu()
    if _starts_pretrained(init, out if resume else None):
        run = RunFolder(out, PretrainedLanguageModel.kind, resume=resume)
        options: dict[str, Any] = {
            "save": save,
            "report": report,
            "progress": progress,
            "plot": plot,
        }
        data = source, text, valid, encoding
        return fine_tune(init, *data, run, ctx, chosen | {"model": model}, **options)  # type: ignore[arg-type]
    if chosen.pop("lora", None):
        raise InputError("LoRA adapts a pretrained model. Name one with --init or init=.")
    own = own_model(model)
    chosen = choices(Settings, own.settings(chosen) if own else chosen | {"model": model})
    run = RunFolder(out, LanguageModel.kind, resume=resume)
    if run.saved:
        refuse_unused("with --resume, which goes on from the run's own weights", init=init)
    base, given = None if init is None else _base(init, own, ctx), chosen
    if base:
        chosen = _inherit(base.settings, chosen)
    elif own and not run.saved:
        chosen = own.defaults | chosen
    check_applicable(given, (run.saved.config if run.saved else {}) | chosen)

    where: dict[str, Any] = {"source": source, "valid": valid, "encoding": encoding}
    where = find_source(run, "python-docs", NAMES, **where) if text is None else where
    texts, valid_texts = run.reader(read_texts)(where, text)
    chosen = configure(run, Settings, chosen, where, texts + valid_texts, NAMES)
    held_out = held_out_text(run, texts, valid_texts, chosen.get("lines", False))
    split = run.reader(split_texts)(texts, held_out, Settings(**chosen))
    if run.saved:
        vocabs = run.saved.vocabs
    else:
        text = joined(texts + valid_texts)
        vocabs = describe_vocab(
            learn_vocab(text, split.train, Settings(**chosen), base.vocab if base else None)
        )
        vocabs["as_written"] = where["source"] in TEXTS or is_benchmark(text)
        if chosen.get("lines"):
            vocabs["items"] = SeenItems.pack(items_of(split.train) + items_of(split.held_out))
    vocab = saved_vocab(vocabs)
    train_ids, valid_ids = encode(split.train, vocab), encode(split.held_out, vocab)
    size = len(train_ids) if chosen.get("words") else len(split.train)
    settings = Settings(**chosen)
    if not run.saved:
        settings = default_settings(chosen, size, len(train_ids), split.train.count(END_OF_LINE))
    del text, texts, split

    set_seed(settings.seed)
    trained = build_language_model(asdict(settings), vocabs, own, ctx)
    task, epoch_steps, width, validate = _task(trained, train_ids, valid_ids, ctx)
    check_size(run, trained.model, activations(settings, len(vocab), width))
    initialize_model(trained.model, ctx)
    if own and not run.saved:
        own.require_causal(trained.model, settings.num_steps)
        trained.vocabs["probe"] = probe(trained.model, len(vocab))
    if base:
        start_from(base.model, trained.model)
    if (
        settings.words
        and not settings.lines
        and min(len(train_ids), len(valid_ids)) > BASELINE_ORDER
    ):
        loss = KneserNey(train_ids, BASELINE_ORDER, len(vocab)).loss(valid_ids)
        report(
            f"{len(train_ids):,} tokens to train on, {len(vocab):,} different; "
            f"{BASELINE_ORDER}-gram Kneser-Ney has a held-out perplexity of {perplexity(loss):.3f}"
        )
    lr = rise_and_fall(settings.lr, settings.epochs * epoch_steps + 1, WARM_UP)
    return train_run(
        trained,
        run,
        task.loss,
        task.batches,
        build_updater(settings, trained.model, lr),
        save=save,
        validate=validate if len(valid_ids) > 1 else None,
        report=report,
        progress=epoch_steps if progress else None,
        plot=plot,
    )


def _starts_pretrained(init: Source | LanguageModel | None, resumed: Source | None) -> bool:
    if resumed is not None and is_run(resumed):
        return run_kind(resumed) == PretrainedLanguageModel.kind
    if init is None:
        return False
    kind = init.kind if isinstance(init, LanguageModel) else run_kind(init)
    if kind == PretrainedLanguageModel.kind:
        raise InputError(
            "Start from a pretrained model's name or folder. `d2lib export` makes such a folder "
            "of a run that has been fine-tuned already."
        )
    if isinstance(init, LanguageModel) or kind is not None:
        return False
    if not is_pretrained(init):
        raise no_model(init, or_run=True)
    return True


def _base(init: Source | LanguageModel, own: OwnModel | None, ctx: mx.Context) -> LanguageModel:
    if isinstance(init, LanguageModel):
        return init
    return load_language_model(init, ctx, model=own)


def _inherit(base: Settings, chosen: dict[str, Any]) -> dict[str, Any]:
    """The `chosen` settings, and those that the weights of `base` need."""
    fixed = {name: getattr(base, name) for name in ARCHITECTURE}
    if base.is_own:  # the function may have been renamed; its weights must fit in any case
        fixed["model"] = chosen.get("model", base.model)
    for name in (name for name in fixed if chosen.get(name, fixed[name]) != fixed[name]):
        raise InputError(
            f"The run to start from has {name} {fixed[name]}, not {chosen[name]}. "
            "Fine-tuning keeps the network and its kind of tokens."
        )
    context = {"num_steps": base.num_steps} if base.model == "gpt" else {}
    return {"lines": base.lines, **context, **chosen, **fixed}


def _task(
    trained: LanguageModel, train_ids: np.ndarray, valid_ids: np.ndarray, ctx: mx.Context
) -> tuple[Any, int, int, Callable[[], float]]:
    """What to train on, the batches in an epoch, the steps in a row, and the held-out loss."""
    settings, model = trained.settings, trained.model
    if settings.lines:
        end = trained.vocab[END_OF_LINE]
        items = ItemTask(model, train_ids, end, settings.batch_size, ctx)
        held_out = ItemTask(model, valid_ids, end, settings.batch_size, ctx)
        return items, len(items), items.longest, held_out.mean_loss
    return (
        next_token_task(settings, model, train_ids, ctx),
        count_batches(len(train_ids), settings.batch_size, settings.num_steps),
        settings.num_steps,
        lambda: evaluate_loss(model, valid_ids),
    )
