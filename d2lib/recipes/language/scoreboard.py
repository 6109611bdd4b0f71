"""The scoreboard: every language model on the same text, for the same number of seconds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import mxnet as mx
import numpy as np
from matplotlib.figure import Figure

from d2lib.data.texts.cleaning import clean_text
from d2lib.data.texts.sources import Sources, load_texts
from d2lib.metrics.perplexity import evaluate_loss, perplexity
from d2lib.models.ngram import KneserNey
from d2lib.plot.style import line_style, plain
from d2lib.recipes.language.data import encode, joined, learn_vocab, split_texts
from d2lib.recipes.language.networks import build_updater, initialize_model, make_network
from d2lib.recipes.language.own_models import ModelChoice, own_model
from d2lib.recipes.language.settings import WARM_UP, Settings, default_settings
from d2lib.recipes.language.tasks import next_token_task
from d2lib.recipes.run import CLIP, rise_and_fall
from d2lib.runtime.console import table
from d2lib.runtime.engine.contexts import own_random_numbers, set_seed, try_gpu
from d2lib.runtime.errors import InputError, one_of, positive_number, whole_number
from d2lib.training.loop import MAX_TOKEN_LOSS, fit

MODELS = ("kneser-ney", "rnn", "gru", "lstm", "mingru", "gpt")
KNESER_NEY_ORDER = 7


@dataclass
class Entry:
    """One model's runs. `seconds` and `losses` are (seeds, measurements)."""

    seconds: np.ndarray
    losses: np.ndarray  # held out, in nats per character
    characters: float  # trained on in a run, on average

    @property
    def best(self) -> np.ndarray:
        """Each run's lowest loss: like `d2lib train`, it keeps its best weights."""
        return self.losses.min(axis=1)


@dataclass(repr=False)
class Scoreboard:
    """Prints as a Markdown table, best first. `entries` has each model's measurements."""

    entries: dict[str, Entry]

    def __repr__(self) -> str:
        rows = [
            ["model", "held-out loss", "range over seeds", "perplexity", "seconds", "characters"]
        ]
        for name, entry in sorted(self.entries.items(), key=lambda item: item[1].best.mean()):
            loss, best = entry.best.mean(), entry.best
            spread = f"{best.min():.3f} to {best.max():.3f}" if len(best) > 1 else "one run"
            work = f"{entry.seconds[:, -1].mean():.1f}", f"{entry.characters:,.0f}"
            rows.append([name, f"{loss:.3f}", spread, f"{perplexity(loss):.2f}", *work])
        return table(rows)

    def plot(self) -> Figure:
        """Held-out loss against seconds of training: the mean, and a band over the seeds."""
        from matplotlib import pyplot as plt

        figure, axes = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
        for i, (name, entry) in enumerate(self.entries.items()):
            style, seconds, losses = line_style(i), entry.seconds.mean(0), entry.losses
            axes.plot(
                seconds,
                losses.mean(0),
                label=plain(name.lstrip("_")),
                marker="osD^vPX"[i % 7],
                markersize=4,
                **style,
            )
            axes.fill_between(
                seconds, losses.min(0), losses.max(0), color=style["color"], alpha=0.15, lw=0
            )
            if name == "kneser-ney":  # more time would not help it
                axes.axhline(losses.mean(), linewidth=0.8, **style)
        axes.set(xlabel="seconds of training", ylabel="held-out loss (nats per character)")
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper")
        return figure


@own_random_numbers()
def scoreboard(
    source: Sources = "python-docs",
    seconds: float = 20,
    *,
    text: str | None = None,
    encoding: str | None = None,
    models: Sequence[ModelChoice] = MODELS,
    seeds: int = 3,
    measurements: int = 5,
    ctx: mx.Context | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Scoreboard:
    """Train each model for `seconds` on the first 90% of a text, and score it on the rest.

    The networks have `d2lib train`'s default settings, with the learning rate following the clock.
    Scoring is off the clock. Kneser-Ney counts once, however long that takes, and has no seed.

    Args:
        source: As in `train_language_model`.
        text: The text itself, in place of a source.
        models: Built-in names, and functions that build your own: see `train_language_model`.
        measurements: How often in a run the held-out loss is measured.
    """
    positive_number("seconds", seconds)
    seeds, measurements = whole_number("seeds", seeds), whole_number("measurements", measurements)
    contenders: dict[str, Any] = {}
    for choice in [models] if isinstance(models, str) or callable(models) else models:
        own = own_model(choice)
        name = own.name if own else one_of("A model", str(choice), MODELS)
        contenders[f"{name} ({len(contenders) + 1})" if name in contenders else name] = own or name
    if not contenders:
        raise InputError("Name at least one model.")
    texts = load_texts(source, encoding=encoding) if text is None else [clean_text(text)]
    split = split_texts(texts, None, Settings())
    vocab = learn_vocab(joined(texts), split.train, Settings())
    train_ids, valid_ids = encode(split.train, vocab), encode(split.held_out, vocab)
    if len(valid_ids) < 2:
        raise InputError("The text repeats itself, so there is nothing new to score the models on.")
    ctx = ctx or try_gpu()

    def run_network(choice: Any, seed: int) -> tuple[Any, Any, float]:
        is_built_in = isinstance(choice, str)
        chosen = {"model": choice} if is_built_in else choice.defaults | choice.settings({})
        settings = default_settings(chosen, len(train_ids), len(train_ids))
        set_seed(seed)
        if is_built_in:
            model = initialize_model(make_network(settings, len(vocab)), ctx)
        else:
            model = choice.build(settings, len(vocab), ctx)
        task = next_token_task(settings, model, train_ids, ctx)
        endless = chain.from_iterable(task.batches() for _ in count())
        schedule = rise_and_fall(settings.lr, seconds, WARM_UP)
        used, marks = 0.0, list[float]()

        def until_next_measurement() -> Iterator[Any]:
            nonlocal used
            start = clock() - used
            for batch in endless:
                yield batch
                used = clock() - start
                if used >= seconds * (len(marks) + 1) / measurements:
                    break
            marks.append(used)

        history = fit(
            task.loss,
            until_next_measurement,
            build_updater(settings, model, lambda step: schedule.rate(used)),
            measurements,
            clip=CLIP,
            max_loss=MAX_TOKEN_LOSS,
            validate=lambda: evaluate_loss(model, valid_ids),
        )
        return marks, history.valid_losses, sum(history.counts)

    def run_counts() -> tuple[Any, Any, float]:
        start = clock()
        model = KneserNey(train_ids, KNESER_NEY_ORDER, len(vocab))
        return [clock() - start], [model.loss(valid_ids)], len(train_ids)

    entries = {}
    for name, choice in contenders.items():
        runs = (
            [run_counts()]
            if choice == "kneser-ney"
            else [run_network(choice, s) for s in range(seeds)]
        )
        marks, losses, characters = map(np.array, zip(*runs))
        entries[name] = Entry(marks, losses, float(characters.mean()))
    return Scoreboard(entries)
