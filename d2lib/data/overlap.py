"""Keeping what is trained on out of the held-out figure, where a user brings their own."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from d2lib.data.files import Source
from d2lib.data.texts.repeats import new_passages
from d2lib.runtime.console import warn
from d2lib.runtime.errors import InputError

Item = TypeVar("Item")
NONE_LEFT = "Some of the training data is held out in its place."


def sources_without(valid: Source | None, sources: Sequence[Any]) -> list[Any]:
    """The `sources` other than the validation file, which a glob such as *.jsonl names too."""
    place = valid and Path(valid).expanduser().resolve()
    others = [source for source in sources if Path(source).expanduser().resolve() != place]
    if not others:
        raise InputError("The validation file is the file that is also trained on. Name another.")
    return others


def unseen(
    train: Sequence[Item], valid: Sequence[Item], key: Callable[[Item], Hashable]
) -> list[Item]:
    """Those of `valid` whose `key` is not that of anything in `train`."""
    seen = set(map(key, train)) if valid else set()
    new = [item for item in valid if key(item) not in seen]
    if count := len(valid) - len(new):
        warn(
            f"Left out of the held-out figures: {count:,} of the {len(valid):,} validation "
            f"examples, which are also trained on. {'' if new else NONE_LEFT}".strip()
        )
    return new


def unseen_text(train: str, valid: str) -> str:
    """`valid` without the passages that `train` has too."""
    new = new_passages(train, valid)
    if len(new) == len(valid):
        return valid
    new = new if len(new.strip()) > 1 else ""
    warn(
        f"Left out of the held-out figures: {len(valid) - len(new):,} of the {len(valid):,} "
        f"validation characters, which are also trained on. {'' if new else NONE_LEFT}".strip()
    )
    return new
