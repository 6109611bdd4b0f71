"""The settings of `d2lib train`, and their defaults for each model and each kind of text."""

from dataclasses import dataclass
from typing import Any

from d2lib.recipes.run import make_whole
from d2lib.runtime.errors import InputError, fraction, one_of, positive_number, refuse_unused
from d2lib.runtime.limits import layer_count, layer_width

WARM_UP = 0.03  # of the whole training
MAX_EPOCHS = 30
LEAST_BATCHES = 8  # in an epoch; a text with fewer gets smaller ones
LONG_TEXT = 500_000  # characters; so many are more than a GRU of the usual width can learn
OWN = "own:"  # starts the name of a model that a user's function builds

# What a run must share with the one whose weights it starts from.
ARCHITECTURE = ["model", "words", "merges", "num_hiddens", "num_layers", "num_heads"]
ARCHITECTURE += ["embed_size", "tie"]


@dataclass(frozen=True)
class Settings:
    """What decides a run's result, besides its text. `default_settings` suits them to a model."""

    model: str = "gru"
    epochs: int = 5
    seed: int = 0
    merges: int = 0  # byte-pair merges; with none, the tokens are characters or words
    words: bool = False
    min_freq: int = 2  # a rarer word becomes <unk>
    lines: bool = False  # each line is an item, which has nothing to do with the one before
    num_hiddens: int = 256
    num_layers: int = 1
    num_heads: int = 4
    embed_size: int = 64  # of a fused layer's inputs, unless they are tied; 0 for one-hot rows
    tie: bool = False  # the output layer shares the embedding's weights
    dropout: float = 0.0
    batch_size: int = 32
    num_steps: int = 32
    optimizer: str = "adamw"
    lr: float = 8e-3
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        if not self.is_own:
            one_of("model", self.model, RECIPES)
        one_of("optimizer", self.optimizer, ("adamw", "muon"))
        make_whole(self, seed=0, merges=0, embed_size=0, min_freq=1, epochs=1)
        make_whole(self, num_hiddens=1, num_layers=1, num_heads=1, batch_size=1, num_steps=1)
        layer_width("num_hiddens", self.num_hiddens)
        layer_count("num_layers", self.num_layers)
        fraction("dropout", self.dropout)
        positive_number("lr", self.lr)
        if self.weight_decay:
            positive_number("weight_decay", self.weight_decay)
        if self.words and self.merges:
            raise InputError("Tokens are words or byte pairs. Choose --words or --merges.")

    @property
    def is_own(self) -> bool:
        return str(self.model).startswith(OWN)


# For each model: how many characters or words it trains on, and where it differs from the GRU.
RECIPES: dict[str, tuple[float, dict[str, Any]]] = {
    "gru": (4e6, {}),
    "lstm": (4e6, {}),
    "rnn": (4e6, {"num_hiddens": 512, "lr": 3e-3}),
    "mingru": (3e6, {"num_hiddens": 128, "num_layers": 2}),
    "gpt": (
        4e6,
        {"num_hiddens": 128, "num_layers": 3, "num_steps": 64, "lr": 6e-3}
        | {"optimizer": "muon", "weight_decay": 0.15},
    ),
}
FOR_WORDS: dict[str, Any] = {"tie": True, "weight_decay": 0.2}
FOR_LINES: dict[str, Any] = {"batch_size": 128, "weight_decay": 0.3}


def check_applicable(given: dict[str, Any], settings: dict[str, Any]) -> None:
    """Refuse a `given` setting that a run with these `settings` would not use."""
    model = settings.get("model", "gru")
    if model in RECIPES and model != "gpt":
        refuse_unused("on a model without attention", num_heads=given.get("num_heads"))
    if model in ("gpt", "mingru") or settings.get("tie"):
        refuse_unused("where num_hiddens is that width", embed_size=given.get("embed_size"))
    if not settings.get("words"):
        refuse_unused("without --words", min_freq=given.get("min_freq"))
    if settings.get("lines") and model in RECIPES and model != "gpt":
        refuse_unused("on a list, whose rows are its lines", num_steps=given.get("num_steps"))


def default_settings(
    chosen: dict[str, Any], size: int, num_tokens: int, num_lines: int = 0
) -> Settings:
    """The `chosen` settings, and others that make about the same work of any text.

    A short one is read more often, in smaller batches, and gets dropout. `size` counts its
    words for a word model, and otherwise its characters.
    """
    words, lines = chosen.get("words"), chosen.get("lines")
    model = chosen.get("model", "lstm" if words else "gru")
    budget, changes = RECIPES.get(model, RECIPES["gru"])
    if lines:  # much of the time goes on padding
        budget = min(budget, 2.8e6)
    if words and model == "gpt":  # it scores every word of the vocabulary at every step
        budget = 1e6
    epochs = chosen.get("epochs") or min(max(round(budget / max(size, 1)), 1), MAX_EPOCHS)
    dropout = 0.3 if epochs >= 15 else 0.1 if epochs >= 8 else 0.0
    suited: dict[str, Any] = {"model": model, "epochs": epochs, "dropout": dropout, **changes}
    if model == "gru" and size >= LONG_TEXT and not (words or lines):
        suited["num_hiddens"] = 320
    if words:  # most words are rare, so a model learns them by heart within a few epochs
        suited |= FOR_WORDS | {"dropout": 0.5 if epochs >= 8 else 0.2}
    if lines:
        suited |= FOR_LINES | {"dropout": 0.2 if epochs >= 8 else 0.0}
    usual = Settings(**(suited | chosen))
    if not lines:
        suited["num_steps"] = min(usual.num_steps, max(num_tokens // LEAST_BATCHES, 2))
    rows = num_lines if lines else num_tokens // (suited | chosen)["num_steps"]
    suited["batch_size"] = min(usual.batch_size, max(rows // LEAST_BATCHES, 1))
    return Settings(**(suited | chosen))
