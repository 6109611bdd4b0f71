"""The recipe that all the commands share: open a run, train it, and load it again."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import mxnet as mx
import numpy as np
from mxnet import gluon

from d2lib.data.columns import Layout
from d2lib.data.files import STANDARD_INPUT, Source
from d2lib.metrics.losses import LossFunction
from d2lib.models.lora import with_lora_merged
from d2lib.optimizers.schedules import LinearSchedule
from d2lib.optimizers.updaters import Updater
from d2lib.runtime.engine.contexts import count_weights, initialize, try_gpu
from d2lib.runtime.engine.gluon_internals import has_values, named_blocks, named_parameters
from d2lib.runtime.errors import InputError, one_of, whole_number
from d2lib.runtime.limits import require_memory
from d2lib.training.checkpoint import (
    Checkpoint,
    get_weights,
    reading,
    require_fit,
    save_checkpoint,
)
from d2lib.training.history import History, TrainResult
from d2lib.training.loop import MAX_TOKEN_LOSS, fit
from d2lib.training.progress import epoch_line
from d2lib.training.runs import RunFolder, digest

CLIP = 1.0
FILES = ("source", "target", "valid")


@dataclass(repr=False, kw_only=True)
class Trained(TrainResult):
    """A `.model` with the `.settings` that made it, and its `.folder` if it is saved."""

    kind: ClassVar[str]
    settings: Any
    vocabs: dict[str, Any] = field(default_factory=dict)  # all else that it takes to build it
    folder: Path | None = None

    @property
    def stored(self) -> gluon.Block:
        """The block whose weights a run holds."""
        return self.model

    @property
    def layout(self) -> Layout | None:
        """The columns that it was trained on, if its data was a table."""
        return Layout(*self.vocabs["layout"]) if self.vocabs.get("layout") else None

    def describe_loss(self, loss: float) -> str:
        return f"loss {loss:.3f}"

    def save(self, folder: Source) -> Path:
        """Save the model as it is now in a new folder, as a run that the commands open.

        Adapters from `add_lora` are saved as part of the weights that they adapt.
        """
        path = RunFolder(folder, self.kind).folder
        assert path is not None
        saved = self.checkpoint(path)
        path.mkdir(parents=True, exist_ok=True)
        save_checkpoint(path, saved)
        return path

    def checkpoint(self, folder: Path) -> Checkpoint:
        """What `save` writes into `folder`."""
        if not all(map(has_values, named_parameters(self.stored).values())):
            raise InputError("Some of the model's weights have no values yet. Initialise them.")
        stored = with_lora_merged(self.stored)
        if (blank := self.blank()) is not None:
            _require_same_layers(stored, blank)
        weights, vocabs = get_weights(stored), dict(self.vocabs)
        described = self.kind, asdict(self.settings), {"resumable": False}, vocabs
        return Checkpoint(*described, self.history, weights, weights)

    def blank(self) -> gluon.Block | None:
        """What opening the run builds in place of `stored`, unless a user's function does that."""
        raise NotImplementedError


def _require_same_layers(model: gluon.Block, blank: gluon.Block) -> None:
    """A run holds weights and no code, so it cannot hold a layer that was swapped or untied."""

    def weights(block: gluon.Block) -> set[tuple]:
        first_names: dict[gluon.Parameter, str] = {}  # a tied weight has several
        params = sorted(named_parameters(block).items())
        return {(name, p.shape, first_names.setdefault(p, name)) for name, p in params}

    usual = dict(named_blocks(blank))
    changed = [name for name, b in named_blocks(model) if type(usual.get(name, b)) is not type(b)]
    if changed := changed + sorted(name for name, *_ in weights(model) ^ weights(blank)):
        raise InputError(
            f"The model cannot be saved as a run: {changed[0] or 'its class'} is no longer what "
            "the run's settings build. Use model.save_parameters, or save_language_model."
        )


AnyTrained = TypeVar("AnyTrained", bound=Trained)


