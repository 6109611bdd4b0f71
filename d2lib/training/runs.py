"""A run's folder while it trains: claiming it, resuming it, saving each epoch."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mxnet import gluon

from d2lib.data.files import Source, atomic_write
from d2lib.optimizers.updaters import Updater
from d2lib.runtime.console import warn
from d2lib.runtime.errors import InputError
from d2lib.training import checkpoint
from d2lib.training.history import History
from d2lib.training.migration import READERS, reader_for
from d2lib.training.progress import history_figure

LOCK = ".lock"


def digest(texts: Iterable[str]) -> str:
    """A fingerprint of the training data, taken after decoding: BOM and line ends do not count."""
    sha = hashlib.sha256()
    for text in texts:
        for start in range(0, len(text), 1 << 20):
            sha.update(text[start : start + (1 << 20)].encode("utf-8", "surrogatepass"))
        sha.update(b"\0")
    return sha.hexdigest()


class RunFolder:
    """Use it in this order. Nothing is written before `fit`, so bad input leaves no trace.

    ::

        run = RunFolder(out, "my-experiment", resume=resume)
        config = run.configure(chosen, defaults, {"source": source, "digest": digest([text])})
        run.track(model, {"text": vocab.idx_to_token})
        fit(..., run=run)

    `out=None` takes a new folder under `runs/`. The configuration needs `seed` and `epochs`.
    `d2lib compare` reads a run of any kind, and `load_checkpoint(folder).restore_best(model)`
    gives its weights back.
    """

    def __init__(self, out: Source | None, kind: str, *, resume: bool = False) -> None:
        self.folder = None if out is None else Path(out).expanduser()
        self.kind, self.resumes = kind, resume
        self.saved: checkpoint.Checkpoint | None = None
        if resume and self.folder is None:
            raise InputError("To resume, name the run's folder with --out or out=.")
        # A run killed before its first save has left its folder, but nothing to load.
        if resume and self.folder and not (self.folder.is_dir() and self._is_free()):
            self.saved = checkpoint.load_checkpoint(self.folder, kind)
            if not self.saved.data.get("resumable", True):
                raise InputError(
                    f"{self.folder} was saved without its optimizer, so it cannot be resumed. "
                    "Start a new run from it with --init or init=."
                )
        else:
            self._require_free()

    def _is_free(self) -> bool:
        if self.folder is None or not self.folder.exists():
            return True
        leftovers = {LOCK, f".{checkpoint.FILENAME}.partial"}
        return self.folder.is_dir() and {p.name for p in self.folder.iterdir()} <= leftovers

    def _require_free(self) -> None:
        if not self._is_free():
            raise InputError(
                f"{self.folder} already exists, and is never overwritten. "
                "Choose another folder, or continue a run in it with --resume."
            )

    def reader(self, function: Callable) -> Callable:
        """`function`, which reads or splits data, as it was when the resumed run began."""
        return reader_for(self.saved.data, function) if self.saved else function

    def configure(
        self, chosen: Mapping[str, Any], defaults: Mapping[str, Any], data: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The settings: those `chosen` (None is no choice) over the saved ones or the defaults.

        On resume the data's digest and every choice must be as saved, except for more epochs.
        """
        chosen = {name: value for name, value in chosen.items() if value is not None}
        self.data = {**data, "readers": self.saved.data["readers"] if self.saved else READERS}
        if self.saved:
            if self.saved.data.get("digest") != data["digest"]:
                raise InputError(f"Cannot resume: {self.folder} was trained on other data.")
            for name, value in chosen.items():
                before = self.saved.config.get(name, value)  # an older d2lib saved fewer settings
                if value != before and not (name == "epochs" and before and value > before):
                    raise InputError(
                        f"Cannot resume with other settings: {self.folder} has {name} {before}, "
                        f"not {value}."
                    )
        self.config = {**defaults, **(self.saved.config if self.saved else {}), **chosen}
        return self.config

    def track(self, model: gluon.Block, vocabs: Mapping[str, Any]) -> None:
        """Name the model to save, and its vocabularies as plain lists."""
        self.model, self.vocabs = model, dict(vocabs)

    @contextmanager
    def training(self, updater: Updater) -> Iterator[tuple[History, checkpoint.Arrays]]:
        """Hold the folder for `fit` and restore the run. Yields its history and best weights."""
        name = re.sub(r"\W+", "-", str(self.config.get("model", self.kind)))
        self.folder = self.folder or _new_folder(name)
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            if self.saved:
                saved = checkpoint.load_checkpoint(self.folder)  # again, now that it cannot change
                checkpoint.set_weights(self.model, saved.weights)
                checkpoint.fill(updater.state(), saved.optimizer)
                history, best = saved.history, saved.best
            else:
                self._require_free()
                if self.resumes:
                    warn(
                        f"Nothing was saved in {self.folder}, so the run starts from the beginning."
                    )
                history, best = History(), {}
            self.save(history, updater, best)
            try:
                yield history, best
            except KeyboardInterrupt:
                epoch = checkpoint.load_checkpoint(self.folder).history.epochs
                quote = shlex.quote if os.name == "posix" else lambda name: f'"{name}"'
                out = quote(str(self.folder))
                raise KeyboardInterrupt(
                    f"Epoch {epoch} is saved. Continue with --resume --out {out}"
                ) from None

    def save(self, history: History, updater: Updater, best: checkpoint.Arrays) -> None:
        assert self.folder is not None
        weights = checkpoint.get_weights(self.model)
        state = {name: array.asnumpy() for name, array in updater.state().items()}
        described = (self.kind, self.config, self.data, self.vocabs)
        checkpoint.save_checkpoint(
            self.folder, checkpoint.Checkpoint(*described, history, weights, best, state)
        )
        if history.epochs:
            # On Windows a viewer may hold the picture, and that must not end the training.
            with suppress(PermissionError), atomic_write(self.folder / "curves.png") as file:
                history_figure(history).savefig(file, format="png", dpi=120)


def locked(folder: Path) -> AbstractContextManager:
    """Keep other processes from writing a run. The system drops the lock if this one dies."""
    try:
        return FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is training in {folder}.") from None


def _new_folder(name: str) -> Path:
    for number in count(1):
        folder = Path("runs", f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
