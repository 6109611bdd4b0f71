"""What a fine-tune trains on, and what its run depends on, saves and exports."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mxnet import nd
from safetensors.numpy import load_file, save_file

import d2lib


def write(name, records):
    Path(name).write_text("\n".join(map(json.dumps, records)))
    return name


def chats(numbers):
    return [{"prompt": f"{i}?", "completion": "ja"} for i in numbers]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def tune(source, **options):
    return d2lib.train_language_model(source, **{"init": "llama", "lora": 2, "epochs": 1} | options)


def logits(lm):
    return lm.logits([5, 6, 7]).asnumpy()


@pytest.fixture(autouse=True)
def base(tiny):
    write("chats.jsonl", chats(range(8)))
    return tiny("llama")


def test_a_validation_file_is_never_trained_on_and_its_overlap_is_not_scored():
    clean = tune("chats.jsonl", valid=write("new.jsonl", chats([20, 21])))
    write("valid.jsonl", chats([3, 20, 21]))
    with pytest.warns(UserWarning, match="1 of the 3 validation examples"):
        globbed = tune(["chats.jsonl", "./valid.jsonl"], valid="valid.jsonl")
    assert (globbed.losses, globbed.valid_losses) == (clean.losses, clean.valid_losses)


def test_a_conversation_that_is_too_long_is_left_out_and_named():
    records = [*chats(range(3)), {"prompt": "x" * 400, "completion": "ja"}]
    with pytest.warns(UserWarning, match="left out line 4 .*320 tokens"):
        found = tune(write("long.jsonl", records))
    assert found.losses == tune(write("short.jsonl", records[:3])).losses


def test_records_of_text_are_texts_with_an_end_between_them():
    lm = tune(write("texts.jsonl", [{"text": "ab"}, {"text": "cd"}]))
    assert lm.history.counts == [5]
    assert lm.evaluate("texts.jsonl")["loss"] == lm.evaluate("ab<|im_end|>cd<|im_end|>")["loss"]


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json", "chat_template.jinja"])
def test_a_run_refuses_a_base_whose_settings_were_edited(base, name):
    tune("chats.jsonl", out="run")
    if name.endswith("json"):
        edit(base / name, rms_norm_eps=0.5)
    else:
        (base / name).write_text("{{ messages[-1].content }}")
    with pytest.raises(d2lib.InputError, match=f"{name} in .* changed after"):
        d2lib.load_language_model("run")


def test_a_moved_base_is_named_again(cli, tiny):
    before = logits(tune("chats.jsonl", out="run"))
    shutil.move("llama", "elsewhere")
    assert "d2lib relink run" in cli("sample", "run")[2]
    assert cli("relink", "run", tiny("gpt2"))[0] == 1 and cli("relink", "run", "elsewhere")[0] == 0
    np.testing.assert_array_equal(logits(d2lib.load_language_model("run")), before)
    assert tune(None, out="run", resume=True, epochs=2, init="./elsewhere").history.epochs == 2
    with pytest.raises(d2lib.InputError, match="--init has no effect"):
        tune(None, out="run", resume=True, epochs=3, init="gpt2")


def test_save_keeps_what_was_done_to_a_lora_result():
    lm = tune("chats.jsonl", out="runs/deep/a")
    assert d2lib.load_checkpoint(lm.save("same")).config["lora"] == 2
    np.testing.assert_array_equal(logits(d2lib.load_language_model("same")), logits(lm))
    before = logits(lm)
    d2lib.add_lora(lm.model.blocks, 2).initialize()
    lm.model.blocks[0].self_attention.W_v.up.weight.set_data(nd.ones((8, 2)))
    lm.model.dense.weight.data()[:] *= 0.5
    saved = logits(d2lib.load_language_model(lm.save("changed")))
    np.testing.assert_allclose(saved, logits(lm), atol=1e-4)
    assert not np.allclose(saved, before, atol=0.1)


def test_an_output_layer_in_the_file_overrules_a_tied_config(tiny):
    folder = tiny("gpt2")
    before, arrays = logits(d2lib.load_pretrained(folder)), load_file(folder / "model.safetensors")
    arrays["lm_head.weight"] = 2 * arrays["transformer.wte.weight"]
    save_file(arrays, folder / "model.safetensors")
    np.testing.assert_allclose(logits(d2lib.load_pretrained(folder)), 2 * before, atol=1e-5)


def test_a_kind_of_rope_is_noticed_under_either_key(base):
    edit(base / "config.json", rope_parameters={"type": "linear", "factor": 2, "rope_theta": 500})
    with pytest.raises(d2lib.InputError, match="rope"):
        d2lib.load_pretrained(base)


def test_an_exported_classifier_forgets_the_task_of_its_base(tiny):
    edit(tiny("bert") / "config.json", problem_type="regression", num_labels=1)
    examples = [(f"{a} {word}", word) for a in "abcdef" for word in ("good", "bad")]
    d2lib.train_classifier(examples=examples, init="bert", epochs=1, out="run")
    config = json.loads((d2lib.export("run", "exported") / "config.json").read_text())
    assert config["problem_type"] == "single_label_classification" and "num_labels" not in config
    with pytest.raises(d2lib.InputError, match="no adapter"):
        d2lib.export("run", "adapter", adapter=True)


def test_compare_notices_different_tokenizers(tiny):
    edit(tiny("gpt2") / "tokenizer.json", normalizer={"type": "Lowercase"})
    for family in "llama", "gpt2":
        tune("chats.jsonl", init=family, out=f"run-{family}")
    with pytest.warns(UserWarning, match="their tokens"):
        d2lib.compare_runs(["run-llama", "run-gpt2"])


def test_a_name_that_is_no_model_gets_advice(cli):
    assert "openai-community/gpt2" in cli("sample", "gpt2")[2]
    assert "openai-community/gpt2" in cli("train", "chats.jsonl", "--init", "gpt2")[2]