def choices(settings_type: type, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given, checked before any file is read. None is no choice."""
    for name in chosen:
        one_of("A setting", name, [setting.name for setting in fields(settings_type)])
    given = {name: value for name, value in chosen.items() if value is not None}
    settings_type(**given)
    return given


def make_whole(settings: Any, **least: int) -> None:
    """Check that each of these settings is a whole number from `least` up, and make it an int."""
    for name, lowest in least.items():
        object.__setattr__(settings, name, whole_number(name, getattr(settings, name), lowest))


def find_source(
    run: RunFolder, default: str, names: Collection[str], **where: Any
) -> dict[str, Any]:
    """Where the data is. Without a source, that is where the resumed run's was, or the default.

    `names` are the data sets, which are not paths.
    """
    if where["source"] is not None:
        return where
    if not run.resumes:
        return where | {"source": default}
    if run.saved is None or run.folder is None:
        raise InputError(
            f"Nothing was saved in {run.folder}, so its data and settings are not known. "
            "Start it again with the first command, without --resume."
        )
    data, folder = run.saved.data, run.folder
    if data.get("source") is None:
        raise InputError(f"The run in {folder} got its data from Python. Pass it again.")
    if STANDARD_INPUT in np.atleast_1d(data["source"]).tolist():
        raise InputError(f"The run in {folder} read standard input. Pipe it in again, and name -.")
    with reading(folder):
        for key in (key for key, value in where.items() if value is None):
            where[key], from_run = data.get(key), data.get(f"{key}_from_run")
            if key in FILES and isinstance(where[key], list):
                where[key] = [
                    locate(*both, folder, names) for both in zip(where[key], from_run or [])
                ]
            elif key in FILES and where[key]:
                where[key] = locate(where[key], from_run, folder, names)
    return where


def locate(name: str, from_run: str | None, folder: Path, names: Collection[str] = ()) -> str:
    """Where a run's file is now: the command may come from elsewhere, or the project have moved."""
    if name in names:
        return name
    folder = folder.expanduser().resolve()
    places = [folder / from_run] if from_run else []
    places += [base / Path(name).expanduser() for base in (Path(), *folder.parents)]
    return next((os.path.normpath(place) for place in places if place.exists()), name)


def path_from_run(name: Source, folder: Path | None) -> str | None:
    """Not the absolute path, which would show a user's folders to whoever gets the run."""
    paths = Path(name).expanduser(), folder or Path("runs", "new")
    with suppress(ValueError):  # on Windows, they may be on two drives
        return Path(os.path.relpath(*(path.resolve() for path in paths))).as_posix()
    return None


def configure(
    run: RunFolder,
    settings_type: type,
    chosen: Mapping[str, Any],
    where: Mapping[str, Any],
    texts: Iterable[str],
    names: Collection[str],
) -> dict[str, Any]:
    """The `chosen` settings, over all the saved ones on resume. `texts` is the data."""
    data = {**where, "digest": digest(texts)}
    for key in (key for key in FILES if data.get(key) and data[key] not in names):
        if isinstance(data[key], list):
            data[f"{key}_from_run"] = [path_from_run(name, run.folder) for name in data[key]]
            data[key] = list(map(os.fspath, data[key]))
        else:
            data[f"{key}_from_run"] = path_from_run(data[key], run.folder)
            data[key] = os.fspath(data[key])
        if run.saved and np.shape(run.saved.data.get(key, "")) == np.shape(data[key]):
            data[key] = run.saved.data.get(key) or data[key]  # as the user first named it
    with reading(run.folder or ""):
        return choices(settings_type, run.configure(chosen, {}, data))


def check_size(run: RunFolder, model: gluon.Block, activations: int) -> None:
    """Before a model takes any memory: does it match the resumed run, and can it train here?"""
    if run.saved:
        require_fit(named_parameters(model), run.saved.weights)
    # Weights, gradients and two moments; the best weights; copies to save, and MXNet's own.
    floats = 12 * count_weights(model.collect_params().values()) + activations
    advice = "Lower the batch size, the number of steps, the width or the number of layers."
    require_memory(floats, "Training with these settings", advice)


def rise_and_fall(lr: float, length: float, warmup_share: float) -> LinearSchedule:
    return LinearSchedule(lr, length, warmup=warmup_share * length)


def train_run(
    trained: AnyTrained,
    run: RunFolder,
    loss_fn: LossFunction,
    batches: Callable[[], Iterable[Any]],
    updater: Updater,
    *,
    save: bool,
    report: Callable[[str], object],
    after_epoch: Callable[[History], object] | None = None,
    **options: Any,
) -> AnyTrained:
    """`fit` the model, keep its best epoch, and save the run if `save` or if it has a folder."""
    run.config, epochs = asdict(trained.settings), trained.settings.epochs
    run.track(trained.stored, trained.vocabs)

    def end_epoch(history: History) -> None:
        total = None if options.get("until") else epochs
        report(epoch_line(history, total, measure=trained.describe_loss))
        if after_epoch:
            after_epoch(history)

    trained.history = fit(
        loss_fn,
        batches,
        updater,
        epochs,
        clip=CLIP,
        max_loss=MAX_TOKEN_LOSS,
        keep_best=trained.stored,
        run=run if save or run.folder else None,
        seed=trained.settings.seed,
        on_epoch=end_epoch,
        **options,
    )
    trained.losses, trained.folder = trained.history.losses, run.folder
    return trained


def load_run(
    folder: Source,
    saved: Checkpoint,
    build: Callable[[dict, dict], AnyTrained],
    ctx: mx.Context | None,
) -> AnyTrained:
    """What `build(config, vocabs)` makes of a saved run, with its best epoch's weights."""
    if not (saved.history.epochs or saved.best):
        raise InputError(
            f"The run in {folder} has not finished an epoch. Continue it with --resume."
        )
    with reading(folder):
        trained = build(saved.config, saved.vocabs)
        require_fit(named_parameters(trained.stored), saved.weights)  # before it takes memory
        initialize(trained.stored, mx.init.Zero(), ctx or try_gpu())
        saved.restore_best(trained.stored)
    trained.losses, trained.history, trained.folder = (
        saved.history.losses,
        saved.history,
        Path(folder),
    )
    return trained
