"""How a run names the pretrained model that it started from, and finds it again."""

from pathlib import Path
from typing import Any

from d2lib.data.files import Source
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.run import locate, path_from_run
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import load_checkpoint, save_checkpoint
from d2lib.training.runs import RunFolder, locked


def describe_base(base: Pretrained, folder: Path | None) -> dict[str, Any]:
    """On the Hub a commit pins all of a model's files. A folder's can be edited, so need hashes."""
    files = base.files
    hashes = {"settings": files.settings_digests()} if files.folder else {}
    return {"name": files.name, "revision": files.revision} | hashes | place_of(base, folder)


def place_of(base: Pretrained, folder: Path | None) -> dict[str, Any]:
    """The way from a run in `folder` to its base, if that is a folder too."""
    return {"from_run": path_from_run(base.files.folder, folder)} if base.files.folder else {}


def open_base(described: dict[str, Any], folder: Source | None) -> Pretrained:
    """The very model that the run in `folder` started from, and no later revision."""
    name = described["name"]
    if "from_run" in described:
        name = locate(name, described["from_run"], Path(folder or ""))
        if not Path(name).expanduser().is_dir():
            raise InputError(
                f"The run in {folder} needs its base model's folder, {name}. If that has moved, "
                f"say where: d2lib relink {folder} FOLDER"
            )
    return _open_unchanged(name, described)


def resumed_base(run: RunFolder, init: Source | None) -> Pretrained | None:
    """The base of a resumed run, if it has one. `init` may only name that model again."""
    if run.saved is None:
        return None
    described = run.saved.vocabs.get("base")
    base = open_base(described, run.folder) if described else None
    places = [
        Path(name).expanduser().resolve() for name in (init or "", base.files.name if base else "")
    ]
    if init is not None and not (base and places[0] == places[1]):
        raise InputError(
            f"--init has no effect with --resume: {run.folder} goes on from its own weights. "
            "Leave it out."
        )
    return base


def relink(run: Source, model: Source) -> None:
    """Tell a fine-tuned `run` that its base model's folder has moved to `model`."""
    folder = Path(run).expanduser()
    if "from_run" not in load_checkpoint(run).vocabs.get("base", {}):
        raise InputError(f"{run} did not start from a model in a folder, so none can have moved.")
    if not Path(model).expanduser().is_dir():
        raise InputError(f"There is no folder {model}.")
    with locked(folder):
        saved = load_checkpoint(run)
        base = _open_unchanged(model, saved.vocabs["base"])
        saved.vocabs["base"] |= {"name": base.files.name} | place_of(base, folder)
        save_checkpoint(folder, saved)


def _open_unchanged(name: Source, described: dict[str, Any]) -> Pretrained:
    base = Pretrained(name, described["revision"])
    if "settings" in described:
        before, now = described["settings"].items(), base.files.settings_digests().items()
        if changed := sorted({file for file, _ in before ^ now}):
            raise InputError(
                f"{listed(changed)} in {name} changed after the fine-tuning, and that would "
                "change the run's results. Put the original back."
            )
    return base
