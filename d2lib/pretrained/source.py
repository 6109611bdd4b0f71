"""A pretrained model as its files describe it, from which a network is built and filled."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import mxnet as mx
import numpy as np

from d2lib.data.files import Source
from d2lib.models.families import BERT, CausalTransformer
from d2lib.pretrained.configs import read_architecture
from d2lib.pretrained.files import ModelFiles
from d2lib.pretrained.tokenizer import PretrainedTokenizer
from d2lib.pretrained.weights import Tensors, has_own_head, load_weights
from d2lib.runtime.console import warn


class Pretrained:
    """A model's `.files`, `.architecture` and `.tokenizer`. Its weights are fetched when needed."""

    def __init__(self, name: Source, revision: str | None = None) -> None:
        self.files = ModelFiles(name, revision)
        self.architecture = read_architecture(self.files.config, self.files.name)
        self.tokenizer = PretrainedTokenizer(self.files, self.architecture.vocab_size)
        if self.files.unchecked:
            warn(
                f"Hugging Face cannot be reached, so {name} opens from the cache. If the model has "
                f"{' or '.join(self.files.unchecked)}, that is not used."
            )

    @cached_property
    def tensors(self) -> Tensors:
        return Tensors(self.files, self.architecture.family)

    def network(self) -> Any:
        """Its network, not yet initialised."""
        if self.architecture.family == "bert":
            return BERT(self.architecture)
        # As in transformers, an output layer that differs from the embedding overrules the config.
        if self.architecture.tie and has_own_head(self.tensors):
            self.architecture = replace(self.architecture, tie=False)
        return CausalTransformer(self.architecture)

    def fill(self, network: Any, ctx: mx.Context) -> Any:
        """`network` with the pretrained weights, frozen."""
        load_weights(network, self.architecture, self.tensors, ctx)
        return network


def pretrained_weights(name: Source) -> dict[str, np.ndarray]:
    """A pretrained model's arrays in float32, under their names in its files, for your own network.

    The names lose their family's prefix: "transformer.", "model." or "bert.".
    """
    tensors = Pretrained(name).tensors
    return {key: tensors[key] for key in tensors.shapes}
