"""A pretrained model's files, in a folder or on the Hugging Face Hub. Only data is ever read."""

import hashlib
import importlib
import json
import re
import sys
import time
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from d2lib.data.downloads import DownloadError
from d2lib.data.files import Source, read_text
from d2lib.runtime.errors import D2libError, InputError

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
SETTINGS = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
SETTINGS += ["generation_config.json", "chat_template.jinja"]
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class Unreachable(DownloadError):
    """The Hub could not be asked for a file."""


def extra(module: str) -> Any:
    """Import one of the packages that only pretrained models need."""
    try:
        with warnings.catch_warnings():  # in a notebook without widgets, its bars work all the same
            warnings.filterwarnings("ignore", "IProgress not found")
            import tqdm.auto  # noqa: F401

            return importlib.import_module(module)
    except ImportError as error:
        raise D2libError(
            f"Pretrained models need the package {error.name}. Install them all with: "
            'pip install huggingface_hub safetensors "tokenizers<1" jinja2 ml_dtypes'
        ) from error


def is_pretrained(name: Source) -> bool:
    """Whether this is a model's folder, or a name on the Hub. A mistyped path is neither."""
    path = Path(name).expanduser()
    if path.exists():
        return (path / "config.json").is_file()
    is_local = str(name).startswith("runs/") or path.parent.exists()
    return isinstance(name, str) and bool(HUB_NAME.fullmatch(name)) and not is_local


def no_model(name: Source, *, or_run: bool = False) -> InputError:
    """Why `name` cannot be opened as a model, nor as a saved run."""
    start = (
        f"{name} is not the folder of a saved run or of a model"
        if or_run
        else f"There is no model in {name}"
    )
    if Path(name).expanduser().is_dir():
        return InputError(f"{start}: it has no {'checkpoint.zip and no ' * or_run}config.json.")
    return InputError(
        f"{start}. Name a folder, or a model on Hugging Face with its owner, as in "
        "openai-community/gpt2."
    )


