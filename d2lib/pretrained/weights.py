"""Which array of a safetensors file is which parameter of ours, to load and to export."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import gluon

from d2lib.models.families import Architecture
from d2lib.pretrained.files import ModelFiles, extra
from d2lib.runtime.engine.gluon_internals import named_parameters
from d2lib.runtime.errors import InputError

# Our layers, and theirs. A block's layers follow "block", the name of their stack.
LAYERS = {
    "gpt2": {
        "embedding": "wte",
        "positions": "wpe",
        "norm": "ln_f",
        "dense": "lm_head",
        "block": "h",
        "self_norm": "ln_1",
        "self_attention.W_q": "attn.c_attn",
        "self_attention.W_k": "attn.c_attn",
        "self_attention.W_v": "attn.c_attn",
        "self_attention.W_o": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn.expand": "mlp.c_fc",
        "ffn.contract": "mlp.c_proj",
    },
    "llama": {
        "embedding": "embed_tokens",
        "norm": "norm",
        "dense": "lm_head",
        "block": "layers",
        "self_norm": "input_layernorm",
        "self_attention.W_q": "self_attn.q_proj",
        "self_attention.W_k": "self_attn.k_proj",
        "self_attention.W_v": "self_attn.v_proj",
        "self_attention.W_o": "self_attn.o_proj",
        "ffn_norm": "post_attention_layernorm",
        "ffn.gate": "mlp.gate_proj",
        "ffn.expand": "mlp.up_proj",
        "ffn.contract": "mlp.down_proj",
    },
    "bert": {
        "embedding": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "segments": "embeddings.token_type_embeddings",
        "norm": "embeddings.LayerNorm",
        "block": "encoder.layer",
        "self_norm": "attention.output.LayerNorm",
        "self_attention.W_q": "attention.self.query",
        "self_attention.W_k": "attention.self.key",
        "self_attention.W_v": "attention.self.value",
        "self_attention.W_o": "attention.output.dense",
        "ffn_norm": "output.LayerNorm",
        "ffn.expand": "intermediate.dense",
        "ffn.contract": "output.dense",
    },
}
PREFIXES = {"gpt2": "transformer.", "llama": "model.", "bert": "bert."}
# Constants, other tasks' heads, and the keys' biases, which the softmax cancels.
UNUSED = re.compile(
    r"\.attn\.(masked_)?bias|inv_freq|position_ids|\.key\.bias|^(lm_head|pooler|cls|classifier)\."
)
HEAD = "lm_head.weight"
FLOATS = ("F16", "BF16", "F32", "F64")


class Place(NamedTuple):
    """A parameter's array in their files, that array's shape, and our part of it as a view."""

    name: str
    shape: tuple[int, ...]
    view: Callable[[np.ndarray], np.ndarray]


def places(model: gluon.Block, architecture: Architecture) -> dict[gluon.Parameter, Place]:
    """Where each of `model`'s parameters lies. A tied one lies in the embedding."""
    layers = LAYERS[architecture.family]
    found: dict[gluon.Parameter, Place] = {}
    for path, param in named_parameters(model).items():
        layer, _, kind = path.rpartition(".")
        kind = "bias" if kind in ("bias", "beta") else "weight"
        if in_block := re.fullmatch(r"blocks\.(\d+)\.(.+)", layer):
            name = f"{layers['block']}.{in_block[1]}.{layers[in_block[2]]}.{kind}"
        else:
            name = f"{layers[layer]}.{kind}"
        place = Place(name, param.shape, lambda array: array)
        if in_block and architecture.family == "gpt2":
            place = _as_in_gpt2(place, layer)
        found.setdefault(param, place)
    return found


def _as_in_gpt2(place: Place, layer: str) -> Place:
    """Its matrices are (inputs, outputs), and one has the queries', keys' and values' columns."""
    parts = 3 if "c_attn" in place.name else 1
    part, (outputs, *inputs) = "qkv".index(layer[-1]) if parts == 3 else 0, place.shape
    columns = slice(part * outputs, (part + 1) * outputs)
    return Place(place.name, (*inputs, parts * outputs), lambda array: array[..., columns].T)


