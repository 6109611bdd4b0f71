import numpy as np
import pytest

import d2lib
from d2lib.recipes.language.settings import default_settings


@pytest.mark.parametrize(
    ("model", "optimizer", "merges"),
    [("gpt", "adamw", 2), ("gpt", "muon", 0), ("mingru", "adamw", 0)],
)
def test_it_learns_resumes_and_writes_past_its_context(model, optimizer, merges, ctx):
    text = "the cat sat on a mat. " * 60
    settings = {"model": model, "optimizer": optimizer, "merges": merges, "epochs": 3, "lr": 0.02}
    settings |= {"num_hiddens": 32, "num_layers": 1, "batch_size": 4, "num_steps": 13}
    whole = d2lib.train_language_model(text=text, ctx=ctx, **settings)

    def stop_in_the_second_epoch(line):
        if line.startswith("epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        d2lib.train_language_model(
            text=text, out="run", ctx=ctx, report=stop_in_the_second_epoch, **settings
        )
    d2lib.train_language_model(text=text, out="run", ctx=ctx, resume=True)
    loaded = d2lib.load_language_model("run", ctx)
    assert loaded.losses == whole.losses
    assert loaded.sample("the cat", 60, temperature=0)[:67] == text[:67]


WORDS = ["thé", "cat", "sat", "on", "a", "mat.\n"]


TEXT = " ".join(np.random.default_rng(0).choice(WORDS, 400))


@pytest.fixture(autouse=True)
def book(tmp_path):
    (tmp_path / "book.txt").write_text(TEXT, "utf-8")


def test_the_best_epoch_is_the_one_that_is_used(ctx):
    noise = "".join(np.random.choice(list("abcdefgh"), 300))  # more epochs only memorise it
    small = {"num_hiddens": 32, "batch_size": 2, "num_steps": 8, "epochs": 5, "dropout": 0}
    trained = d2lib.train_language_model(text=noise, out="run", ctx=ctx, **small)
    assert trained.valid_losses[-1] > min(trained.valid_losses)
    for model in trained, d2lib.load_language_model("run", ctx):
        assert model.evaluate(noise[270:])["loss"] == pytest.approx(min(trained.valid_losses))
        assert model.model.dense.weight.list_ctx() == [ctx]


@pytest.mark.parametrize(
    ("chosen", "size", "width"),
    [
        ({}, 10**5, 256),
        ({}, 10**6, 320),
        ({"num_hiddens": 8}, 10**6, 8),
        ({"lines": True}, 10**6, 256),
    ],
)
def test_a_long_text_gets_a_wider_gru(chosen, size, width):
    assert default_settings(chosen, size, size, 1000).num_hiddens == width
