"""Today's *Dive into Deep Learning* notebooks begin with `npx.set_np()`. d2lib cannot run then.

MXNet would fail somewhere deep inside, with errors such as "takes -1 inputs". So while that mode is
on, the doors into MXNet say what to do if the call comes from d2lib. Otherwise they are bare.
"""

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

from d2lib.runtime.errors import InputError

MESSAGE = "d2lib uses mx.nd, and MXNet is in NumPy mode. Call npx.reset_np() first."


def refuse_numpy_mode() -> None:
    if sys.modules["mxnet"].is_np_array():
        raise InputError(MESSAGE)


def watch_numpy_mode(mx: Any) -> None:
    """Guard the doors at each `npx.set_np()`, and stop at `npx.reset_np()`."""
    doors = [
        (mx.ndarray.register, "_verify_all_legacy_ndarrays"),  # every `nd` operator calls it
        (mx.ndarray.register, "_verify_all_np_ndarrays"),
        (mx.symbol.register, "_symbol_creator"),
        (mx.gluon.Block, "__init__"),
        (mx.gluon.Block, "__call__"),
        (mx.gluon.Block, "collect_params"),
        (mx.nd, "array"),
        (mx.nd, "empty"),
        (mx.np.ndarray, "reshape"),
    ]
    switch, guards = vars(mx.util)["_set_np_array"], ExitStack()

    def set_np_array(active: bool) -> bool:
        guards.close()
        for owner, name in doors if active else ():
            door = getattr(owner, name)
            guards.callback(setattr, owner, name, door)
            setattr(owner, name, _closed_to_d2lib(door))
        return switch(active)

    vars(mx.util)["_set_np_array"] = set_np_array


def _closed_to_d2lib(door: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(door)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            module = frame.f_globals.get("__name__", "")
            if module.startswith("d2lib.") and module != __name__:
                refuse_numpy_mode()
        return door(*args, **kwargs)

    return guarded
