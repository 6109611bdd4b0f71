"""The real models against transformers. `make test-pretrained` downloads them and runs this."""

import json
import os
import subprocess
from pathlib import Path

import huggingface_hub.constants  # noqa: F401 (it must see the user's cache, which the fixtures hide)
import numpy as np
import pytest
from mxnet import nd

import d2lib

SMOL, MINILM = "HuggingFaceTB/SmolLM2-135M", "sentence-transformers/all-MiniLM-L6-v2"
MODELS = ["openai-community/gpt2", "distilbert/distilgpt2", SMOL, f"{SMOL}-Instruct", MINILM]
HERE = Path(__file__).parent
TORCH_PYTHON = Path(os.environ.get("TORCH_PYTHON", ".tools/torch/bin/python")).absolute()
ENVIRONMENT = dict(os.environ)  # with that cache too


def reference(name):
    command = [TORCH_PYTHON, HERE / "reference.py", name, "reference.npz"]
    subprocess.run(command, env=ENVIRONMENT, check=True)
    return "reference.npz"


@pytest.mark.parametrize("name", MODELS)
def test_it_computes_what_transformers_does(name, assert_as_in_transformers):
    assert_as_in_transformers(d2lib.load_pretrained(name), reference(name))


def test_it_answers_and_remembers():
    lm = d2lib.load_pretrained(f"{SMOL}-Instruct")
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    assert (answer := lm.chat(messages)) == "The capital of France is Paris."
    messages += [
        {"role": "assistant", "content": answer},
        {"role": "user", "content": "And of Italy?"},
    ]
    assert "Rome" in lm.chat(messages, length=12)


@pytest.mark.parametrize(
    "base", [f"{SMOL}-Instruct", HERE / "tiny" / "gpt2"], ids=["SmolLM2", "gpt2"]
)
def test_an_exported_lora_run_has_the_same_logits_in_transformers(base, assert_as_in_transformers):
    lines = [json.dumps({"prompt": f"Say {i}.", "completion": f"Arr, {i}!"}) for i in range(4)]
    Path("chats.jsonl").write_text("\n".join(lines))
    tuned = d2lib.train_language_model("chats.jsonl", init=base, lora=4, epochs=3, out="run")
    assert tuned.losses[-1] < tuned.losses[0]
    assert_as_in_transformers(tuned, reference(d2lib.export("run", "exported")))
    in_peft = np.load(reference(d2lib.export("run", "adapter", adapter=True)))
    logits = tuned.logits(in_peft["ids"]).asnumpy()
    np.testing.assert_allclose(logits, in_peft["outputs"], rtol=0, atol=1e-3)


def test_an_exported_classifier_has_the_same_logits_in_transformers():
    examples = [(f"{word} film {i}", word) for i in range(8) for word in ("good", "bad")]
    trained = d2lib.train_classifier(examples=examples, init=MINILM, epochs=2, out="run")
    saved = np.load(reference(d2lib.export("run", "exported")))
    wanted = json.loads(str(saved["json"]))
    logits = trained.model(nd.array([trained.encode(wanted["text"])]))[0].asnumpy()
    assert wanted["missing"] == []
    np.testing.assert_allclose(logits, saved["outputs"], rtol=0, atol=1e-3)
