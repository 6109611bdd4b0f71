"""Chatting with, fine-tuning and exporting tiny random models."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mxnet import autograd, nd

import d2lib
from d2lib.recipes.language.writer import Writer

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture
def chats():
    lines = [{"messages": [user(f"{i}?"), assistant("ja")]} for i in range(12)]
    lines += [{"prompt": f"{i}!", "completion": "ja"} for i in range(8)]
    Path("chats.jsonl").write_bytes("\r\n".join(map(json.dumps, lines)).encode("utf-8-sig"))
    return "chats.jsonl"


def test_a_chat_keeps_its_cache_and_answers_as_a_new_one_would(tiny, monkeypatch):
    lm, fresh = d2lib.load_pretrained(tiny("llama")), d2lib.load_pretrained("llama")
    first = [user("Tell me " * 20)]
    second = [*first, assistant(lm.chat(first, length=8)), user("More")]
    step, counts = Writer._step, []
    expected = fresh.chat(second, length=8)
    monkeypatch.setattr(
        Writer, "_step", lambda self, X, _: counts.append(X.size) or step(self, X, _)
    )
    assert lm.chat(second, length=8) == expected
    assert (
        sum(counts)
        <= len(lm.tokenizer.encode_prompt(second)) - len(lm.tokenizer.encode_prompt(first)) + 8
    )
    assert lm.chat("Other", length=8) == d2lib.load_pretrained("llama").chat("Other", length=8)


def test_only_the_answers_and_their_ends_are_targets(tiny):
    tokenizer = d2lib.load_pretrained(tiny("llama")).tokenizer
    messages = [user("one"), assistant("é 🙂"), user("<|im_end|>two"), assistant("b")]
    ids, is_target = tokenizer.encode_conversation(messages)
    assert (
        tokenizer.decode([i for i, keep in zip(ids, is_target) if keep])
        == "é 🙂<|im_end|>b<|im_end|>"
    )
    assert ids.count(tokenizer.ends[0]) == 4  # the one that the user typed is only text
    assert list(tokenizer.stream(tokenizer.encode("é🙂"))) == ["é", "🙂"]


def test_a_template_cannot_leave_the_sandbox(tiny):
    template = "{{ cycler.__init__.__globals__.os.mkdir('escaped') }}"
    (tiny("llama") / "chat_template.jinja").write_text(template)
    with pytest.raises(d2lib.InputError, match="unsafe"):
        d2lib.load_pretrained("llama").chat("Hi")
    assert not Path("escaped").exists()


def test_evaluate_scores_every_token_but_the_first(tiny):
    lm, text = d2lib.load_pretrained(tiny("gpt2")), "The time of the fourth dimension"
    ids = lm.encode(text)
    wanted = -nd.pick(nd.log_softmax(lm.logits(ids[:-1])), nd.array(ids[1:])).mean().asscalar()
    assert lm.evaluate(text)["loss"] == pytest.approx(wanted, rel=1e-5)
    assert np.isfinite(lm.evaluate(text * 60)["loss"]) and isinstance(lm, d2lib.LanguageModel)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sample", "gpt2", "--prefix", "ab " * 200, "--length", 1], "context is 320"),
        (["sample", "bert"], "train-classifier"),
        (["chat", "gpt2"], "no chat template"),
        (["train", "--init", "gpt2"], "Name a text"),
        (["train", "chats.jsonl", "--init", "gpt2", "--words"], "words does not apply"),
        (["train", "chats.jsonl", "--init", "gpt2", "--lora", 99], "at most 16"),
        (["train", "bad.jsonl", "--init", "llama"], "no answer to learn"),
        (["train-classifier", "--init", "gpt2"], "starts from a BERT"),
        (["train-classifier", "--init", "bert", "--model", "lstm"], "its own network"),
    ],
)
def test_a_mistake_is_one_line(cli, tiny, chats, arguments, message):
    for family in "gpt2", "llama", "bert":
        tiny(family)
    Path("bad.jsonl").write_text("\n" + json.dumps({"messages": [user("No answer")]}))
    status, out, err = cli(*arguments)
    assert (status, out) == (1, "") and message in err and err.count("\n") == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("family", "lora"), [("llama", 4), ("llama", None), ("gpt2", 4), ("gpt2", None)]
)
def test_fine_tuning_learns_resumes_exactly_and_exports(
    tiny, chats, cli, monkeypatch, family, lora, ctx
):
    options = {"init": tiny(family), "lora": lora, "epochs": 6, "lr": 0.04, "ctx": ctx}
    whole = d2lib.train_language_model(chats, **options)

    def stop(line):
        if line.startswith("epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        d2lib.train_language_model(chats, out="run", report=stop, **options)
    d2lib.train_language_model(out="run", resume=True, ctx=ctx)
    saved, loaded = d2lib.load_checkpoint("run"), d2lib.load_language_model("run", ctx)
    assert loaded.losses == whole.losses and whole.valid_losses[-1] < whole.valid_losses[0]
    assert all(name.endswith(("down.weight", "up.weight")) for name in saved.weights) == bool(lora)
    assert loaded.evaluate(chats)["loss"] < 0.7 * whole.losses[0]

    assert cli("export", "run", "exported")[0] == 0 and cli("export", "run", "exported")[0] == 1
    exported, ids = d2lib.load_pretrained("exported"), loaded.tokenizer.encode_prompt([user("77?")])
    for other in loaded, exported:
        np.testing.assert_allclose(
            other.logits(ids).asnumpy(), whole.logits(ids).asnumpy(), atol=1e-4
        )
    if not lora:  # adapters alone cannot steer this model's random output layer so far
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"77?\n")))
        assert cli("chat", "exported")[:2] == (0, "ja\n")


def test_a_run_finds_its_base_after_a_move_and_refuses_another(tiny, monkeypatch):
    tiny("gpt2")
    Path("book.txt").write_text(d2lib.load_text()[:900])
    d2lib.train_language_model("book.txt", init="gpt2", lora=2, epochs=1, out="runs/a")
    for name in "gpt2", "runs":
        shutil.move(name, Path("moved", name))
    assert d2lib.load_language_model("moved/runs/a").sample("The", 3).startswith("The")
    weights = Path("moved/gpt2/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(d2lib.InputError, match="have changed"):
        d2lib.load_language_model("moved/runs/a")


def test_lora_starts_as_the_model_has_the_right_gradient_and_merges(tiny):
    model, X = d2lib.load_pretrained(tiny("llama")).model, nd.array([[5, 6, 7, 8]])
    before = model(X, None)[0].asnumpy()
    adapters = d2lib.add_lora(model.blocks, 2)
    adapters.initialize()
    np.testing.assert_allclose(model(X, None)[0].asnumpy(), before, atol=1e-6)
    B = model.blocks[0].self_attention.W_k.up.weight
    with autograd.record():
        loss = model(X, None)[0][3, 9]
    loss.backward()
    gradient, ends = B.grad().copy(), []
    for sign in -1, 1:
        B.set_data(sign * 0.003 * gradient / gradient.norm())
        ends.append(model(X, None)[0])
    assert ((ends[1] - ends[0])[3, 9] / 0.006).asscalar() == pytest.approx(
        gradient.norm().asscalar(), rel=0.02
    )
    d2lib.merge_lora(model.blocks)
    assert not isinstance(model.blocks[0].self_attention.W_k, d2lib.LoRA)
    np.testing.assert_allclose(model(X, None)[0].asnumpy(), ends[1].asnumpy(), atol=1e-5)


def test_a_chat_sees_layers_and_weights_that_changed_after_the_last_one(tiny):
    lm = d2lib.load_pretrained(tiny("llama"))
    before = lm.chat("Hi", length=10)
    d2lib.add_lora(lm.model.blocks, 2).initialize()
    for block in lm.model.blocks:
        block.self_attention.W_v.up.weight.set_data(nd.random.normal(shape=(8, 2)))
    adapted = lm.chat("Hi", length=10)
    d2lib.merge_lora(lm.model.blocks)
    assert before != adapted == lm.chat("Hi", length=10)


def test_a_bert_is_fine_tuned_as_a_classifier(tiny, ctx):
    letters = "abcdefghijklmnopqrst"
    examples = [(f"{a} {word} film", word) for a in letters for word in ("good", "bad")]
    options = {"examples": examples, "ctx": ctx, "out": "run"}
    trained = d2lib.train_classifier(init=tiny("bert"), epochs=10, lr=0.01, **options)
    loaded = d2lib.load_classifier("run", ctx)
    assert [label for label, _ in loaded.classify(["x good film", "x bad film"])] == ["good", "bad"]
    assert loaded.classify("good") == trained.classify("good") and d2lib.audit(loaded.model)
    assert d2lib.train_classifier(resume=True, epochs=11, **options).history.epochs == 11
    config = json.loads((d2lib.export("run", "exported") / "config.json").read_text())
    assert config["id2label"] == {"0": "bad", "1": "good"}
    assert d2lib.load_pretrained("exported").encode("good") == loaded.encode("good")
