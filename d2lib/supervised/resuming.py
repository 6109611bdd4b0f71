"""What a saved run of `train` remembers, to tell whether a later call is the same training."""

import zlib
from numbers import Real
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon

from d2lib.runtime.engine.contexts import set_seed
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError
from d2lib.supervised.batches import read_batches
from d2lib.training.runs import RunFolder, digest

# Numbers that an optimizer changes as it runs, or that are about the machine.
NOT_SETTINGS = {
    "num_update",
    "rescale_grad",
    "m_schedule",
    "aggregate_num",
    "allow_np_array",
    "cur_lr",
    "last_lr",
}


def optimizer_settings(trainer: gluon.Trainer) -> dict[str, Any]:
    """The optimizer's kind, and each of its numbers and switches, such as `momentum` and `wd`."""
    optimizer = trainer.optimizer
    settings: dict[str, Any] = {"optimizer": type(optimizer).__name__}
    for name, value in vars(optimizer).items():
        if name not in NOT_SETTINGS and isinstance(value, Real | str | None):
            # None is an `lr` that a scheduler sets, or a `clip_gradient` that is off.
            settings[name] = value if isinstance(value, str | bool) else float(value or 0)
    settings["lr_scheduler"] = optimizer.lr_scheduler is not None
    return settings | {"rescale_grad": float(option(trainer, "scale"))}


def fingerprints(run: RunFolder, train_iter: Any, test_iter: Any) -> dict[str, str]:
    """Digests of the labels, and of the whole examples. On resume, other examples are refused."""
    labels, examples = _digests(train_iter)
    data = {"digest": labels, "train_iter": examples}
    if test_iter is not None:
        data["test_iter"] = _digests(test_iter)[1]
    saved = run.saved.data if run.saved else {}
    for name, source in ("train_iter", train_iter), ("test_iter", test_iter):
        differs = name in data and saved.get(name, data[name]) != data[name]
        # Inputs that a generator of their own alters at random differ on every pass.
        if differs and (isinstance(source, mx.io.DataIter) or _digests(source)[1] == data[name]):
            raise InputError(f"Cannot resume: {run.folder} had other data as its {name}.")
    return data


def _digests(source: Any) -> tuple[str, str]:
    """Checksums are added up over the examples, so that their order does not count."""
    set_seed(0)  # an iterator may alter inputs at random, or shuffle and drop its last batch
    shapes, labels, examples = [], 0, 0
    for batch in read_batches(source):
        shapes.append([array.shape for array in batch])
        for row in zip(*(array.asnumpy() for array in batch)):
            parts = [np.asarray(part).tobytes() for part in row]
            labels, examples = (
                labels + zlib.crc32(parts[-1]),
                examples + zlib.crc32(b"".join(parts)),
            )
    return digest([str(shapes[0]), str(labels)]), digest([str(examples)])


def replay_shuffles(source: Any, seed: int, num_epochs: int) -> None:
    """A `DataIter` shuffles its previous order, so a resumed run repeats the earlier shuffles."""
    if isinstance(source, mx.io.DataIter):
        for epoch in range(1, num_epochs + 1):
            set_seed(seed, stream=epoch)
            source.reset()
