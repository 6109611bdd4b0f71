"""`train`: any Gluon network and loss, on one context or many, through the one training loop."""

import math
from collections.abc import Callable, Iterator, Sized
from dataclasses import asdict
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.ndarray import NDArray

from d2lib.data.files import Source
from d2lib.runtime.engine.contexts import (
    context_of,
    draw_seed,
    initialize,
    own_random_numbers,
    set_seed,
    size_of,
)
from d2lib.runtime.engine.gluon_internals import named_blocks, own_parameters
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError, positive_number, whole_number
from d2lib.supervised.batches import (
    Arrays,
    Contexts,
    as_contexts,
    deal,
    read_batches,
    reusable,
)
from d2lib.supervised.objectives import Loss, Objective
from d2lib.supervised.parallel import ParallelUpdater
from d2lib.supervised.reporting import Report
from d2lib.supervised.resuming import fingerprints, optimizer_settings, replay_shuffles
from d2lib.supervised.scoring import Metric, choose_metrics, evaluate, float_type
from d2lib.supervised.workers import workers_of
from d2lib.training.history import History, TrainResult
from d2lib.training.loop import fit
from d2lib.training.runs import RunFolder


@own_random_numbers()
def train(
    train_iter: Any,
    test_iter: Any,
    net: gluon.Block,
    loss: Loss,
    trainer: gluon.Trainer,
    ctx: Contexts | None,
    num_epochs: int,
    print_batches: int | None = None,
    *,
    accumulate: int = 1,
    clip: float | None = None,
    schedule: Callable[[int], float] | None = None,
    label_smoothing: float = 0.0,
    mixup: float = 0.0,
    teacher: gluon.Block | None = None,
    temperature: float = 2.0,
    teacher_weight: float = 0.5,
    metric: Metric | None = None,
    throughput: bool = False,
    keep_best: bool = False,
    out: Source | None = None,
    resume: bool = False,
    reinit: bool = False,
    verbose: bool = True,
    plot: bool = False,
) -> TrainResult:
    """Train `net` on the mean `loss` of each batch, and print a line per epoch.

    Under `d2lib launch`, every worker takes its share of each batch, and rank 0 prints and saves.

    Args:
        train_iter: Batches of (X, y) or (X1, X2, ..., y), or an `mx.io.DataIter`.
        test_iter: Held-out batches, or None.
        net: Maps X to outputs, one row per example.
        loss: Maps (outputs, y) to one loss per example.
        trainer: Holds the optimizer, and the parameters to train.
        ctx: One context, or a list to split each batch over.
        num_epochs: With `resume`, this includes the saved epochs.
        print_batches: Also print a line after every so many batches.
        accumulate: Batches per update. A shorter last group makes an update too.
        clip: The largest norm of an update's mean gradient.
        schedule: Maps the update's number, from 1, to its learning rate.
        label_smoothing: The share of each target that is spread over all classes.
        mixup: Blend pairs of examples, in shares drawn from Beta(mixup, mixup).
        teacher: A trained network whose logits `net` learns to match.
        temperature: Softens both networks' logits for that.
        teacher_weight: The teacher's share of the loss. The labels have the rest.
        metric: Reported in place of accuracy: an `mx.metric`, or a function of (outputs, y).
        throughput: Print samples per second.
        keep_best: End with the weights of the epoch with the lowest held-out loss.
        out: A new folder, where each epoch saves the last and the best weights.
        resume: Continue the run in `out`.
        reinit: Start from new weights.
        verbose: Print.
        plot: Draw the curves while training, in a notebook.

    Returns:
        `.losses`, `.valid_losses`, `.model`, and `.history.metrics` such as "test acc".
    """
    if not isinstance(net, gluon.Block) or not isinstance(trainer, gluon.Trainer):
        raise InputError("Call train(train_iter, test_iter, net, loss, trainer, ctx, num_epochs).")
    num_epochs = whole_number("num_epochs", num_epochs)
    accumulate = whole_number("accumulate", accumulate)
    clip = None if clip is None else positive_number("clip", clip)
    if print_batches is not None:
        print_batches = whole_number("print_batches", print_batches)
    if keep_best and test_iter is None:
        raise InputError("keep_best needs a test_iter to tell which epoch is the best.")
    contexts = as_contexts(context_of(net) if ctx is None else ctx)
    train_iter = reusable("train_iter", train_iter, num_epochs)
    test_iter = reusable("test_iter", test_iter, num_epochs)
    objective = Objective(net, loss, label_smoothing, mixup, teacher, temperature, teacher_weight)
    workers = workers_of(trainer)
    updater = ParallelUpdater(net, trainer, workers, schedule)
    if resume and getattr(trainer.optimizer, "batch_scale", 1) > 1:
        raise InputError(
            "lbsgd keeps the sums of its batch_scale where a run cannot save them, so it cannot "
            "resume. Leave batch_scale at 1, and pass accumulate=."
        )
    saves = workers.rank == 0 and (out is not None or resume)
    run = RunFolder(out, "network", resume=resume) if saves else None

    # Every epoch is seeded from this, so that workers, and a resumed run, shuffle alike.
    seed = draw_seed()
    dtype = float_type(net)
    initialize(net, mx.init.Xavier(), contexts)
    sample = _first_batch("train_iter", train_iter, dtype, contexts[0])
    metrics = choose_metrics(metric, loss, objective.check(sample), sample[-1])
    evaluate([sample], net, contexts, metrics)  # a faulty metric fails now, not after an epoch
    if test_iter is not None:
        objective.check(_first_batch("test_iter", test_iter, dtype, contexts[0]))
    if run:
        settings = optimizer_settings(trainer) | {
            "epochs": num_epochs,
            "loss": type(loss).__name__ if isinstance(loss, gluon.loss.Loss) else "function",
            "schedule": schedule is not None,
            "accumulate": accumulate,
            "clip": clip or 0.0,
            "label_smoothing": objective.label_smoothing,
            "mixup": objective.mixup,
            "teacher": teacher is not None and [objective.temperature, objective.teacher_weight],
            "held_out": test_iter is not None,
        }
        seed = run.configure(settings, {"seed": seed}, fingerprints(run, train_iter, test_iter))[
            "seed"
        ]
        run.track(net, {})
    elif isinstance(train_iter, mx.io.DataIter):
        set_seed(0)
        train_iter.reset()  # as `fingerprints` does, so that saving does not change the order
    if reinit:
        set_seed(seed)
        initialize(net, mx.init.Xavier(), contexts, reinit=True)
        updater.forget()
    history = run.saved.history if run and run.saved else History()
    seed, past = workers.share([seed, asdict(history)])  # only rank 0 reads the folder
    history = History(**past)
    replay_shuffles(train_iter, seed, history.epochs)

    report = Report(metrics, workers, print_batches, throughput, verbose)
    figures: dict[str, float] = {}

    def batches() -> Iterator[Arrays]:
        updater.synchronise()
        report.begin_epoch()
        for number, batch in enumerate(read_batches(train_iter, dtype)):
            if number == 0:
                workers.require_same(batch[-1])
            yield batch

    def batch_loss(batch: Arrays) -> tuple[list[NDArray], int]:
        with autograd.pause():
            mixed, share = objective.mix(batch)
            parts = deal(mixed, contexts, workers.rank, workers.count)
        results = [(*objective(part, share), part[-2]) for part in parts]
        report.add_batch([(outputs, labels, total) for outputs, total, labels in results])
        return [total for _, total, _ in results], sum(len(part[0]) for part in parts)

    def validate() -> float:
        figures.update(report.so_far())
        updater.synchronise()  # each copy has gathered its own batch-norm statistics
        scores = evaluate(test_iter, net, contexts, metrics, loss)
        held_out = scores.pop("loss")
        figures.update({f"test {name}": value for name, value in scores.items()})
        return held_out

    def on_epoch(history: History) -> None:
        report.end_epoch(history, report.so_far() if test_iter is None else figures)

    shows = verbose and workers.rank == 0 and not print_batches and isinstance(train_iter, Sized)
    with updater.ready(), _threads(net, sample[0], contexts):
        history = fit(
            batch_loss,
            batches,
            updater,
            num_epochs,
            clip=clip,
            accumulate=accumulate,
            keep_best=net if keep_best else None,
            validate=None if test_iter is None else validate,
            on_epoch=on_epoch,
            history=history,
            run=run,
            seed=seed,
            progress=-(-len(train_iter) // accumulate) if shows else None,
            plot=plot,
        )
        updater.synchronise()
    return TrainResult(history.losses, history, model=net)


def _first_batch(name: str, source: Any, dtype: str, ctx: mx.Context) -> Arrays:
    for batch in read_batches(source, dtype):
        return [array.as_in_context(ctx) for array in batch]
    raise InputError(f"{name} has no batches.")


def _threads(net: gluon.Block, X: NDArray, contexts: list[mx.Context]) -> Any:
    """One thread for a small network of dense and recurrent layers, which is quicker so."""
    layers = (block for _, block in named_blocks(net) if own_parameters(block))
    plain = gluon.nn.Dense, gluon.rnn.RNN, gluon.rnn.GRU, gluon.rnn.LSTM
    is_plain = len(contexts) == 1 and all(isinstance(layer, plain) for layer in layers)
    rows = 10 * math.prod(X.shape[:-1])  # training gains from a second thread at smaller sizes
    return threads_for(size_of(net) if is_plain else math.inf, rows, contexts[0])