class Tensors:
    """The arrays of a model's files, under their names without the family's prefix."""

    def __init__(self, files: ModelFiles, family: str) -> None:
        extra("ml_dtypes")  # it teaches NumPy bfloat16
        self.model_name, self.where, self.shapes = files.name, dict[str, Any](), dict[str, Any]()
        for path in files.weight_files():
            with self._opened(path) as file:
                for key in file.keys():  # noqa: SIM118 (it is no dictionary)
                    name = key.removeprefix(PREFIXES[family])
                    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))
                    header = file.get_slice(key)
                    self.where[name], self.shapes[name] = (path, key), tuple(header.get_shape())
                    if header.get_dtype() not in FLOATS and not UNUSED.search(name):
                        raise InputError(
                            f"{key} of {files.name} is {header.get_dtype()}, not floats."
                        )
        self.embedding = f"{LAYERS[family]['embedding']}.weight"
        if HEAD in self.where and files.config.get("tie_word_embeddings", family == "gpt2"):
            for table in self.where, self.shapes:  # a tied matrix is saved under either name
                table.setdefault(self.embedding, table[HEAD])

    def __getitem__(self, name: str) -> np.ndarray:
        path, key = self.where[name]
        with self._opened(path) as file:  # each time, or the whole file would stay in memory
            array = file.get_tensor(key).astype("float32")
        if not np.isfinite(array).all():
            raise InputError(f"{key} of {self.model_name} holds NaN or infinity.")
        return array

    @contextmanager
    def _opened(self, path: Any) -> Iterator[Any]:
        safetensors = extra("safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                yield file
        except safetensors.SafetensorError as error:
            raise InputError(
                f"{path} is damaged or incomplete ({error}). In a git clone, run `git lfs pull`."
            ) from None


def has_own_head(tensors: Tensors) -> bool:
    """Whether the files hold an output layer that is not a copy of the embedding."""
    has_both = {HEAD, tensors.embedding} <= tensors.shapes.keys()
    return has_both and not np.array_equal(tensors[HEAD], tensors[tensors.embedding])


def load_weights(
    model: gluon.Block, architecture: Architecture, tensors: Tensors, ctx: mx.Context
) -> None:
    """Fill `model`, whose parameters are then frozen: gradients would double its memory."""
    found, name = places(model, architecture), tensors.model_name
    for place in found.values():
        if place.name not in tensors.shapes:
            raise InputError(f"{name} lacks the weights {place.name}.")
        if tensors.shapes[place.name] != place.shape:
            raise InputError(
                f"{place.name} of {name} has the shape {tensors.shapes[place.name]}, but its "
                f"config.json asks for {place.shape}."
            )
    used = {place.name for place in found.values()}
    if spare := [key for key in tensors.shapes if key not in used and not UNUSED.search(key)]:
        raise InputError(
            f"{name} has the weights {spare[0]}, which its config.json does not explain."
        )
    for param, place in found.items():
        param.grad_req = "null"
        param.initialize(mx.init.Zero(), ctx)
        param.data(ctx)[:] = np.ascontiguousarray(place.view(tensors[place.name]))


def exported_weights(
    model: gluon.Block, architecture: Architecture, tensors: Tensors
) -> dict[str, np.ndarray]:
    """The base model's arrays with `model`'s values in them, under the names transformers uses."""
    found = places(model, architecture)
    names = {place.name for place in found.values()} | {n for n in tensors.shapes if ".key." in n}
    arrays = {name: tensors[name] for name in sorted(names)}
    for param, place in found.items():
        place.view(arrays[place.name])[...] = param.list_data()[0].asnumpy()
    prefix = PREFIXES[architecture.family]
    return {("" if "lm_head" in name else prefix) + name: array for name, array in arrays.items()}
