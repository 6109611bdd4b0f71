"""Tiny random models that transformers saved, against what it computed with them."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from mxnet import nd
from safetensors.numpy import load_file, save_file

import d2lib

TINY = Path(__file__).parent / "tiny"


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_it_computes_what_transformers_does(family, ctx, assert_as_in_transformers):
    model = d2lib.load_pretrained(TINY / family, ctx)
    assert_as_in_transformers(model, TINY / f"{family}.npz")
    assert d2lib.audit(model.model)
    weights, tokens, _ = model.attention("the time")
    assert weights.shape == (2, 4, len(tokens), len(tokens)) and weights.context == ctx
    np.testing.assert_allclose(weights.sum(axis=3).asnumpy(), 1, rtol=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_cache_that_grows_and_is_rewound_changes_no_logit(family):
    model, X = (
        d2lib.load_pretrained(TINY / family).model,
        nd.array(np.random.randint(290, size=(2, 300))),
    )
    whole, cache, parts = model(X, None)[0], model.begin_state(2), []
    for start, end in (0, 127), (127, 128), (128, 129), (129, 299), (299, 300):
        _, cache = model(nd.ones((2, 1)), cache)  # a wrong turn, taken back
        logits, cache = model(
            X[:, start:end], cache.without_last(1).resized(start + 9) if start else []
        )
        parts.append(logits.asnumpy())
    np.testing.assert_allclose(np.concatenate(parts), whole.asnumpy(), atol=1e-4)


def test_padding_does_not_change_an_embedding():
    bert = d2lib.load_pretrained(TINY / "bert")
    together, alone = bert.embed(["good", "the bad film time"]), bert.embed(["good"])
    np.testing.assert_allclose(together[0].asnumpy(), alone[0].asnumpy(), atol=1e-5)


def test_saliency_adds_up_to_the_change_from_no_tokens():
    lm = d2lib.load_pretrained(TINY / "gpt2")
    found = d2lib.token_saliency(lm.model, "The time", lm.vocab, " t", num_steps=300)
    assert "".join(found.tokens) == "The time" and found.target == " t"
    nothing = lm.model.read_vectors(nd.zeros((1, len(found.tokens), 16)), None)[0]
    start = nd.log_softmax(lm.model.dense(nothing))[0, -1, lm.encode(" t")[0]].asscalar()
    assert found.scores.sum().asscalar() == pytest.approx(
        np.log(found.probability) - start, abs=0.02
    )


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("llama", {"model_type": "mistral"}, "family 'mistral'"),
        ("llama", {"rope_scaling": {"factor": 8}}, "rope_scaling"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type = 'yarn'"),
        ("llama", {"attention_bias": True}, "attention_bias"),
        ("llama", {"head_dim": 8}, "head_dim"),
        ("llama", {"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act"),
        (
            "llama",
            {"hidden_size": 32768, "head_dim": 8192, "num_hidden_layers": 200},
            "GB of memory",
        ),
        ("llama", {"num_hidden_layers": 3}, r"lacks the weights layers\.2"),
        ("llama", {"num_hidden_layers": 1}, r"has the weights layers\.1"),
        ("llama", {"intermediate_size": 20}, r"has the shape \(24, 16\)"),
        ("llama", {"vocab_size": 100}, "tokenizer of .* does not fit"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer"),
        ("gpt2", {"n_embd": "wide"}, "whole number"),
        ("bert", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("bert", {"is_decoder": True}, "is_decoder"),
    ],
)
def test_what_is_not_implemented_or_does_not_fit_is_refused_by_name(tiny, family, changes, message):
    change_config(tiny(family), **changes)
    with pytest.raises(d2lib.InputError, match=message):
        d2lib.load_pretrained(family)


def test_the_older_names_of_the_published_files_load_too(tiny, assert_as_in_transformers):
    path = tiny("bert") / "model.safetensors"
    arrays = {
        "bert."
        + name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): array
        for name, array in load_file(path).items()
    }
    save_file(arrays | {"bert.embeddings.position_ids": np.arange(320)[None]}, path)
    assert_as_in_transformers(d2lib.load_pretrained("bert"), TINY / "bert.npz")
    change_config(tiny("llama"), rope_parameters=None, rope_theta=500, rope_scaling=None)
    assert_as_in_transformers(d2lib.load_pretrained("llama"), TINY / "llama.npz")


def test_pickles_damaged_files_and_shards_from_elsewhere_are_not_opened(tiny):
    weights = tiny("gpt2") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(d2lib.InputError, match="damaged or incomplete"):
        d2lib.load_pretrained("gpt2")
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(d2lib.InputError, match="pickles"):
        d2lib.load_pretrained("gpt2")
    index = {"weight_map": {"wte.weight": "../llama/model.safetensors"}}
    weights.with_name("model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(d2lib.InputError, match="no shard"):
        d2lib.load_pretrained("gpt2")


class Hub(BaseHTTPRequestHandler):
    """Serves tiny/llama as `tests/llama`, with the Hub's addresses and headers."""

    busy_for = ()  # each of these requests fails once

    def do_HEAD(self):
        if (request := (self.command, self.path.rpartition("/")[2])) in self.busy_for:
            self.busy_for.remove(request)
            self.send_error(503 if self.command == "GET" else 429)
            return b""
        owner, name, _, _, filename = [
            *self.path.split("?")[0].strip("/").split("/"),
            "",
            "",
            "",
            "",
        ][:5]
        path = TINY / name / filename
        data = path.read_bytes() if owner == "tests" and path.is_file() else None
        self.send_response(404 if data is None else 200)
        if data is None:
            self.send_header(
                "X-Error-Code", "EntryNotFound" if path.parent.is_dir() else "RepoNotFound"
            )
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha1(data or b"").hexdigest()}"')
        self.send_header("Content-Length", len(data or b""))
        self.end_headers()
        return data or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def using(server, *arguments):
    """Run a command with `server` for its Hub."""
    env = {
        k: v for k, v in os.environ.items() if not k.startswith("HF_") and "proxy" not in k.lower()
    }
    env |= {
        "HF_HOME": os.path.abspath("hf"),
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
    }
    command = [sys.executable, "-m", "d2lib", *arguments, "--length", "5", "--seed", "0"]
    return subprocess.run(command, env=env, input="Hi", capture_output=True, encoding="utf-8")


