"""The run format: one zip file of JSON and `.npy` arrays. See docs/runs.md."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.data.files import Source, atomic_write
from d2lib.runtime.engine.gluon_internals import named_parameters
from d2lib.runtime.errors import D2libError, InputError
from d2lib.training.history import History
from d2lib.training.migration import migrate

FORMAT_VERSION = 1
FILENAME = "checkpoint.zip"
MAX_HEADER_BYTES = 20_000_000
MAX_PACKING = 10  # d2lib does not compress. If a user does, trained weights shrink far less.
GROUPS = ("weights", "best", "optimizer")

Arrays = dict[str, np.ndarray]


@dataclass(repr=False)
class Checkpoint:
    """Everything needed to use a trained model, or to go on training it."""

    kind: str
    config: dict[str, Any]
    data: dict[str, Any]  # what it was trained on
    vocabs: dict[str, Any]
    history: History
    weights: Arrays  # after the last finished epoch
    best: Arrays = field(default_factory=dict)  # after the epoch of the lowest held-out loss
    optimizer: Arrays = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Checkpoint({self.kind}, epochs={self.history.epochs})"

    def restore_best(self, model: gluon.Block) -> None:
        """Put the best weights, or the last if nothing was held out, into an initialised model."""
        set_weights(model, self.best or self.weights)


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    header = {
        "format": FORMAT_VERSION,
        "kind": checkpoint.kind,
        "config": checkpoint.config,
        "data": checkpoint.data,
        "vocabs": checkpoint.vocabs,
        "history": asdict(checkpoint.history),
        "arrays": {group: list(getattr(checkpoint, group)) for group in GROUPS},
    }
    described = json.dumps(header, indent=1)
    if len(described) > MAX_HEADER_BYTES:  # it could never be opened again
        raise InputError(f"The run's vocabularies take over {MAX_HEADER_BYTES // 10**6} MB.")
    with atomic_write(folder / FILENAME) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("run.json", described)
        for group in GROUPS:
            for name, array in getattr(checkpoint, group).items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def is_run(folder: Source) -> bool:
    return os.path.isfile(Path(folder).expanduser() / FILENAME)


def run_kind(folder: Source) -> str | None:
    """The kind of the run in `folder`, without reading its arrays. None if it holds no run."""
    if not is_run(folder):
        return None
    with reading(folder), zipfile.ZipFile(Path(folder).expanduser() / FILENAME) as archive:
        return str(_read_header(archive)["kind"])


def _read_header(archive: zipfile.ZipFile) -> Any:
    if archive.getinfo("run.json").file_size > MAX_HEADER_BYTES:
        raise ValueError(f"run.json is over {MAX_HEADER_BYTES // 10**6} MB")
    return json.loads(archive.read("run.json"))


def load_checkpoint(folder: Source, kind: str | None = None) -> Checkpoint:
    """Read the run in `folder`. With `kind`, a run of another kind is refused."""
    path = Path(folder).expanduser() / FILENAME
    if not is_run(folder):
        raise InputError(f"{folder} is not the folder of a saved run: it has no {FILENAME}.")
    with path.open("rb") as file, reading(folder), zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_PACKING * path.stat().st_size + MAX_HEADER_BYTES:
            raise ValueError(
                f"it would unpack to {unpacked / 1e6:,.0f} MB, far more than weights do"
            )
        header = _read_header(archive)
        if header["format"] > FORMAT_VERSION:
            raise InputError(
                f"The run in {folder} has format {header['format']}, and this d2lib reads up to "
                f"{FORMAT_VERSION}. Upgrade d2lib to open this newer run."
            )
        if kind and header["kind"] != kind:
            raise InputError(f"{folder} holds a {header['kind']} run, not a {kind} run.")
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        arrays = {
            group: {
                name: _read_array(archive, f"{group}/{name}.npy")
                for name in dict.fromkeys(header["arrays"][group])
            }
            for group in GROUPS
        }
        if not all(np.isfinite(a).all() for group in arrays.values() for a in group.values()):
            raise ValueError("an array is not finite")
        described = (dict(header[key]) for key in ("config", "data", "vocabs"))
        config, data, vocabs = described
        migrate(header["kind"], config, data, vocabs)
        history = History(**header["history"])
        numbers = chain(history.losses, history.valid_losses, history.seconds, history.counts)
        if not all(isinstance(number, int | float) for number in (history.steps, *numbers)):
            raise ValueError("its history holds more than numbers")
        return Checkpoint(header["kind"], config, data, vocabs, history, **arrays)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """NumPy would reserve whatever memory the array's header claims, so compare that first."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in NumPy's format 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = member.tell() + math.prod(shape) * dtype.itemsize
    if dtype.kind not in "fiu" or size != archive.getinfo(name).file_size:
        raise ValueError(f"{name} does not hold the numbers that its header claims")
    return np.load(archive.open(name), allow_pickle=False)


@contextmanager
def reading(folder: Source) -> Iterator[None]:
    """Turn whatever goes wrong while interpreting a saved run into one line."""
    try:
        yield
    except D2libError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(LookupError, TypeError, ValueError, AttributeError, OverflowError),
    ) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"The run in {folder} is damaged ({reason}).") from error


def get_weights(model: gluon.Block) -> Arrays:
    return {name: p.list_data()[0].asnumpy() for name, p in named_parameters(model).items()}


def set_weights(model: gluon.Block, weights: Arrays) -> None:
    params = named_parameters(model)
    for copies in zip(*(param.list_data() for param in params.values())):  # one for each context
        fill(dict(zip(params, copies)), weights)


def require_fit(targets: Mapping[str, Any], saved: Arrays) -> None:
    """Every name and shape of the arrays or parameters must agree with the saved ones."""
    wanted = {(name, array.shape) for name, array in targets.items()}
    if misfits := wanted ^ {(name, array.shape) for name, array in saved.items()}:
        raise InputError(
            f"The saved array {min(misfits)[0]} does not fit: "
            "the run is damaged, or belongs to another model."
        )


def fill(targets: Mapping[str, NDArray], saved: Arrays) -> None:
    require_fit(targets, saved)
    for name, target in targets.items():
        target[:] = saved[name]
