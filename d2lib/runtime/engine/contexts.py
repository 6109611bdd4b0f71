"""Contexts, seeds, and putting a model's parameters on a context."""

import functools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.console import warn
from d2lib.runtime.engine.gluon_internals import is_initialized, parameters_of
from d2lib.runtime.errors import InputError, one_of, whole_number
from d2lib.runtime.limits import require_memory
from d2lib.runtime.loading.cuda import CARDS


def try_all_gpus() -> list[mx.Context]:
    """Every GPU that MXNet can use, or `[mx.cpu()]` where there is none."""
    return list(usable_gpus()) or [mx.cpu()]


def try_gpu() -> mx.Context:
    """The first GPU that MXNet can use, or the CPU where there is none."""
    return try_all_gpus()[0]


@functools.cache
def usable_gpus() -> tuple[mx.Context, ...]:
    try:
        count = mx.context.num_gpus()
    except mx.MXNetError:  # a CUDA build without a working driver
        count = 0
    return tuple(filter(_runs_a_kernel, map(mx.gpu, range(count))))


def _runs_a_kernel(ctx: mx.Context) -> bool:
    """MXNet counts a card that it has no kernels for, and then fails on every operator."""
    try:
        (mx.nd.ones(1, ctx) + 1).wait_to_read()
    except mx.MXNetError as error:
        reason = str(error).strip().splitlines()[-1]
        if "no kernel image" in str(error):
            reason = f"MXNet has kernels only for {CARDS}"
        warn(f"{ctx} is left unused: {reason}.")
        return False
    return True


def device_context(device: str | None) -> mx.Context:
    """The context for a command's `--device`. By default it is a GPU if there is one."""
    if device is not None and one_of("--device", device, ("cpu", "gpu")) == "cpu":
        return mx.cpu()
    if device == "gpu" and not usable_gpus():
        raise InputError("MXNet has no GPU that it can use. `d2lib doctor` says why.")
    return try_gpu()


def set_seed(seed: int, *, stream: int = 0) -> None:
    """Seed Python, NumPy and MXNet. Each `stream` of one seed gives unrelated numbers.

    MXNet cannot save its random state, so a resumable run starts each epoch on its own stream.
    """
    entropy = [whole_number("seed", seed, least=0), stream]
    mixed = int(np.random.SeedSequence(entropy).generate_state(1)[0]) >> 1  # MXNet takes an int32
    random.seed(mixed)
    np.random.seed(mixed)
    mx.random.seed(mixed)


def draw_seed(seed: int | None = None) -> int:
    """`seed`, or else one from MXNet's generator, so that `set_seed` decides it."""
    if seed is None:
        return int(mx.nd.random.randint(0, 2**31 - 1).asscalar())
    return whole_number("seed", seed, least=0)


@contextmanager
def own_random_numbers() -> Iterator[None]:
    """Seeds that are set inside have no effect afterwards. It also serves as a decorator.

    MXNet cannot save its state, so it goes on from a seed that the caller's stream gave before.
    """
    states, next_seed = (random.getstate(), np.random.get_state()), draw_seed()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        mx.random.seed(next_seed)


def initialize(
    model: gluon.Block,
    init: mx.init.Initializer,
    ctx: mx.Context | Sequence[mx.Context] | None = None,
    *,
    reinit: bool = False,
) -> None:
    """Give values to the parameters that have none, and move the others to `ctx`.

    Trained weights are kept unless `reinit`. Without `ctx`, the model stays where it is.
    """
    ctx = ctx or context_of(model)
    contexts = [ctx] if isinstance(ctx, mx.Context) else list(ctx)
    new = [p for p in model.collect_params().values() if not is_initialized(p)]
    require_memory(2 * count_weights(new), "The weights and their gradients")
    for param in model.collect_params().values():
        if reinit or not is_initialized(param):
            param.initialize(ctx=contexts, default_init=init, force_reinit=True)
        elif param.list_ctx() != contexts:
            param.reset_ctx(contexts)


def count_weights(params: Iterable[gluon.Parameter]) -> int:
    return sum(math.prod(param.shape or (0,)) for param in params)


def size_of(model: Any) -> float:
    """The number of weights of a block or of a `BoundNetwork`. Anything else counts as large."""
    if isinstance(model, gluon.Block):
        return count_weights(set(parameters_of(model)))
    return sum(array.size for array in model.weights) if hasattr(model, "weights") else math.inf


def context_of(model: gluon.Block) -> mx.Context:
    """Where the model's parameters are; the current context if they are nowhere yet."""
    for param in parameters_of(model):
        if is_initialized(param):
            return param.list_ctx()[0]
    return mx.current_context()


def dtype_of(model: gluon.Block) -> Any:
    """The type of the model's weights, which `cast` changes."""
    return next(parameters_of(model)).dtype


def trainable_arrays(model: gluon.Block, ctx: mx.Context | None = None) -> list[NDArray]:
    """The arrays of the parameters that take gradients, a shared one once."""
    params = (p for p in model.collect_params().values() if p.grad_req != "null")
    return [p.data(ctx) if ctx else p.list_data()[0] for p in params]
