"""LoRA adapters in the format of Hugging Face's PEFT."""

from collections import defaultdict
from typing import Any

import numpy as np

from d2lib.models.lora import SCALE
from d2lib.pretrained.weights import LAYERS, PREFIXES


def peft_adapter(
    weights: dict[str, np.ndarray], family: str
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the config of the adapters that `add_lora(model.blocks, rank)` made.

    GPT-2 has one layer where we have three, for the queries, keys and values. Three updates of
    rank r are one of rank 3r, whose A stacks their As and whose B has their Bs on its diagonal.
    """
    layers, parts = LAYERS[family], defaultdict(list)
    for block in range(len({name.partition(".")[0] for name in weights})):
        for ours, theirs in layers.items():
            if (name := f"{block}.{ours}") + ".down.weight" in weights:
                pair = weights[f"{name}.down.weight"], weights[f"{name}.up.weight"]
                parts[f"{layers['block']}.{block}.{theirs}"].append(pair)
    arrays, ranks = {}, {}
    for layer, pairs in parts.items():
        downs, ups = zip(*pairs)
        diagonal = [[up * (i == j) for j in range(len(ups))] for i, up in enumerate(ups)]
        name = f"base_model.model.{PREFIXES[family]}{layer}"
        arrays[f"{name}.lora_A.weight"] = np.concatenate(downs)
        arrays[f"{name}.lora_B.weight"] = np.block(diagonal)
        ranks[layer.rpartition(".")[2]] = sum(map(len, downs))
    rank = min(ranks.values())
    wider = {layer: r for layer, r in ranks.items() if r != rank}
    return arrays, {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "target_modules": sorted(ranks),
        "r": rank,
        "lora_alpha": int(SCALE * rank),
        "rank_pattern": wider,
        "alpha_pattern": {layer: int(SCALE * r) for layer, r in wider.items()},
        "fan_in_fan_out": family == "gpt2",
        "inference_mode": True,
    }
