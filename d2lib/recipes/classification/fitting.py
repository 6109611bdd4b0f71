"""A classifier's batches and its loss, and the choice between its network and its baseline."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.data.texts.labelled import Example
from d2lib.metrics.losses import mean_loss
from d2lib.optimizers.adam import FusedAdamW
from d2lib.recipes.classification.model import (
    Classifier,
    predict,
)
from d2lib.recipes.classification.settings import WARM_UP
from d2lib.recipes.classification.stopping import Plateau
from d2lib.recipes.run import rise_and_fall, train_run
from d2lib.runtime.console import warn
from d2lib.runtime.engine.contexts import (
    size_of,
    trainable_arrays,
)
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.graphs.compiling import compiled
from d2lib.training.history import History
from d2lib.training.runs import RunFolder

Batch = tuple[NDArray, NDArray, NDArray]  # ids (batch, steps), their lengths, and the classes


class Batches:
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


def fit_classifier(
    trained: Classifier,
    run: RunFolder,
    batches: Batches,
    valid_batches: Batches,
    progress: bool,
    **options: Any,
) -> None:
    """Train the network, and leave it as `trained.model` unless the baseline is clearly better."""
    model, settings = trained.model, trained.settings

    def loss(batch: Batch, smoothing: float = 0.0) -> tuple[NDArray, int]:
        X, lengths, classes = batch
        log_probs = nd.log_softmax(compiled(model, any_shape=True)(X, lengths))
        losses = -nd.pick(log_probs, classes)
        if smoothing:
            losses = (1 - smoothing) * losses - smoothing * log_probs.mean(axis=1)
        return losses, len(classes)

    def after_epoch(history: History) -> None:
        plateau.valid_losses = history.valid_losses
        if not settings.patience:
            run.vocabs["answers_by_baseline"] = False
        elif history.best_epoch == history.epochs:  # saved with the epoch that it is about
            run.vocabs["answers_by_baseline"] = _loses_to_baseline(trained, valid_batches)

    epoch_steps = math.ceil(len(batches.rows) / settings.batch_size)
    past = run.saved.history.valid_losses if run.saved else []
    least_gain, grace = (0.02, 0) if trained.base else (0.002, 500)  # a BERT's epoch costs far more
    plateau = Plateau(settings.lr, epoch_steps, settings.patience, least_gain, past, grace)
    fixed = rise_and_fall(settings.lr, settings.epochs * epoch_steps + 1, WARM_UP)
    with threads_for(size_of(model), sum(map(len, batches.rows)) / epoch_steps, batches.ctx):
        train_run(
            trained,
            run,
            partial(loss, smoothing=settings.smoothing),
            lambda: batches.draw(training=True),
            FusedAdamW(trainable_arrays(model), plateau if settings.patience else fixed),
            validate=lambda: mean_loss(map(loss, valid_batches.draw(training=False))),
            after_epoch=after_epoch,
            until=(lambda _: plateau.is_reached()) if settings.patience else None,
            progress=epoch_steps if progress else None,
            **options,
        )
    trained.vocabs = run.vocabs
    if trained.take_the_better().model is trained.baseline:
        warn(
            f"On the held-out texts, the {settings.model} model is clearly worse than naive Bayes, "
            "so this classifier answers by naive Bayes. Try more texts or another --model, or keep "
            "the network by giving --epochs."
        )
    elif not settings.patience and _loses_to_baseline(trained, valid_batches):
        warn("This model is clearly worse than naive Bayes. Leave out --epochs to train it fully.")


def _loses_to_baseline(trained: Classifier, held_out: Batches) -> bool:
    """By over a point of accuracy, and by more than the standard error of that difference."""
    texts = [text for text, _ in trained.valid_examples]
    guesses = predict(trained.model, held_out.rows), trained.baseline_probabilities(texts)
    ours, theirs = (np.equal(found.argmax(axis=1), held_out.classes) * 1 for found in guesses)
    gap, disagreements = (theirs - ours).sum(), (theirs != ours).sum()
    return bool(gap > max(0.01 * len(texts), math.sqrt(disagreements)))
