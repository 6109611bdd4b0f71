"""Checks of the random windows and of the training loop."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, variant
from d2lib.exercises.gradients import build_block
from d2lib.exercises.projects.gpt.solutions import random_windows, train
from d2lib.runtime.engine.gluon_internals import named_parameters

NUM_WINDOWS = 600  # of at most 5 kinds, so a count half off its mean is 6 standard deviations off
VOCAB_SIZE = 4


def window_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"ids": [10, 11, 12, 13, 14], "batch_size": 6, "steps": 3}
    for length, batch_size, steps in (3, 20, 2), (9, 15, 4):
        ids = rng.permutation(100)[:length].tolist()
        yield {"ids": ids, "batch_size": batch_size, "steps": steps}


def first_batches(batches: Any, count: int) -> list[tuple[Any, ...]]:
    """Each batch as a tuple of windows, and each window as its row of X and its row of Y."""
    if not isinstance(batches, Iterator):
        raise WrongAnswer("Write a generator: `yield` each batch, in a loop that never ends.")
    found = []
    for batch in islice(batches, count):
        if len(batch) != 2 or not all(isinstance(A, NDArray) and A.ndim == 2 for A in batch):
            raise WrongAnswer("Yield two MXNet arrays, X and Y, each (batch_size, steps).")
        found.append(tuple(zip(*(map(tuple, A.asnumpy().tolist()) for A in batch))))
    if len(found) < count:
        raise WrongAnswer("Your batches came to an end. Yield them in a loop that never does.")
    return found


def run_windows(function: Function, ids: list[int], batch_size: int, steps: int) -> dict[str, Any]:
    """Properties of the batches, since there is more than one right way to draw from `rng`."""

    def draw(seed: int, count: int) -> list[tuple[Any, ...]]:
        batches = function(ids, batch_size, steps, np.random.default_rng(seed))
        return first_batches(batches, count)

    batches = draw(0, NUM_WINDOWS // batch_size)
    counts = Counter(window for batch in batches for window in batch)
    shares = [count * len(counts) / counts.total() for count in counts.values()]
    return {
        "the number of rows in a batch": sorted(set(map(len, batches))),
        "the windows that occur, each as a row of X and a row of Y": sorted(counts),
        "whether the batches differ": len(set(batches)) > 1,
        "whether the rows of a batch differ": any(len(set(batch)) > 1 for batch in batches),
        "whether all windows are about equally common": all(0.5 < s < 1.5 for s in shares),
        "whether an rng with the same seed gives the same batches": draw(0, 8) == batches[:8],
        "whether an rng with another seed gives other batches": draw(1, 8) != batches[:8],
    }


def bigram_model() -> nn.Block:
    """It has a GPT's inputs and outputs, so this step does not depend on the learner's GPT."""
    model = nn.Sequential()
    model.add(nn.Embedding(VOCAB_SIZE, 3), nn.Dense(VOCAB_SIZE, in_units=3, flatten=False))
    return model


def training_cases(rng: np.random.Generator) -> Iterator[Case]:
    for num_updates, lr, warmup, max_norm in [
        (2, 0.1, 1, 100),
        (7, 0.5, 3, 100),
        (6, 0.3, 2, 0.6),  # about the norm of these gradients, so some are clipped and some not
        (3, 0.2, 1, 1e-7),  # Adam ignores a gradient's scale, unless that is near its epsilon
    ]:
        ids = rng.integers(VOCAB_SIZE, size=(num_updates + 1, 2, 2, 3))  # one batch to spare
        yield {
            "batches": [(nd.array(X), nd.array(Y)) for X, Y in ids],
            "num_updates": num_updates,
            "lr": lr,
            "warmup": warmup,
            "max_norm": max_norm,
        }


def run_training(
    function: Function, batches: list[tuple[NDArray, NDArray]], *settings: float
) -> dict[str, Any]:
    model = build_block(bigram_model, {})
    losses = function(model, iter(batches), *settings)
    weights = [param.data() for param in named_parameters(model).values()]
    return {"the losses": losses, "the parameters afterwards": weights}


EXERCISES = [
    Exercise(
        name="gpt_windows",
        solution=random_windows,
        cases=window_cases,
        run=run_windows,
        compared=f"the first {NUM_WINDOWS} windows that you yield",
        forbidden=("data_iter_random", "data_iter_consecutive"),
        mistakes={
            "The last window is never drawn. It starts at len(ids) - steps - 1, and the upper "
            "bound of rng.integers is excluded.": variant(
                random_windows, "len(corpus) - steps", "len(corpus) - steps - 1"
            ),
            "The targets are the inputs themselves. Take them one token later.": variant(
                random_windows, "places + 1", "places"
            ),
            "All rows of a batch are the same window. Draw a start for each row.": variant(
                random_windows, "size=(batch_size, 1))", "size=(1, 1)).repeat(batch_size, axis=0)"
            ),
            "The same seed gives other batches. Draw from `rng`, and from nothing else.": variant(
                random_windows, "rng.integers", "np.random.default_rng().integers"
            ),
        },
    ),
    Exercise(
        name="gpt_train",
        solution=train,
        cases=training_cases,
        run=run_training,
        compared="the losses that you return, and the parameters of a small model that you trained",
        atol=1e-4,
        forbidden=(
            *("fit", "train_loop", "train_step", "FusedAdamW", "CosineSchedule", "CosineScheduler"),
            *("grad_clipping", "grad_clipping_gluon", "clip_global_norm"),
        ),
        mistakes={
            "The updates use gradients that are not clipped. Scale them in place, after backward "
            "and before trainer.step.": variant(train, "norm > max_norm", "False"),
            "Small gradients are scaled up to max_norm. Leave them as they are.": variant(
                train, "norm > max_norm", "True"
            ),
            "The learning rate is always lr. Call trainer.set_learning_rate before each step.": (
                variant(train, "lr * share", "lr")
            ),
            "The learning rate falls to 0. It should end at a tenth of lr.": variant(
                train, "0.1 + 0.9 * ", ""
            ),
            'Adam has its default beta2 of 0.999. Give the trainer {"beta2": 0.99}.': variant(
                train, '{"beta2": 0.99}', "{}"
            ),
            "The clipped gradients are divided by the batch size. The loss is a mean already, so "
            "call trainer.step(1).": variant(train, "step(1)", "step(len(X))"),
        },
    ),
]
