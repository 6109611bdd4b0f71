"""Prediction mode with a backward pass that is right.

To explain or attack a prediction, dropout must be off and batch norm must not look at the batch.
But MXNet's float32 max pooling notes where each maximum was only in training mode, and otherwise
goes backward through *wrong positions*, without an error. cuDNN's recurrent layers also go backward
only in training mode. So those two operators alone are run in training mode.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mxnet import autograd, nd

from d2lib.runtime.engine.gluon_internals import eager, replaced


def _in_training_mode(operator: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        with autograd.train_mode():
            return operator(*args, **options | fixed)

    return call


_pooling, _rnn = _in_training_mode(nd.Pooling), _in_training_mode(nd.RNN, p=0)  # p is dropout


@contextmanager
def differentiable_prediction() -> Iterator[None]:
    """`autograd.predict_mode()`, for a forward pass whose gradient will be taken.

    MXNet's functions are swapped for its duration, since a network may hide inside any function.
    """
    # A compiled graph has one mode for all its operators, so none may be used.
    with autograd.predict_mode(), replaced(nd, Pooling=_pooling, RNN=_rnn), eager():
        yield