def test_a_busy_hub_is_asked_again_and_a_partial_cache_is_filled(server, monkeypatch):
    monkeypatch.setattr(Hub, "busy_for", [("HEAD", "config.json"), ("GET", "tokenizer.json")])
    first = using(server, "chat", "tests/llama")
    assert first.returncode == 0 and Hub.busy_for == [], first.stderr
    [template] = Path("hf").glob("**/snapshots/*/chat_template.jinja")
    template.unlink()
    again = using(server, "chat", "tests/llama")
    assert (again.returncode, again.stdout) == (0, first.stdout)


def test_a_repository_without_a_config_is_told_apart(server, monkeypatch):
    Path("hub/gguf").mkdir(parents=True)
    monkeypatch.setitem(globals(), "TINY", Path("hub").absolute())
    assert "has no config.json" in using(server, "sample", "tests/gguf").stderr


def test_a_download_says_its_size_and_then_works_with_no_network(server):
    sample = partial(using, server, "sample")
    online, absent = sample("tests/llama"), sample("tests/absent")
    server.shutdown()
    server.server_close()
    offline, other = sample("tests/llama"), sample("tests/gpt2")
    assert online.returncode == 0 and "model-00002-of-00002.safetensors, 0 MB" in online.stderr
    assert (offline.stdout, offline.stderr) == (online.stdout, "")
    assert "Check its spelling" in absent.stderr
    assert (
        other.returncode == 1
        and other.stderr.count("\n") == 1
        and "not in the cache" in other.stderr
    )


@pytest.mark.parametrize("name", ["runs/typo", "gpt2", "./a/b", "here/typo", Path("a/b")])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, monkeypatch):
    Path("here").mkdir()
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(d2lib.InputError, match="no model in"):
        d2lib.load_pretrained(name)
    with pytest.raises(d2lib.D2libError, match="pip install huggingface_hub"):
        d2lib.load_pretrained("owner/model")
