"""What a graph depends on besides its arrays. When any of that changes, it is stale."""

import inspect
import io
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import has_hooks, has_values, settings_of

LIBRARIES = {"d2lib", "mxnet", "numpy"}
TRUSTED = LIBRARIES | sys.stdlib_module_names - {"unittest"}  # which has the mocks
# A function from one of these depends on more than Python's values.
UNWATCHED = {"time", "datetime", "io", "_io", "posix", "nt", "mxnet.autograd"}
BY_ID = gluon.Block, gluon.Parameter, type  # these are described in their own right


def describe(parts: Sequence[Any], params: Sequence[gluon.Parameter]) -> list[Any]:
    """The settings, shapes and code of a model, whose `parts` are its blocks, or one function.

    The weights' values are left out, since a graph reads them anew at each call. Nothing in the
    result refers to the model, so keeping the result does not keep the model alive.
    """
    values = (v for part in parts for v in (type(part), has_hooks(part), *settings_of(part)))
    settings = [id(value) if isinstance(value, BY_ID) else repr(value) for value in values]
    shapes = [(p.name, p.shape, p.dtype, p.grad_req, has_values(p)) for p in params]
    return [settings, shapes, [list(vars(home).values()) for home in _homes_of_code(parts)]]


def _homes_of_code(parts: Sequence[Any]) -> list[Any]:
    """The classes and d2lib's modules in which a learner could replace a function of the model."""
    kinds = dict.fromkeys(base for own in dict.fromkeys(map(type, parts)) for base in own.__mro__)
    names = [_home_of(parts[0]), "d2lib.models"]
    modules = [
        sys.modules[name] for name in names if name.startswith("d2lib.") and name in sys.modules
    ]
    modules += filter(inspect.ismodule, vars(modules[-1]).values())  # they call each other
    helpers = (
        v for m in modules for v in vars(m).values() if type(v) is type and v.__base__ is not tuple
    )
    kinds |= dict.fromkeys(kind for kind in helpers if kind.__module__.startswith("d2lib.models"))
    return [*kinds, *modules]


def is_unchanged(parts: Sequence[Any]) -> bool:
    """Whether a model runs only the libraries' code, with no hook, subclass or replaced method.

    A learner's code may print, count, or read a global variable. A graph would do none of that.
    """
    if any(has_hooks(part) or not _is_library_code(part) for part in parts):
        return False
    members = [member for part in parts for member in settings_of(part)]
    members += [member for home in _homes_of_code(parts) for member in vars(home).values()]
    return all(map(_is_library_code, filter(callable, members)))


def _is_library_code(function: Any) -> bool:
    function = getattr(function, "__func__", None) or getattr(function, "func", function)
    if inspect.isfunction(function) and _home_of(function).startswith("d2lib."):
        return not {"print", "breakpoint"} & set(function.__code__.co_names)  # a learner's edit
    return _home_of(function).partition(".")[0] in TRUSTED


def _home_of(code: Any) -> str:
    """The module in which it was written, which `functools.wraps` does not disguise."""
    if inspect.isfunction(code):
        return code.__globals__.get("__name__", "")
    return getattr(code, "__module__", None) or type(code).__module__


def python_values(function: Any) -> bytes | None:
    """All that a learner's `function` can reach by name, pickled. None if that cannot be told."""
    with suppress(pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
        _Watcher(file := io.BytesIO()).dump(function)
        return file.getvalue()
    return None


class _Watcher(pickle.Pickler):
    """Pickle would only name a function or a class. This looks inside, and is never unpickled."""

    def reducer_override(self, value: Any) -> Any:
        home = _home_of(value)
        if home in UNWATCHED and getattr(value, "__name__", "") != "is_training":
            raise pickle.PicklingError
        is_code = inspect.isfunction(value) or inspect.isclass(value)
        if home == "builtins" or not (is_code or isinstance(value, NDArray)):
            return NotImplemented
        parts = [id(value), getattr(value, "__wrapped__", None)]
        if home.partition(".")[0] not in LIBRARIES:
            parts += _members_of(value) if inspect.isclass(value) else _named_by(value)
        return list, (), None, iter(parts)


def _members_of(kind: type) -> list[Any]:
    own = {n: getattr(m, "__func__", None) or getattr(m, "fget", m) for n, m in vars(kind).items()}
    chosen = (
        m for n, m in own.items() if inspect.isfunction(m) or not n.startswith(("__", "_abc"))
    )
    return [*kind.__bases__, *chosen]


def _named_by(function: Any) -> list[Any]:
    """Its closure and defaults, and the globals and the attributes of modules that it names."""
    names, codes = set(), [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        names |= {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    found = [cell.cell_contents for cell in function.__closure__ or ()]
    found += [*(function.__defaults__ or ()), function.__kwdefaults__, vars(function)]
    scopes = [function.__globals__, function.__builtins__]
    found += [scope[name] for scope in scopes for name in sorted(names & scope.keys())]
    for module in filter(inspect.ismodule, found):
        if id(vars(module)) not in map(id, scopes):
            scopes.append(vars(module))
            found += [vars(module)[name] for name in sorted(names & vars(module).keys())]
    return [value for value in found if not inspect.ismodule(value)]