class ModelFiles:
    """The files of the model `name`. From the Hub they all come from one commit, `revision`."""

    def __init__(self, name: Source, revision: str | None = None) -> None:
        path = Path(name).expanduser()
        self.name, self.folder = str(name), path if path.is_dir() else None
        if self.folder is None and not (
            revision and HUB_NAME.fullmatch(self.name) or is_pretrained(name)
        ):
            raise no_model(name)
        self.commit = None if self.folder else revision
        self.is_offline, self.unchecked = False, list[str]()  # files that could not be asked for
        self.config = self.json("config.json")
        if self.folder is None:
            self.commit = self.require("config.json").parent.name
        elif revision and revision != self.revision:
            raise InputError(f"The weights in {name} have changed since they were fine-tuned.")

    @cached_property
    def revision(self) -> str:
        """The commit on the Hub, or a hash of a folder's weights."""
        if self.commit:
            return self.commit
        sha = hashlib.sha256()
        for path in self.weight_files():
            with path.open("rb") as file:
                while block := file.read(1 << 24):
                    sha.update(block)
        return f"sha256:{sha.hexdigest()}"

    def settings_digests(self) -> dict[str, str]:
        """A hash of each file, other than the weights, that bears on the model's results."""
        texts = {name: read_text(path) for name in SETTINGS if (path := self.find(name))}
        return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}

    def find(self, filename: str) -> Path | None:
        """The file, if the model has it. Without a network, only the cache can tell."""
        try:
            return self._fetch(filename)
        except Unreachable:
            self.is_offline = True
            self.unchecked.append(filename)
            return None

    def require(self, filename: str) -> Path:
        if path := self._fetch(filename):
            return path
        if filename == "config.json":
            raise InputError(
                f"{self.name} has no config.json, so it is not a whole model in the format of "
                "transformers. If it is a GGUF copy or an adapter, name the original model."
            )
        raise InputError(f"{self.name} has no {filename}.")

    def json(self, filename: str, *, optional: bool = False) -> dict[str, Any]:
        path = self.find(filename) if optional else self.require(filename)
        try:
            found = json.loads(read_text(path)) if path else {}
        except json.JSONDecodeError as error:
            raise InputError(f"{filename} of {self.name} is not JSON: {error}.") from None
        if not isinstance(found, dict):
            raise InputError(f"{filename} of {self.name} is not a JSON object.")
        return found

    def weight_files(self) -> list[Path]:
        is_sharded = self._at_hand(INDEX) and not self._at_hand(WEIGHTS)
        if not is_sharded and (whole := self._fetch(WEIGHTS)):
            return [whole]
        places = self._fetch(INDEX) and self.json(INDEX).get("weight_map")
        if not isinstance(places, dict):
            raise InputError(
                f"{self.name} has no {WEIGHTS}. Weights in other formats, such as "
                "pytorch_model.bin, are pickles that can run code, and are never opened."
            )
        shards = sorted(set(map(str, places.values())))
        if odd := [name for name in shards if not re.fullmatch(r"[\w.-]+\.safetensors", name)]:
            raise InputError(f"{INDEX} of {self.name} names {odd[0]!r}, which is no shard of it.")
        return list(map(self.require, shards))

    def _at_hand(self, filename: str) -> Path | Literal[False] | None:
        """The file; False if the model is known to lack it; None if only the Hub can tell."""
        if self.folder:
            return (self.folder / filename).is_file() and self.folder / filename
        hub = extra("huggingface_hub")
        cached = hub.try_to_load_from_cache(self.name, filename, revision=self.commit)
        return Path(cached) if isinstance(cached, str) else None if cached is None else False

    def _fetch(self, filename: str) -> Path | None:
        if (known := self._at_hand(filename)) is not None:
            return known or None
        try:
            return self._download(filename)
        except Exception as error:  # its HTTP library, and so its errors, differ between releases
            errors, status = extra("huggingface_hub.errors"), _status(error)
            lacks_file = isinstance(error, errors.EntryNotFoundError) or filename != "config.json"
            if status == 404 and lacks_file:
                return None
            is_refused = status in (401, 403, 404) or isinstance(error, errors.HFValidationError)
            if is_refused and not self._at_hand("config.json"):
                raise DownloadError(
                    f"{self.name} is neither a saved run nor a model that Hugging Face will serve. "
                    "Check its spelling. For a gated model, set HF_TOKEN."
                ) from error
            reason = status or getattr(error, "strerror", None) or type(error).__name__
            advice = "Connect to the internet" if not status else "Try again later"
            raise Unreachable(
                f"Cannot download {filename} of {self.name}, and it is not in the cache "
                f"({reason}). {'Set HF_TOKEN' if is_refused else advice}, or name a folder that "
                "holds the model."
            ) from error

    def _download(self, filename: str) -> Path:
        if self.is_offline:
            raise ConnectionError
        hub = extra("huggingface_hub")
        where = {"repo_id": self.name, "filename": filename, "revision": self.commit}
        try:  # Asking first fails at once with no network, where a download would keep trying.
            size = hub.get_hf_file_metadata(hub.hf_hub_url(**where)).size or 0
        except Exception as error:
            if not _status(error):
                raise
            size = 0  # the download tries a busy Hub again, and notes a missing file in the cache
        if size and filename.endswith(".safetensors"):
            print(f"Downloading {self.name}: {filename}, {size / 1e6:,.0f} MB", file=sys.stderr)
        try:
            return Path(hub.hf_hub_download(**where))
        except Exception as error:
            if not size or _status(error) not in (429, 500, 502, 503, 504):
                raise
        time.sleep(1)  # the library retries its question about a file, but not always the transfer
        return Path(hub.hf_hub_download(**where))


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error, if a server answered at all."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or (_status(error.__cause__) if error else None)
