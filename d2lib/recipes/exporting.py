"""A fine-tuned run as a folder that transformers loads: what `d2lib export` runs."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from d2lib.data.files import Source, writing
from d2lib.pretrained.adapters import peft_adapter
from d2lib.pretrained.files import WEIGHTS, extra
from d2lib.pretrained.weights import exported_weights
from d2lib.recipes.classification.model import Classifier, load_classifier
from d2lib.recipes.language.fine_tuning import load_fine_tuned
from d2lib.runtime.console import warn
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import get_weights, load_checkpoint

COPIED = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
COPIED += ["generation_config.json"]
OF_THE_OLD_TASK = ("num_labels", "_num_labels", "finetuning_task")


def export(run: Source, folder: Source, *, adapter: bool = False) -> Path:
    """Write a run that started from a pretrained model into the new `folder`, in float32.

    A LoRA run's adapters are merged into the weights, and `load_pretrained` opens the folder too.
    With `adapter`, only the adapters are written, for PEFT's `PeftModel.from_pretrained`.
    """
    path, saved = Path(folder).expanduser(), load_checkpoint(run)
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten.")
    if "base" not in saved.vocabs:
        raise InputError(
            f"{run} did not start from a pretrained model, so transformers lacks its network."
        )
    if adapter and not saved.config.get("lora"):
        raise InputError(f"{run} was not trained with --lora, so it has no adapter to export.")
    trained: Any = (
        load_classifier(run, mx.cpu())
        if saved.kind == Classifier.kind
        else load_fine_tuned(run, saved, mx.cpu())
    )
    base = trained.base
    if adapter:
        arrays, config = peft_adapter(get_weights(trained.adapters), base.architecture.family)
        config["base_model_name_or_path"] = saved.vocabs["base"]["name"]
        config["revision"] = base.files.commit
    else:
        config = base.files.config | {"dtype": "float32", "torch_dtype": "float32"}
        if saved.kind == Classifier.kind:
            arrays, changes = _classifier(trained)
        else:
            arrays = exported_weights(trained.model, base.architecture, base.tensors)
            changes = {"tie_word_embeddings": base.architecture.tie}
        config = {key: config[key] for key in config if key not in OF_THE_OLD_TASK} | changes
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(folder), tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as beside:
        draft = Path(beside, "model")  # so that a crash leaves no half of a model
        draft.mkdir()
        prefix, packed = (
            "adapter_" * adapter,
            extra("safetensors.numpy").save(arrays, {"format": "pt"}),
        )
        (draft / f"{prefix}{WEIGHTS}").write_bytes(packed)
        (draft / f"{prefix}config.json").write_text(json.dumps(config, indent=2), "utf-8")
        for name in COPIED:
            if found := base.files.find(name):
                shutil.copyfile(found, draft / name)
        if template := base.tokenizer.template:
            (draft / "chat_template.jinja").write_bytes(template.encode())
        if path.exists():
            path.rmdir()
        draft.rename(path)
    return path


def _classifier(trained: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of transformers' BertForSequenceClassification, and its part of config.json."""
    if trained.model is trained.baseline:
        warn("This run answers by naive Bayes. What is exported is its network, which is worse.")
    encoder, labels = trained.network.encoder, trained.labels
    arrays = exported_weights(encoder.bert, trained.base.architecture, trained.base.tensors)
    for name, layer in ("bert.pooler.dense", encoder.pooler), ("classifier", trained.network.dense):
        arrays[f"{name}.weight"] = layer.weight.list_data()[0].asnumpy()
        arrays[f"{name}.bias"] = layer.bias.list_data()[0].asnumpy()
    depth = trained.base.architecture.num_layers
    if encoder.mean_weight:
        arrays |= _averaging_layer(arrays, depth, encoder.mean_weight)
    return arrays, {
        "num_hidden_layers": depth + bool(encoder.mean_weight),
        "architectures": ["BertForSequenceClassification"],
        "problem_type": "single_label_classification",
        "id2label": dict(enumerate(labels)),
        "label2id": {label: i for i, label in enumerate(labels)},
    }


def _averaging_layer(arrays: dict[str, Any], number: int, mean_weight: float) -> dict[str, Any]:
    """One more BERT layer, which adds the mean that `PooledBERT` adds, and normalises the sum.

    transformers classifies from the first token alone. With queries and keys of 0, attention is
    that mean, and the layer's own residual connection and norm do the rest.
    """
    first, layer = "bert.encoder.layer.0.", {}
    for name in (name for name in arrays if name.startswith(first)):
        part, shape = name.removeprefix(first), arrays[name].shape
        array = np.full(shape, part.endswith("LayerNorm.weight"), "float32")
        if part in ("attention.self.value.weight", "attention.output.dense.weight"):
            array = np.eye(shape[0], dtype="float32") * mean_weight**0.5
        layer[f"bert.encoder.layer.{number}.{part}"] = array
    return layer
