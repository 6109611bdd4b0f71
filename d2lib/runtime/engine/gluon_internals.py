"""Every use of MXNet's private attributes. Gluon has no public way to ask or do these things."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet._ctypes.symbol import _symbol_creator
from mxnet.base import _LIB, check_call
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

_run_compiled = gluon.HybridBlock._call_cached_op
# The attributes of a block that have no say in what it computes.
BOOKKEEPING = {*vars(gluon.HybridBlock(prefix="")), "skip_states", "attention_weights"}


def has_values(param: gluon.Parameter) -> bool:
    return param._data is not None


def is_initialized(param: gluon.Parameter) -> bool:
    """Whether it has values, or only waits for a first batch to learn its shape."""
    return has_values(param) or bool(param._deferred_init)


def named_parameters(model: gluon.Block) -> dict[str, gluon.Parameter]:
    """Parameters by their attribute path. Gluon's own names count blocks across the process."""
    return dict(model._collect_params_with_prefix())


def own_parameters(block: gluon.Block) -> set[gluon.Parameter]:
    return set(block._reg_params.values())


def named_blocks(block: gluon.Block, path: str = "") -> Iterator[tuple[str, gluon.Block]]:
    """`block` and every block inside it, each with the path of attributes that leads to it."""
    yield path, block
    for name, child in block._children.items():
        yield from named_blocks(child, f"{path}.{name}".lstrip("."))


def blocks_of(model: gluon.Block) -> list[gluon.Block]:
    """`named_blocks` without the names, in a fraction of the time."""
    blocks = [model]
    for block in blocks:
        blocks += block._children.values()
    return blocks


def parameters_of(block: gluon.Block) -> Iterator[gluon.Parameter]:
    """A shared one may come twice. `collect_params` inspects every attribute, which takes 1 ms."""
    yield from block.params.values()
    for child in block._children.values():
        yield from parameters_of(child)


def settings_of(block: Any) -> list[Any]:
    """The values of a block's attributes and its layers, or those in a function's closure."""
    if not isinstance(block, gluon.Block):
        return [cell.cell_contents for cell in block.__closure__ or ()]
    own = [value for name, value in vars(block).items() if name not in BOOKKEEPING]
    return [*own, *block._children.values()]


def has_hooks(block: Any) -> bool:
    get = vars(block).get
    return bool(get("_forward_pre_hooks") or get("_forward_hooks") or get("_callback"))


def call_with_hooks(block: gluon.Block, forward: Callable[..., Any], *args: Any) -> Any:
    """`block(*args)`, with `forward(block, *args)` doing the work."""
    for hook in block._forward_pre_hooks.values():
        hook(block, args)
    result = forward(block, *args)
    for hook in block._forward_hooks.values():
        hook(block, args, result)
    return result


@contextmanager
def fresh_variables(params: Iterable[gluon.Parameter]) -> Iterator[None]:
    """Gluon keeps a parameter's symbol, with its old type and shape, even after `cast`."""
    with ExitStack() as stack:
        for param in params:
            stack.enter_context(replaced(param, _var=None))
        yield


def option(owner: Any, name: str, *default: Any) -> Any:
    """What a layer, a loss or a trainer was made with, such as "axis". Gluon keeps it as _axis."""
    return getattr(owner, f"_{name}", *default)


def trainer_params(trainer: gluon.Trainer) -> list[gluon.Parameter]:
    """Its parameters, frozen ones too, in the order in which its optimizer numbers them."""
    return trainer._params


def set_update_count(
    optimizer: mx.optimizer.Optimizer, indices: Iterable[int], count: int, ctx: mx.Context
) -> None:
    """Have `optimizer` go on as if it had made `count` updates of these parameters on `ctx`."""
    optimizer.num_update = count
    optimizer._set_current_context(ctx.device_id)
    optimizer._index_update_count.update(dict.fromkeys(indices, count))


@contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    """Give a module or a class other attributes until the `with` block ends."""
    before = {name: getattr(owner, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def run_uncompiled(block: gluon.HybridBlock, *args: Any) -> Any:
    if isinstance(block, gluon.SymbolBlock):  # it is nothing but a graph
        return _run_compiled(block, *args)
    with replaced(block, _active=False):
        return gluon.HybridBlock.forward(block, *args)


def eager() -> AbstractContextManager[None]:
    """Inside, every network runs one operator at a time, even a hybridized one."""
    return replaced(gluon.HybridBlock, _call_cached_op=run_uncompiled)


def is_eager() -> bool:
    """Inside `eager`, and under a debugger, whose breakpoints a graph would pass by."""
    debugger = sys.gettrace() or hasattr(sys, "monitoring") and sys.monitoring.get_tool(0)
    if debugger and "pydevd" in sys.modules:  # a hosted notebook may keep one listening all along
        breakpoints = getattr(sys.modules["pydevd"].get_global_debugger(), "breakpoints", None)
        debugger = breakpoints is None or any(breakpoints.values())
    return bool(debugger) or gluon.HybridBlock._call_cached_op is run_uncompiled


def apply_operator(name: str, arguments: list[Symbol], options: dict[str, str]) -> Symbol:
    """By the name that a graph has for it, which is not always that of its Python function."""
    handle = ctypes.c_void_p()
    check_call(_LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    label = mx.name.NameManager.current.get(None, "rewritten")
    keys, values = list(options), list(options.values())
    return _symbol_creator(handle.value, arguments, {}, keys, values, label, False, False)


def set_own_threads(count: int) -> None:
    """OpenMP's number of threads, for the thread that calls this."""
    _LIB.MXSetNumOMPThreads(count)


def run_in_worker(function: Callable[[], object], ctx: mx.Context) -> None:
    """Have the thread that runs the operators of `ctx` call `function`, and wait for that."""
    task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: function())
    done, place = nd.empty(1, ctx), (ctypes.c_int * 2)(ctx.device_typeid, ctx.device_id)
    arrays = None, 0, ctypes.byref(done.handle), 1  # it reads none, and writes one
    check_call(_LIB.MXEnginePushSyncND(task, None, None, place, *arrays, None, 0, b"python"))
    done.wait_to_read()


def from_numpy(values: np.ndarray, ctx: mx.Context | None, dtype: Any = "float32") -> NDArray:
    """`nd.array(values, ctx, dtype)` in a tenth of the time, for what is made at every step."""
    if not values.size:
        return nd.array(values, ctx, dtype)
    array = nd.empty(values.shape, ctx, dtype)
    if array.context.device_type != "cpu":
        array._sync_copyfrom(values)
        return array
    # No operator knows of the new array yet, so there is no need to wait for those in the queue.
    values, address = np.ascontiguousarray(values, dtype), ctypes.c_void_p()
    check_call(_LIB.MXNDArrayGetData(array.handle, ctypes.byref(address)))
    ctypes.memmove(address, values.ctypes.data, values.nbytes)
    return array
