"""`audit`: run every check on a model, and leave the model as it was."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import mxnet as mx
import numpy as np
from mxnet import gluon, nd

from d2lib.audits.checks import Checks
from d2lib.audits.interfaces import interface_of
from d2lib.audits.report import QUESTIONS, AuditReport, Finding
from d2lib.runtime.engine.contexts import context_of, initialize, own_random_numbers
from d2lib.runtime.engine.gluon_internals import has_values, is_initialized
from d2lib.runtime.errors import positive_number, whole_number

MOST_IDS = 10  # small ids are easy to read in a report


@own_random_numbers()
def audit(
    model: gluon.Block,
    *,
    interface: str | None = None,
    max_steps: int = 6,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> AuditReport:
    """Look for the faults that let a sequence model train without an error, and be wrong.

    Does it return usable logits? Does it see the future? Does padding matter? Does a batch equal
    its samples? Does step by step equal all at once? Does every parameter get a gradient?

    These are questions about wiring, so the model need not be trained. The checks run on random
    weights, since small or zero ones can hide a fault, and its own are then put back. Parameters
    that have no values yet are initialised (Xavier).

    Args:
        model: A block that is called like `RNNModel`, `EncoderDecoder`, `make_model`'s or
            `TextClassifier`.
        interface: `language`, `encoder-decoder`, `masks` or `classifier`, if the model does not
            show which.
        max_steps: The longest sequence to try.
        tolerance: The difference that counts as rounding, as a share of the largest logit.
        seed: For the inputs and the weights.

    >>> from d2lib import RNNModel, rnn_layer
    >>> audit(RNNModel(rnn_layer("gru", 8), 5)).passed
    True
    >>> audit(RNNModel(rnn_layer("gru", 8, bidirectional=True), 5)).failed
    ['future', 'stepwise']
    """
    subject_type = interface_of(model, interface)
    max_steps = whole_number("max_steps", max_steps, least=2)
    tolerance = positive_number("tolerance", tolerance)
    seed = whole_number("seed", seed, least=0)
    if not all(map(is_initialized, model.collect_params().values())):
        initialize(model, mx.init.Xavier())
    checks = Checks(
        subject_type(model, context_of(model)), _num_ids(model), max_steps, tolerance, seed
    )
    findings = [_answer(checks, "scores")]  # this first run also settles deferred shapes
    if findings[0].passed:
        with _random_weights(model, checks.rng):
            findings += [_answer(checks, name) for name in QUESTIONS if name != "scores"]
    else:
        skipped = "Not tried: mend the logits first."
        findings += [Finding(name, None, skipped) for name in QUESTIONS if name != "scores"]
    return AuditReport(type(model).__name__, tuple(findings))


@own_random_numbers()
def reads_future(model: gluon.Block, max_steps: int) -> Finding | None:
    """What the audit's check of the future finds in a language model, if it finds a fault."""
    subject = interface_of(model, "language")(model, context_of(model))
    checks = Checks(subject, _num_ids(model), max_steps, 1e-4, seed=0)
    if not _answer(checks, "scores").passed:  # then two calls cannot be compared
        return None
    with _random_weights(model, checks.rng):
        finding = _answer(checks, "future")
    return finding if finding.advice else None  # an error has none, and training will show it


def _answer(checks: Checks, name: str) -> Finding:
    try:
        return getattr(checks, name)()
    except Exception as error:  # whatever a learner's model raises is a finding
        # MXNet puts its stack trace before the message.
        lines = str(error).strip().splitlines() or [""]
        message = next((line for line in reversed(lines) if "Error: " in line), lines[0])
        detail = f"It stops with {type(error).__name__}: {message.removeprefix('MXNetError: ')}"
        return Finding(name, False, detail, inputs=checks.subject.describe(checks.probe))


def _num_ids(model: gluon.Block) -> int:
    """A number of ids that every vocabulary of the model has."""
    sizes = [MOST_IDS]

    def visit(block: gluon.Block) -> None:
        if isinstance(block, gluon.nn.Embedding):
            sizes.append(block.weight.shape[0])
        sizes.append(getattr(block, "vocab_size", MOST_IDS))

    model.apply(visit)
    return min(size for size in sizes if size > 2)


@contextmanager
def _random_weights(model: gluon.Block, rng: np.random.Generator) -> Iterator[None]:
    """Weights large enough for every path to show in the logits, until the block ends."""
    params = [param for param in model.collect_params().values() if has_values(param)]
    learnable = [param for param in params if param.grad_req != "null"]
    arrays = [array for param in params for array in param.list_data()]
    arrays += [array for param in learnable for array in param.list_grad()]
    saved = [array.copy() for array in arrays]
    try:
        for param in learnable:
            noise = nd.array(rng.standard_normal(param.shape, np.float32), dtype=param.dtype)
            if len(param.shape) > 1:
                param.set_data(noise / math.sqrt(math.prod(param.shape[1:])))
            else:  # a bias or a gain stays near its value
                param.set_data(param.list_data()[0].as_in_context(noise.context) + 0.1 * noise)
        yield
    finally:
        for array, value in zip(arrays, saved):
            value.copyto(array)
