"""The last step: a tokenizer and a GPT, scored in nats per character of held-out Shakespeare."""

import math
from typing import Any

import numpy as np
from mxnet import nd

from d2lib.data.texts.corpus import load_text, split_corpus
from d2lib.exercises.exercise import Function, Goal, WrongAnswer
from d2lib.exercises.projects.gpt.solutions import train_gpt

FOREIGN = "Ça va?\t naïve 語 🙂\r\n"  # Shakespeare's text is all ASCII
PROMPT = "ROMEO:\n"
BATCH_SIZE = 32


def measure(function: Function, texts: tuple[str, str]) -> float:
    train_text, held_out = texts
    result = function(train_text)
    if not (isinstance(result, tuple | list) and len(result) == 2 and hasattr(result[0], "encode")):
        raise WrongAnswer("Return two things: the tokenizer, and then the model.")
    tokenizer, model = result
    ids = encoded(tokenizer, held_out, "the held-out text")
    encoded(tokenizer, FOREIGN, repr(FOREIGN))
    require_causal(model, ids, tokenizer.vocab_size)
    nats = total_nats(model, ids, tokenizer.vocab_size)
    if not math.isfinite(nats):
        raise WrongAnswer("The loss is not finite: training diverged. Lower the learning rate.")
    print(sample(tokenizer, model), end="\n\n")
    return nats / len(held_out)


def encoded(tokenizer: Any, text: str, name: str) -> np.ndarray:
    """The ids of `text`. A tokenizer that lost some of it would leave less to predict."""
    ids = list(tokenizer.encode(text))
    if tokenizer.decode(ids) != text:
        raise WrongAnswer(f"Your tokenizer does not give back {name} from its ids.")
    if min(ids) < 0 or max(ids) >= tokenizer.vocab_size:
        raise WrongAnswer("Your tokenizer gives ids outside 0 to vocab_size - 1.")
    return np.array(ids)


def log_probs(model: Any, X: np.ndarray, vocab_size: int) -> nd.NDArray:
    logits, wanted = model(nd.array(X)), (*X.shape, vocab_size)
    if logits.shape != wanted:
        raise WrongAnswer(
            f"The logits should be (batch, steps, tokenizer.vocab_size), here {wanted}, "
            f"and are {logits.shape}."
        )
    return nd.log_softmax(logits)


def require_causal(model: Any, ids: np.ndarray, vocab_size: int) -> None:
    """Predictions must stay the same without the later tokens and the batch's other rows."""
    steps = min(model.context, len(ids) // 2)
    X = ids[: 2 * steps].reshape(2, steps)
    whole = log_probs(model, X, vocab_size)
    for cut in sorted({1, steps // 2, steps - 1, steps} - {0}):
        alone = log_probs(model, X[:1, :cut], vocab_size)
        if (alone - whole[:1, :cut]).abs().max().asscalar() > 0.02:  # far above any rounding
            raise WrongAnswer(
                "Your model sees the future: its predictions change when the later tokens and "
                "the batch's other rows are taken away. Look at the causal mask, and at each "
                "reshape and each sum over an axis."
            )


def total_nats(model: Any, ids: np.ndarray, vocab_size: int) -> float:
    """The loss of all `ids`, in consecutive windows of the model's context length."""
    inputs, targets, steps = ids[:-1], ids[1:], model.context
    full = len(inputs) // steps * steps
    places = np.arange(full).reshape(-1, steps)
    batches = [places[i : i + BATCH_SIZE] for i in range(0, len(places), BATCH_SIZE)]
    if full < len(inputs):
        batches.append(np.arange(full, len(inputs))[None])
    nats = math.log(vocab_size)  # nothing comes before the first token, so it is a uniform guess
    for batch in batches:
        picked = nd.pick(log_probs(model, inputs[batch], vocab_size), nd.array(targets[batch]))
        nats -= float(picked.sum().asscalar())
    return nats


def sample(tokenizer: Any, model: Any) -> str:
    """Without a cache, so that the goal asks no more of a model than its logits."""
    ids, rng = list(tokenizer.encode(PROMPT)), np.random.default_rng(0)
    for _ in range(120):
        logits = model(nd.array([ids[-model.context :]]))[0, -1].asnumpy()
        ids.append(int((logits / 0.8 + rng.gumbel(size=len(logits))).argmax()))  # a softmax's draw
    return tokenizer.decode(ids)


EXERCISES = [
    Goal(
        name="gpt_shakespeare",
        solution=train_gpt,
        data=lambda: split_corpus(load_text("shakespeare")),
        measure=measure,
        measured="held-out loss in nats per character",
        target=1.7,
        forbidden=(
            *("load_text", "load_corpus", "load_pretrained"),  # the held-out text is in the file
            *("BytePairEncoder", "GPT", "CausalTransformer", "TransformerBlock", "KneserNey"),
            *("MultiHeadAttention", "RNNModel", "FusedAdamW", "FusedMuon"),
            *("train_language_model", "fit", "train_loop", "train_step"),
        ),
    )
]
