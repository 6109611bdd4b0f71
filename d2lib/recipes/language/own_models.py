"""A network that a user's function builds, in place of a built-in one.

The function always comes from the caller. Nothing in a saved run is ever imported or called.
"""

import inspect
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd

from d2lib.audits.running import reads_future
from d2lib.recipes.language.networks import initialize_model
from d2lib.recipes.language.settings import OWN, Settings
from d2lib.runtime.console import listed
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.gluon_internals import has_values, named_parameters
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import get_weights, set_weights

ModelChoice = str | Callable[..., gluon.Block]  # a built-in name, FILE.py:FUNCTION, or a function

SIZES = ("num_hiddens", "num_layers", "num_heads", "dropout")
LIBRARIES = (*mx.__path__, str(Path(__file__).parents[2]), os.path.dirname(os.__file__), "<frozen")
INTERFACE = (
    "It needs begin_state(batch_size=, ctx=), and must map ids (batch, steps) and a state to "
    "logits (steps * batch, vocab) and a new state."
)


class OwnModel:
    """`function(vocab_size, ...)`, which also gets those of `SIZES` and `num_steps` it names."""

    def __init__(self, function: Callable[..., gluon.Block], folders: Sequence[str] = ()) -> None:
        self.function, self.folders = function, folders  # those that its file imports from
        self.name = getattr(getattr(function, "func", function), "__name__", "model")
        self.arguments = inspect.signature(function).parameters

    def settings(self, chosen: dict[str, Any]) -> dict[str, Any]:
        """The `chosen` settings, with this model's name."""
        for name in (*SIZES, "embed_size", "tie"):
            if chosen.get(name) is not None and name not in set(self.arguments) & set(SIZES):
                raise InputError(f"{self.name} is not given {name}, so setting it has no effect.")
        return chosen | {"model": OWN + self.name}

    @property
    def defaults(self) -> dict[str, Any]:
        """The function's own default sizes, which come before those of `d2lib train`."""
        given = {name: argument.default for name, argument in self.arguments.items()}
        return {n: given[n] for n in (*SIZES, "num_steps") if isinstance(given.get(n), int | float)}

    def build(self, settings: Settings, vocab_size: int, ctx: mx.Context) -> gluon.Block:
        """The initialised network, after one trial call that also settles its shapes."""
        sizes = {n: getattr(settings, n) for n in (*SIZES, "num_steps") if n in self.arguments}
        with _importing_from(self.folders), _blaming(f"{self.name}(vocab_size) failed"), ctx:
            model = self.function(vocab_size, **sizes)
        if not isinstance(model, gluon.Block) or not hasattr(model, "begin_state"):
            raise InputError(
                f"{self.name} must return a Gluon block, not {type(model).__name__}. {INTERFACE} "
                "ScratchBlock makes one of a from-scratch cell."
            )
        with (
            _importing_from(self.folders),
            _blaming(f"The model from {self.name} failed on a batch of 2 x 3"),
        ):
            initialize_model(model, ctx)
            result = model(nd.zeros((2, 3), ctx), model.begin_state(batch_size=2, ctx=ctx))
            nd.waitall()
        logits = result[0] if isinstance(result, tuple | list) and len(result) == 2 else None
        if (shape := getattr(logits, "shape", None)) != (6, vocab_size):
            found = f"logits of shape {shape}" if shape else "no logits and state"
            raise InputError(f"For a batch of 2 x 3, {self.name}'s model gave {found}. {INTERFACE}")
        require_savable(model)
        return model

    def require_causal(self, model: gluon.Block, num_steps: int) -> None:
        """A model that reads the token that it must predict scores well, and learns nothing."""
        with _importing_from(self.folders):
            finding = reads_future(model, min(max(num_steps, 2), 6))
        if finding:
            raise InputError(
                f"The model from {self.name} reads the future tokens that it should predict. "
                f"{finding.detail} {finding.advice}"
            )

    def require_same(self, model: gluon.Block, vocab_size: int, saved: list[float]) -> None:
        """Another function's network may take a run's weights, and compute something else."""
        with _importing_from(self.folders):
            found = probe(model, vocab_size)
        close = 1e-3 * max(map(abs, saved))
        if len(found) != len(saved) or not np.allclose(found, saved, rtol=0, atol=close):
            raise InputError(
                f"{self.name} builds another model than the one that this run was trained with: "
                "the same weights give other logits. Name the function that it had, unchanged."
            )


def probe(model: gluon.Block, vocab_size: int) -> list[float]:
    """A few logits for fixed ids and fixed weights: a fingerprint of what the network computes.

    It is empty for a network that does not give the same logits twice.
    """
    own, rng, ctx = get_weights(model), np.random.RandomState(0), context_of(model)
    fixed = {
        name: rng.randn(*array.shape) * (len(array) / array.size) ** 0.5
        if array.ndim > 1
        else rng.uniform(0.1, 0.9, array.shape)
        for name, array in sorted(own.items())
    }
    X = nd.array(np.arange(1, 7).reshape(2, 3) % vocab_size, ctx)
    set_weights(model, fixed)
    try:
        first, second = (
            model(X, model.begin_state(batch_size=2, ctx=ctx))[0][:, :4].asnumpy() for _ in range(2)
        )
    finally:
        set_weights(model, own)
    return first.ravel().tolist() if np.isfinite(first).all() and np.allclose(first, second) else []


def own_model(choice: ModelChoice | OwnModel | None) -> OwnModel | None:
    """What `model=` or `--model` names, unless that is a built-in model."""
    if isinstance(choice, OwnModel):
        return choice
    if isinstance(choice, gluon.Block):
        raise InputError("model takes a function that builds a block from vocab_size, not a block.")
    if callable(choice):
        return OwnModel(choice)
    if not isinstance(choice, str) or not (":" in choice or choice.endswith(".py")):
        return None
    named = re.fullmatch(r"(.+\.py):(\w+)", choice)
    if not named:
        raise InputError(f"Name your own model as FILE.py:FUNCTION, not as {choice}.")
    path = Path(named[1]).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {named[1]}.")
    with _importing_from([str(path.resolve().parent)]), _blaming(f"{named[1]} failed"):
        function, folders = runpy.run_path(str(path)).get(named[2]), list(sys.path)
    if not callable(function):
        raise InputError(f"{named[1]} defines no function {named[2]}.")
    return OwnModel(function, folders)


@contextmanager
def _importing_from(folders: Sequence[str]) -> Iterator[None]:
    """Inside, a user's file can import the files beside it."""
    before = list(sys.path)
    sys.path += [folder for folder in folders if folder not in before]
    try:
        yield
    finally:
        sys.path[:] = before


def require_savable(model: gluon.Block) -> None:
    """A run names each weight by its attribute, and would silently lose any other."""
    named = named_parameters(model)
    if hidden := [p.name for p in model.collect_params().values() if p not in named.values()]:
        raise InputError(f"{listed(hidden)} cannot be saved. Keep each parameter in an attribute.")
    if unused := [name for name, param in named.items() if not has_values(param)]:
        raise InputError(f"{listed(unused)} has no values. Is its layer ever called?")
    if not named:
        raise InputError("The model has no parameters.")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """Turn an error in a user's code into one line, which says where in that code it is."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith(LIBRARIES)]
        where = f" at {Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else ""
        lines = str(error).strip().splitlines() or [""]  # MXNet puts its stack trace first
        reason = next((line for line in reversed(lines) if "Error: " in line), lines[0])
        raise InputError(f"{what}{where}: {type(error).__name__}: {reason}") from error
