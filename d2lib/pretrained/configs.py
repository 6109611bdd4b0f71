"""A model's config.json as an `Architecture`. What is not implemented is refused by name."""

from typing import Any

from d2lib.models.families import FAMILIES, Architecture
from d2lib.runtime.errors import InputError, positive_number, whole_number
from d2lib.runtime.limits import layer_count, layer_width, require_memory

# The only value that is implemented for each of these settings, which is also its default.
FIXED: dict[str, Any] = {
    "auto_map": None,  # it names code in the model's folder
    "quantization_config": None,
    "add_cross_attention": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "rope_scaling": None,
    "rope_type": "default",
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "attention_bias": False,
    "mlp_bias": False,
    "sliding_window": None,
    "position_embedding_type": "absolute",
}
PLAIN = {"gelu": "gelu", "gelu_new": "gelu-tanh", "gelu_pytorch_tanh": "gelu-tanh", "relu": "relu"}
ACTIVATIONS = {"gpt2": PLAIN, "bert": PLAIN, "llama": {"silu": "swiglu", "swish": "swiglu"}}
GPT2_NAMES = {
    "n_embd": "hidden_size",
    "n_layer": "num_hidden_layers",
    "n_head": "num_attention_heads",
    "n_inner": "intermediate_size",
    "n_positions": "max_position_embeddings",
    "activation_function": "hidden_act",
    "layer_norm_epsilon": "layer_norm_eps",
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "gpt2": {"hidden_act": "gelu_new", "layer_norm_eps": 1e-5},
    "llama": {"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10_000},
    "bert": {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2},
}


def read_architecture(config: dict[str, Any], name: str) -> Architecture:
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(f"{name} is of the family {family!r}. d2lib has {', '.join(FAMILIES)}.")
    given = {GPT2_NAMES.get(key, key): value for key, value in config.items() if value is not None}
    rope = given.get("rope_parameters")  # where newer files keep rope_theta and rope_type
    rope = rope if isinstance(rope, dict) else {}
    c = DEFAULTS[family] | {"rope_type": rope.get("type", "default")} | given | rope

    def size(key: str, default: int | None = None) -> int:
        return whole_number(f"{key} in the config.json of {name}", c.get(key, default))

    width, heads = layer_width("hidden_size", size("hidden_size")), size("num_attention_heads")
    fixed = (
        FIXED | {"head_dim": width // heads} | ({"is_decoder": False} if family == "bert" else {})
    )
    others = [key for key, value in fixed.items() if c.get(key, value) != value]
    for key in others + ["hidden_act"] * (str(c["hidden_act"]) not in ACTIVATIONS[family]):
        raise InputError(f"{name} has {key} = {c[key]!r}, which d2lib does not implement.")
    is_llama = family == "llama"
    architecture = Architecture(
        family,
        size("vocab_size"),
        width,
        layer_count("num_hidden_layers", size("num_hidden_layers")),
        heads,
        size("num_key_value_heads", heads) if is_llama else heads,
        size("intermediate_size", 4 * width),
        size("max_position_embeddings"),
        ACTIVATIONS[family][c["hidden_act"]],
        positive_number("The norm's epsilon", c["rms_norm_eps" if is_llama else "layer_norm_eps"]),
        positive_number("rope_theta", c["rope_theta"]) if is_llama else 0,
        bool(c.get("tie_word_embeddings", not is_llama)),
        size("type_vocab_size") if family == "bert" else 0,
    )
    _require_memory(architecture, name)
    return architecture


def _require_memory(a: Architecture, name: str) -> None:
    """Before anything is downloaded. Loading takes the weights, and the largest once more."""
    attention = 2 * a.width * (1 + a.num_kv_heads / a.num_heads)
    ffn = (3 if a.activation == "swiglu" else 2) * a.ffn_width
    rows = a.vocab_size * (3 if a.tie else 4) + a.num_layers * (attention + ffn)
    require_memory(rows * a.width, f"In float32, {name}", "Use a smaller model.")
