"""What `train` minimises: the user's loss, with label smoothing, mixup and distillation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError, fraction, positive_number, require_filled
from d2lib.supervised.batches import Arrays

Loss = Callable[[NDArray, NDArray], NDArray]


def distillation_loss(
    student: NDArray, teacher: NDArray, temperature: float = 2.0, *, axis: int = -1
) -> NDArray:
    r"""How far the student's logits (batch, classes) are from the teacher's. Returns (batch,).

    .. math:: T^2 \, \mathrm{KL}(\mathrm{softmax}(t / T) \,\|\, \mathrm{softmax}(s / T))

    The gradient of the divergence shrinks as :math:`1 / T^2`, which the factor undoes (Hinton,
    Vinyals and Dean, 2015).
    """
    require_filled(student=student)
    temperature = positive_number("temperature", temperature)
    if student.shape != teacher.shape:
        raise InputError(
            f"The teacher's logits have the shape {teacher.shape}, the student's {student.shape}."
        )
    log_q, log_p = (nd.log_softmax(logits / temperature, axis) for logits in (student, teacher))
    return temperature**2 * each_example((log_p.exp() * (log_p - log_q)).sum(axis))


def each_example(values: NDArray) -> NDArray:
    """(batch, ...) to (batch,) by the mean, as Gluon's losses do."""
    return values if values.ndim == 1 else values.mean(axis=0, exclude=True)


def check_classes(labels: NDArray, num_classes: int) -> None:
    """MXNet would silently clip a label that is out of range, and train on the wrong class."""
    values = labels.asnumpy()
    wrong = values[(values < 0) | (values >= num_classes) | (values != np.floor(values))]
    if wrong.size:
        raise InputError(
            f"The label {wrong[0]:g} is not one of the network's classes, 0 to {num_classes - 1}."
        )


def example_losses(loss: Loss, outputs: NDArray, labels: NDArray) -> NDArray:
    """The plain `loss` of each example, (batch,)."""
    if isinstance(loss, gluon.loss.SoftmaxCrossEntropyLoss) and option(loss, "sparse_label"):
        check_classes(labels, outputs.shape[option(loss, "axis")])
    elif isinstance(loss, gluon.loss.Loss):
        labels = labels.astype(outputs.dtype, copy=False)
    losses = loss(outputs, labels)
    if len(losses) != len(labels):
        raise InputError(
            f"loss must return one value per example, but gave the shape {losses.shape} for "
            f"{len(labels)} examples. Leave out its sum or mean."
        )
    return each_example(losses)


@dataclass
class Objective:
    """The training loss. `train` documents the settings."""

    net: gluon.Block
    loss: Loss
    label_smoothing: float
    mixup: float
    teacher: gluon.Block | None
    temperature: float
    teacher_weight: float

    def __post_init__(self) -> None:
        self.label_smoothing = fraction("label_smoothing", self.label_smoothing)
        self.temperature = positive_number("temperature", self.temperature)
        if self.mixup != 0:
            self.mixup = positive_number("mixup (or 0, for none)", self.mixup)
        if self.teacher_weight != 1:
            self.teacher_weight = fraction("teacher_weight (or 1)", self.teacher_weight)
        if not callable(self.loss) or isinstance(self.loss, type):
            raise InputError("loss must be a function or an object, such as gluon.loss.L2Loss().")
        if self.teacher is not None and not isinstance(self.teacher, gluon.Block):
            raise InputError(f"teacher must be a Gluon network, not {type(self.teacher).__name__}.")
        needs_softmax = self.label_smoothing or self.teacher is not None
        if needs_softmax and not isinstance(self.loss, gluon.loss.SoftmaxCrossEntropyLoss):
            raise InputError("label_smoothing and teacher need gluon.loss.SoftmaxCrossEntropyLoss.")

    def mix(self, batch: Arrays) -> tuple[Arrays, float]:
        """Blend each example with another of the batch (Zhang et al., 2018).

        Returns the inputs, the labels and the partners' labels, and the share of the first labels.
        """
        *inputs, labels = batch
        if not self.mixup:
            return [*inputs, labels, labels], 1.0
        share = float(np.random.beta(self.mixup, self.mixup))
        share = max(share, 1 - share)  # so that accuracy is measured against the larger part
        partners = nd.array(np.random.permutation(len(labels)), labels.context, "int64")
        blends = [share * X + (1 - share) * X.take(partners) for X in inputs]
        return [*blends, labels, labels.take(partners)], share

    def __call__(self, part: Arrays, share: float = 1.0) -> tuple[NDArray, NDArray]:
        """The outputs and the summed loss, for some rows of what `mix` returned."""
        *inputs, labels, partners = part
        outputs = self.net(*inputs)
        losses = example_losses(self.loss, outputs, labels)
        if share < 1:
            losses = share * losses + (1 - share) * example_losses(self.loss, outputs, partners)
        axis = option(self.loss, "axis", -1)
        if self.label_smoothing:
            # Cross-entropy is linear in its target, so the uniform part is a term of its own.
            uniform = -each_example(nd.log_softmax(outputs, axis))
            losses = (1 - self.label_smoothing) * losses + self.label_smoothing * uniform
        if self.teacher is not None:
            with autograd.pause(train_mode=False):  # no gradient, and no dropout
                home = context_of(self.teacher)
                taught = self.teacher(*(X.as_in_context(home) for X in inputs))
                taught = taught.as_in_context(outputs.context).astype(outputs.dtype)
            soft = distillation_loss(outputs, taught, self.temperature, axis=axis)
            losses = (1 - self.teacher_weight) * losses + self.teacher_weight * soft
        return outputs, losses.sum()

    def check(self, batch: Arrays) -> NDArray:
        """Try one batch without training, which also settles deferred shapes. Returns outputs."""
        *inputs, labels = batch
        layers: list[gluon.Block] = []
        self.net.apply(layers.append)
        embeds = any(isinstance(layer, gluon.nn.Embedding) for layer in layers)
        if self.mixup and any(
            np.dtype(X.dtype).kind != "f" or (embeds and (X.floor() == X).min()) for X in inputs
        ):
            raise InputError("mixup blends inputs, so they must be floats, not token ids.")
        try:
            outputs, total = self([*inputs, labels, labels])
            total.wait_to_read()  # an operator's error surfaces only here
        except (RuntimeError, AssertionError) as error:
            reason = str(error).strip().splitlines()[-1:]
            raise InputError(
                f"The network and its loss cannot take a batch of the shapes "
                f"{[a.shape for a in batch]}: {''.join(reason).strip()}"
            ) from error
        return outputs
