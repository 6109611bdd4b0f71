"""The last step: train on Shakespeare, and be scored on the part that was held out."""

from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.texts.corpus import load_text, split_corpus
from d2lib.exercises.exercise import Function, Goal, WrongAnswer
from d2lib.exercises.projects.language_model.network import READY_MADE_NETWORKS
from d2lib.exercises.projects.language_model.solutions import sample, train_model
from d2lib.exercises.projects.language_model.training import READY_MADE_CLIPPING, READY_MADE_LOOPS
from d2lib.metrics.perplexity import token_losses

NUM_ROWS, PROBE_STEPS = 64, 8
PREFIX, SAMPLE_LENGTH, TEMPERATURE = "ROMEO:\n", 250, 0.7


def load_shakespeare() -> tuple[str, str]:
    return split_corpus(load_text("shakespeare"))


def held_out_loss(function: Function, texts: tuple[str, str]) -> float:
    train_text, valid_text = texts
    result = function(train_text)
    if not (isinstance(result, tuple | list) and len(result) == 2 and callable(result[0])):
        raise WrongAnswer("Return the trained model and its vocabulary, as `model, vocab`.")
    model, vocab = result
    ids = vocab.encode(valid_text)
    # Merging characters into <unk> would make the text easier to predict.
    if len(ids) != len(valid_text) or vocab.decode(ids) != valid_text:
        raise WrongAnswer(
            "Your vocabulary does not give each held-out character an id of its own. Build it "
            "from the whole training text as it is, with min_freq=1."
        )
    used = (len(ids) - 1) // NUM_ROWS * NUM_ROWS
    X, Y = (nd.array(ids[start : start + used]).reshape(NUM_ROWS, -1) for start in (0, 1))
    require_causal(model, X[:, :PROBE_STEPS], len(vocab))
    loss = token_losses(logits_step_by_step(model, X), Y).asnumpy().mean(dtype=float)
    draws = np.random.default_rng(0).random(SAMPLE_LENGTH).tolist()
    print(f"\n{sample(model, vocab, PREFIX, draws, TEMPERATURE)}\n")
    return loss


def logits_step_by_step(model: Any, X: NDArray) -> NDArray:
    """The model gets one column of X at a time, so it cannot look at the character to come."""
    state, steps = model.begin_state(len(X)), []
    for column in X.T.asnumpy():
        logits, state = model(nd.array(column[:, None]), state)
        steps.append(logits.asnumpy())
    return nd.array(np.concatenate(steps))


def require_causal(model: Any, X: NDArray, vocab_size: int) -> None:
    at_once = model(X, model.begin_state(len(X)))[0].asnumpy()
    if at_once.shape != (X.size, vocab_size):
        raise WrongAnswer(
            f"For ids of the shape {X.shape}, the logits must have the shape "
            f"{(X.size, vocab_size)}, and yours have {at_once.shape}."
        )
    if not np.isfinite(at_once).all():
        raise WrongAnswer("The logits hold NaN or infinity. Try a smaller learning rate.")
    if not np.allclose(at_once, logits_step_by_step(model, X).asnumpy(), atol=0.05):
        raise WrongAnswer(
            "Your model gives other logits for a whole window than for one character at a time. "
            "It looks at later characters, loses its state between calls, lists its logits in the "
            "wrong order, or uses dropout in prediction mode."
        )


EXERCISES = [
    Goal(
        name="lm_train",
        solution=train_model,
        data=load_shakespeare,
        measure=held_out_loss,
        measured="held-out loss in nats per character",
        target=1.7,
        forbidden=(
            *READY_MADE_NETWORKS,
            *READY_MADE_LOOPS,
            *READY_MADE_CLIPPING,
            *("train_language_model", "load_language_model", "load_pretrained", "KneserNey"),
            *("GPT", "MinGRUModel", "FusedAdamW", "FusedMuon", "RuleUpdater"),
            *("load_text", "load_corpus", "fetch"),  # these would bring in the held-out text
        ),
    )
]
