"""MXNet was written for NumPy 1.19 and Python 3.8. This gives it what they have dropped since."""

import ctypes
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from packaging.version import Version

CONSTANTS = {"NAN": np.nan, "NaN": np.nan, "PINF": np.inf, "NINF": -np.inf}
CONSTANTS |= {"PZERO": 0.0, "NZERO": -0.0}
# MXNet only passes these on as `mx.np.alltrue` and so forth. d2lib calls none of them.
FUNCTIONS = "alltrue sometrue product round_ in1d trapz msort mirr npv pmt ppmt pv rate row_stack"
NUMPY_SCALAR = re.compile(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)")


@contextmanager
def dropped_names() -> Iterator[None]:
    """Lend MXNet the names that it looks up while it is imported, and then take them away."""
    names = vars(np)
    names.setdefault("bool", bool)  # these two stay, since MXNet also uses them later
    names.setdefault("Inf", np.inf)
    old = CONSTANTS | {name: _dropped_function(name) for name in FUNCTIONS.split()}
    lent = {name: value for name, value in old.items() if name not in names}
    names.update(lent)
    stand_in = ModuleType("distutils.version")  # Python 3.12 has no distutils
    vars(stand_in).update(StrictVersion=Version, LooseVersion=Version)
    sys.modules.setdefault(stand_in.__name__, stand_in)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)  # about MXNet's own old source
            yield
    finally:
        for name in lent:
            del names[name]
        if sys.modules.get(stand_in.__name__) is stand_in:
            del sys.modules[stand_in.__name__]


def _dropped_function(name: str) -> Callable[..., Any]:
    def dropped(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"NumPy {np.__version__} no longer has {name}.")

    dropped.__name__ = name
    return dropped


def accept_numpy_scalars() -> None:
    """Let operators take a shape such as `(np.int64(2), 3)` under NumPy 2.

    MXNet hands every argument to its C library as text, and NumPy 2 writes the type into that text.
    """

    def plain(text: str) -> bytes:
        return NUMPY_SCALAR.sub(r"\1\2", text).encode()

    def c_str_array(strings: Sequence[str]) -> Any:
        array = (ctypes.c_char_p * len(strings))()
        array[:] = [plain(text) if "np." in text else text.encode() for text in strings]
        return array

    if Version(np.__version__).major >= 2:
        for module in "mxnet._ctypes.ndarray", "mxnet._ctypes.symbol":
            vars(sys.modules[module])["c_str_array"] = c_str_array
        vars(sys.modules["mxnet.symbol.symbol"])["c_str"] = lambda s: ctypes.c_char_p(plain(s))
