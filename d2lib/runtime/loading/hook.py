"""What MXNet needs before it loads. `d2lib_startup` calls this on `import mxnet`."""

import _thread
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from d2lib.runtime.errors import MXNetLoadError
from d2lib.runtime.loading import compatibility, cuda, libraries, numpy_mode, rnn_gradients, tuning


def keep_interrupts() -> None:
    """Deliver Ctrl-C again where Python would drop it.

    It drops an exception that is raised inside `__del__`, and a training spends about a twentieth
    of its time there, freeing arrays.
    """
    report = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            # A moment later, or it would be raised in this hook, and dropped again.
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            report(unraisable)

    sys.unraisablehook = hook


def _copy_parameter(param: Any, memo: dict) -> Any:
    """Gluon's own deep copy lands on `cpu(0)`, and autograd does not know of its gradient."""
    twin = memo[id(param)] = object.__new__(type(param))
    vars(twin).update(deepcopy(vars(param), memo))
    if vars(param)["_data"] is not None:
        twin.reset_ctx(param.list_ctx())
    return twin


@contextmanager
def loading_mxnet(folder: str) -> Iterator[None]:
    """Prepare for the MXNet package in `folder`, and explain a failure to load it."""
    if for_gpus := cuda.is_cuda_build(Path(folder)):
        os.environ.update(cuda.SETTINGS | dict(os.environ))  # they are read at each use
        cuda.preload_libraries()
    keep_interrupts()
    try:
        if sys.platform == "linux" and platform.machine() == "aarch64":
            libraries.link_arm_libraries(Path(folder))
        with tuning.tuned(), compatibility.dropped_names():
            yield
    except OSError as error:
        raise MXNetLoadError(f"MXNet cannot load: {error}. {libraries.remedy(error)}") from error
    compatibility.accept_numpy_scalars()
    mx = sys.modules["mxnet"]
    mx.gluon.Parameter.__deepcopy__ = _copy_parameter
    numpy_mode.watch_numpy_mode(mx)
    rnn_gradients.mend_rnn_gradients(mx)
    if for_gpus:
        cuda.seed_dropout(mx)
